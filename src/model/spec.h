/* spec.h - what was submitted. It never changes, and jobs may share one. */
#pragma once

#include "model/context.h"
#include "model/needs.h"
#include "model/parts.h"
#include "model/rules.h"
#include "model/tasks.h"

enum { SPEC_KEY_MAX_BYTES = 64, PRIORITY_LIMIT = 1000000, SCRIPT_MAX_BYTES = 4 << 20 };

struct spec {
    char *key; /* made by the client, so that a repeated submission is recognised */
    struct strv command;
    char *cwd;
    char *output;       /* NULL for a log in the state folder */
    char *error_output; /* NULL for stderr to go with stdout */
    char *input;        /* NULL for /dev/null */
    bool append;        /* even the first attempt keeps what its output files hold */
    /* NULL, or the text of a script that runs in place of the program; command[0] only names it. */
    char *script;
    json_t *code;  /* NULL, or what its files were when it was submitted */
    json_t *slurm; /* NULL, or for a job that came in Slurm's terms, those that have no field */
    json_t *placeholders; /* NULL, or how {} and the like are read: see placeholders.h */
    char *name;
    struct strv tags;
    int priority;
    bool hold;
    bool automatic; /* CPUs and memory that are not given come from past runs */
    bool attached;  /* the client runs the command itself, so the context is not needed */
    bool terminal;  /* it has one of its own, which its owner can attach to */
    /* It is cancelled unless they do so this soon after its start; 0 for never. */
    int64_t attach_ms;
    char *ssh_host; /* NULL, or what its owner calls this machine, for the banner of --port */
    bool wants_port;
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

/* Refuses what a job with a terminal or a port cannot have. */
int spec_check_interactive(const struct spec *spec, struct error *err);

/* Whether the program is a shell, Python or the like. */
bool spec_is_interpreter(const char *path);

/* The program, or the script that it interprets: a queue of "python" says nothing. The caller frees
 * it. */
char *spec_default_name(const struct strv *command);

/* Turns an array's spec into that of one of its tasks, by replacing {} in its command. */
void spec_bind_task(struct spec *spec, const struct task *task);

/* Refuses a sweep whose filled-in command would be too large. */
int spec_check_placeholders(const struct spec *spec, struct error *err);

/* The file that a pattern such as "out-{id}.txt" names for one job. The caller frees it. */
char *spec_file_path(const struct spec *spec, const char *pattern, int64_t id,
                     const struct task *task);

/* The members that have no column in the store, in the form of spec_to_json(); and back. */
json_t *spec_extras_to_json(const struct spec *spec);
int spec_extras_from_json(const json_t *json, struct spec *ret, struct error *err);
