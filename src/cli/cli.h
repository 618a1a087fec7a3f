/* cli.h - the commands and their options: one table drives parsing, help, completion and man pages.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

enum option_id {
    OPT_END,
    OPT_CPUS,
    OPT_CPU_LIMIT,
    OPT_EXCLUSIVE_CORES,
    OPT_MEM,
    OPT_MEM_LIMIT,
    OPT_GPUS,
    OPT_GPU_SHARE,
    OPT_GPU_MEM,
    OPT_GPU_MODEL,
    OPT_GPU_WHERE,
    OPT_GPU_MIX,
    OPT_USE,
    OPT_SCRATCH,
    OPT_PARTITION,
    OPT_ON,
    OPT_IMAGE,
    OPT_SERVICE,
    OPT_CARDS,
    OPT_TIME,
    OPT_PRIORITY,
    OPT_PROJECT,
    OPT_PREEMPTIBLE,
    OPT_NO_PREEMPT,
    OPT_AUTO,
    OPT_NAME,
    OPT_TAG,
    OPT_HOLD,
    OPT_SHELL,
    OPT_OUTPUT,
    OPT_WARN,
    OPT_PREEMPT_SIGNAL,
    OPT_SIGNAL_FIRST,
    OPT_AFTER,
    OPT_AFTER_ANY,
    OPT_DRY_RUN,
    OPT_ARRAY,
    OPT_EACH,
    OPT_COMMANDS,
    OPT_RETRIES,
    OPT_NOTIFY,
    OPT_NEXT,
    OPT_DRAIN_PARTITION,
    OPT_DRAIN_GPU,
    OPT_WAIT,
    OPT_SWF,
    OPT_NODES,
    OPT_PODS,
    OPT_SEED,
    OPT_POLICY,
    OPT_HISTORY,
    OPT_CONFIG,
    OPT_SINCE,
    OPT_BY,
    OPT_LIMIT,
    OPT_CSV,
    OPT_WITH_PROJECT,
    OPT_SERIES,
    OPT_CLASS,
    OPT_CREATE,
    OPT_CA_FILE,
    OPT_PROXY,
    OPT_LISTEN,
    OPT_WITH_NAME,
    OPT_WITH_TAG,
    OPT_WITH_STATE,
    OPT_WITH_USER,
    OPT_ALL,
    OPT_FOLLOW,
    OPT_TAIL,
    OPT_ATTEMPT,
    OPT_FORCE,
    OPT_JSON,
    OPT_HELP,
    OPTION_COUNT,
};

struct option {
    const char *name;
    char letter;
    const char *value; /* what to call it in help; NULL for a flag */
    const char *help;
    bool repeats; /* otherwise a second, different value is refused */
};

extern const struct option options[OPTION_COUNT];
/* The values that an option takes, between spaces, where they are few and fixed. */
extern const char *const option_choices[OPTION_COUNT];

struct given_option {
    enum option_id id;
    const char *value;
};

/* A parsed command line. It points into argv. */
struct args {
    const struct command *command;
    struct given_option *given; /* in order */
    size_t n_given;
    char **words;
    size_t n_words;
};

/* Returns the exit status, or fails: EINVAL is bad usage. */
typedef int command_fn(const struct args *args, struct error *err);

struct command {
    const char *name;
    command_fn *run;
    const char *summary;
    const char *usage;    /* complete.c reads it too */
    const char *examples; /* a line each */
    const char *details;
    const enum option_id *options; /* up to OPT_END; --json and --help are understood */
    const char *suits;             /* the states of the jobs to complete; NULL for any */
    bool wraps_command;            /* options end at the first word that is not one */
    const char *synonyms;          /* what other tools call it, between spaces; for suggestions */
};

/* Ends with an entry that has no name. */
extern const struct command commands[];

/* The quick client leaves these out, and has NULL for them. */
#ifdef QUICK_CLIENT
#define UNHURRIED __attribute__((weak))
#else
#define UNHURRIED
#endif

command_fn cmd_run, cmd_submit;
UNHURRIED command_fn cmd_ls, cmd_show, cmd_why, cmd_logs, cmd_wait, cmd_status, cmd_cancel,
    cmd_hold, cmd_release, cmd_retry, cmd_signal, cmd_edit, cmd_exec, cmd_doctor, cmd_quota,
    cmd_report, cmd_gitlab, cmd_web, cmd_top, cmd_completion, cmd_drain, cmd_resume, cmd_events,
    cmd_daemon, cmd_config, cmd_simulate;

/* args.c */

/* Fails with the nearest command. */
int command_find(const char *name, const struct command **ret, struct error *err);
/* Appends every option of the command to `out`, which has room for OPTION_COUNT, and counts them.
 */
size_t command_options(const struct command *command, enum option_id *out);

/* `argv` starts after the command's name. *ret is the caller's to free even on failure. */
int args_parse(const struct command *command, char **argv, struct args *ret, struct error *err);
void args_free(struct args *args);

bool args_has(const struct args *args, enum option_id id);
/* The last one given, or NULL. */
const char *args_value(const struct args *args, enum option_id id);

/* Which of the NULL-terminated `actions` the first word is, with at most `more` words after it. */
int args_action(const struct args *args, const char *const *actions, size_t more,
                struct error *err);

/* help.c */

#define HELP_PURPOSE "schedules commands by CPUs, memory and GPUs"

extern const char help_first_examples[]; /* a line each */
/* A line, which is empty for a command that takes no ids. */
const char *help_on_ids(const struct command *command);

void help_overview(FILE *out);
void help_command(const struct command *command, FILE *out);
