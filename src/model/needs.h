/* needs.h - what a job asks for. Throughout, 0 and NULL mean "not given".
 *
 * Every field of struct needs has a row in need_table.c, and a unit test fails if one has not. */
#pragma once

#include <strings.h>

#include "base/json/json.h"
#include "model/machine.h"

enum { GPU_MODEL_MAX_BYTES = 1024, GPU_WHERE_MAX_BYTES = 16384, PARTITION_MAX_BYTES = 256 };

/* Which cards will do. A card must pass every test that is given. */
struct card_filter {
    int64_t mem;
    char *model;
    char *where;
};

/* Unsaid, a submitted job may be preempted, and one under `tessel run` may not. */
enum preemption { PREEMPTION_UNSAID, PREEMPTION_ALLOWED, PREEMPTION_FORBIDDEN };

struct needs {
    int64_t cpu_milli;
    int64_t cpu_limit_milli;
    bool cpus_given; /* by the user, not by a default */
    bool exclusive_cores;
    bool gpu_mix;
    bool auto_mem; /* tessel chose the memory, and raises it if the job runs out */
    enum preemption preemption;
    int64_t mem; /* reserved */
    int64_t mem_limit;
    int64_t gpus;           /* cards; 1 for a share */
    int64_t share_fraction; /* of WHOLE_CARD */
    int64_t share_mem;      /* or in bytes */
    struct card_filter filter;
    struct counted *uses;
    size_t n_uses;
    int64_t scratch;
    char *partition;
    char *project; /* NULL in a job of the default one */
    char *booking; /* whose room it runs in */
    int64_t time_ms;
    char *engine; /* that it is sent to, or LOCAL_ENGINE for a job that never is */
};

#define LOCAL_ENGINE "local"

static inline bool needs_are_remote(const struct needs *needs)
{
    return needs->engine && strcasecmp(needs->engine, LOCAL_ENGINE) != 0;
}

/* The configuration's `defaults`. */
struct needs_defaults {
    int64_t mem, cpu_milli_per_gpu, mem_per_gpu, time_ms;
    char *gpu_where;
};

static inline bool needs_share(const struct needs *needs)
{
    return needs->share_fraction || needs->share_mem;
}

static inline bool card_filter_is_set(const struct card_filter *filter)
{
    return filter->mem || filter->model || filter->where;
}

static inline bool needs_forbid_preemption(const struct needs *needs, bool attached)
{
    return needs->preemption ? needs->preemption == PREEMPTION_FORBIDDEN : attached;
}

/* Whether anything is given but a time limit. */
bool needs_ask_for_room(const struct needs *needs);

/* The name of the option of a need that is given, and that engines are not told of; or NULL. */
const char *needs_option_unknown_to_engines(const struct needs *needs);

/* Turns a request into a job's needs: refuses contradictions, in the words of the command line,
 * and fills in what is implied and what has a default. */
int needs_complete(struct needs *needs, const struct needs_defaults *defaults, struct error *err);

/* Replaces each need that `change` gives. */
void needs_overlay(struct needs *needs, const struct needs *change);
/* The same over complete needs, which it then completes again. */
int needs_edit(struct needs *needs, const struct needs *change, bool no_gpus,
               const struct needs_defaults *defaults, struct error *err);

/* What it books of a built-in resource. */
int64_t needs_amount(const struct needs *needs, size_t resource);
/* Appends bytes that two needs share exactly if they book the same, for whatever time. */
void needs_room_key(const struct needs *needs, struct strbuf *key);

/* Sorts the uses, and refuses a name that is there twice. */
int needs_check_uses(struct needs *needs, struct error *err);

/* "4 CPUs, 16G, 2 GPUs (3090), matlab=1, 1h30m". */
void needs_describe(const struct needs *needs, struct strbuf *out);
/* Only the cards: "2 GPUs (model 3090)". */
void needs_describe_gpus(const struct needs *needs, struct strbuf *out);

/* One form serves the wire, the store and --json. Equal needs give equal text. */
json_t *needs_to_json(const struct needs *needs);
/* *ret starts as { 0 }, and is the caller's to free even on failure. */
int needs_from_json(const json_t *json, struct needs *ret, struct error *err);

void needs_copy(struct needs *to, const struct needs *from);
void needs_free(struct needs *needs);

/* Reads a need that is written as a CI tag: cpu=4, mem=16G, gpu=2, gpu-model=3090,
 * gpu-mem=24G.
 * Gives the member of a job's `needs` that the tag sets, and its value, which is the caller's. Both
 * are NULL for any other tag, such as `docker` or `cpu=arm`. */
int tag_needs_parse(const char *tag, const char **ret_key, json_t **ret_value, struct error *err);
