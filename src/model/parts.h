/* parts.h - the containers of a job: its command's, and services beside that.
 *
 * The job's needs are the total. A service's CPUs, memory and cards come out of those, and the main
 * part has the rest. */
#pragma once

#include "model/needs.h"

enum { SERVICES_MAX = 16, IMAGE_MAX_BYTES = 512, ALIAS_MAX_BYTES = 63 };

/* 0 and NULL mean "not given". */
struct part {
    char *image;
    int *cards; /* positions among the job's, from 0 */
    size_t n_cards;

    /* Only for a service: */
    char *alias;
    struct strv command, env;
    int64_t cpu_milli, mem;
    bool exclusive_cores;
};

/* The main part is the first. A job with none runs on the host. */
struct parts {
    struct part *items;
    size_t count;
};

/* "IMAGE,alias=db,cpus=1,mem=2G,cards=2,exclusive-cores,env=A=b,command=WORD WORD". *ret starts as
 * { 0 }, and is the caller's to free even on failure. */
int part_parse_service(const char *text, struct part *ret, struct error *err);
/* "0,2-3", or with '+' for the commas. */
int part_parse_cards(const char *text, struct part *ret, struct error *err);
void part_free(struct part *part);

/* Checks images and aliases, and names the services that have none. */
int parts_validate(struct parts *parts, struct error *err);

/* Around needs_complete(): adds what services ask to what was not given; and checks that they fit.
 */
void parts_raise_needs(const struct parts *parts, struct needs *needs);
int parts_settle_needs(const struct parts *parts, struct needs *needs, struct error *err);

/* A part's own CPUs, and its own cap on memory or 0. */
int64_t parts_cpu_milli(const struct parts *parts, const struct needs *needs, size_t part);
int64_t parts_mem(const struct parts *parts, const struct needs *needs, size_t part);
bool parts_has_card(const struct parts *parts, size_t part, size_t position);

/* An object with `image`, `cards` and `services`, where they are set. */
json_t *parts_to_json(const struct parts *parts);
/* Ignores other members. *ret starts as { 0 }, and is the caller's to free even on failure. */
int parts_from_json(const json_t *json, struct parts *ret, struct error *err);
void parts_free(struct parts *parts);
