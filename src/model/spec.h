/* spec.h - what was submitted. It never changes, and jobs may share one. */
#pragma once

#include "model/context.h"
#include "model/needs.h"
#include "model/parts.h"
#include "model/selector.h"
#include "model/tasks.h"

/* When the jobs of one submission may start, beyond there being room. */
struct rules {
    struct selector after, after_any; /* ids only: once they have succeeded; once they have ended */
    int64_t max_running;              /* 0 for no limit */
    int retries;
};

static inline bool rules_are_set(const struct rules *rules)
{
    return selector_has_ids(&rules->after) || selector_has_ids(&rules->after_any) ||
           rules->max_running || rules->retries;
}

enum { RETRIES_MAX = 1000, SPEC_KEY_MAX_BYTES = 64, PRIORITY_LIMIT = 1000000 };

struct spec {
    char *key; /* made by the client, so that a repeated submission is recognised */
    struct strv command;
    char *cwd;
    char *output; /* NULL for a log in the state folder */
    char *name;
    struct strv tags;
    int priority;
    bool hold;
    bool automatic; /* CPUs and memory that are not given come from past runs */
    bool attached;  /* the client runs the command itself, so the context is not needed */
    struct tasks tasks;
    struct rules rules;
    int warn_signal; /* sent `warn_ms` before the time limit; 0 for none */
    int64_t warn_ms;
    int preempt_signal; /* 0 for SIGTERM */
    bool signal_first;  /* only the first process is warned, or asked to stop */
    char *notify;       /* a line of shell, run when a job ends */
    struct needs needs;
    struct parts parts;
    struct context context;
    /* NULL, or for a job from GitLab: its `id` there, its `runner`, and what the configuration
     * allowed that runner. Its command is then tessel-ci, whatever `command` says. */
    json_t *gitlab;
};

/* The parameters of a `submit` request. */
json_t *spec_to_json(const struct spec *spec);
/* *ret starts as { 0 }, and is the caller's to free even on failure. Names an unnamed job. */
int spec_from_json(const json_t *json, struct spec *ret, struct error *err);
void spec_free(struct spec *spec);

/* Whether the program is a shell, Python or the like. */
bool spec_is_interpreter(const char *path);

/* The program, or the script that it interprets: a queue of "python" says nothing. The caller frees
 * it. */
char *spec_default_name(const struct strv *command);

/* Turns an array's spec into that of one of its tasks, by replacing {} in its command. */
void spec_bind_task(struct spec *spec, const struct task *task);

/* The file that an `output` such as "out-{id}.txt" names for one job. The caller frees it. */
char *spec_output_path(const struct spec *spec, int64_t id, const struct task *task);

/* The members that have no column in the store, in the form of spec_to_json(); and back. */
json_t *spec_extras_to_json(const struct spec *spec);
int spec_extras_from_json(const json_t *json, struct spec *ret, struct error *err);
