/* spec.h - what was submitted. It never changes, and jobs may share one. */
#pragma once

#include "model/context.h"
#include "model/needs.h"

enum { SPEC_KEY_MAX_BYTES = 64, PRIORITY_LIMIT = 1000000 };

struct spec {
    char *key; /* made by the client, so that a repeated submission is recognised */
    struct strv command;
    char *cwd;
    char *output; /* NULL for a log in the state folder */
    char *name;
    struct strv tags;
    int priority;
    bool hold;
    bool attached; /* the client runs the command itself, so the context is not needed */
    struct needs needs;
    struct context context;
};

/* The parameters of a `submit` request. */
json_t *spec_to_json(const struct spec *spec);
/* *ret starts as { 0 }, and is the caller's to free even on failure. Names an unnamed job. */
int spec_from_json(const json_t *json, struct spec *ret, struct error *err);
void spec_free(struct spec *spec);

/* The program, or the script that it interprets: a queue of "python" says nothing. The caller frees
 * it. */
char *spec_default_name(const struct strv *command);

/* The file that an `output` of "out-{id}.txt" names for one job. The caller frees it. */
char *spec_output_path(const char *output, const char *cwd, int64_t id);
