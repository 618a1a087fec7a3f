/* selector.h - which jobs a request is about. A job must pass every test that is given. */
#pragma once

#include "model/job.h"

enum { SELECTOR_RANGES_MAX = 100000, NAME_MAX_BYTES = 256, TAGS_MAX = 64, TAG_MAX_BYTES = 1024 };

struct id_range {
    int64_t first, last;
};

struct selector {
    struct id_range *ranges; /* with `last`: any of these */
    size_t n_ranges;
    bool last; /* the caller's latest job */
    bool all;  /* says that no test is meant, where an empty selector would be refused */
    char *name;
    struct strv tags;             /* all of these */
    bool states[JOB_STATE_COUNT]; /* any of these */
    char *user;                   /* a name or a number */
    bool own;                     /* only the caller's; this alone leaves a selector empty */
    int64_t caller;               /* for the daemon to fill in */
};

/* Adds "12", "12-111", "last", or several of them joined by commas. */
int selector_add_ids(struct selector *selector, const char *word, struct error *err);
/* Adds "failed", or several states joined by commas. */
int selector_add_states(struct selector *selector, const char *word, struct error *err);

bool selector_has_ids(const struct selector *selector);
bool selector_has_states(const struct selector *selector);
bool selector_is_empty(const struct selector *selector);

/* Sorts the ranges and joins those that overlap. */
void selector_merge_ranges(struct selector *selector);

json_t *selector_to_json(const struct selector *selector);
/* *ret starts as { 0 }, and is the caller's to free even on failure. */
int selector_from_json(const json_t *json, struct selector *ret, struct error *err);
void selector_free(struct selector *selector);
