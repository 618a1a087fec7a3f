/* cli.h - commands and their options. One table drives parsing, help, completion and man pages. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "submit/syntax.h"

/* The options that describe a job have no id here: submit/ lists and reads them. */
enum option_id {
    OPT_END,
    OPT_RUNNER_PROJECT,
    OPT_DRY_RUN,
    OPT_KEY,
    OPT_NEXT,
    OPT_DRAIN_PARTITION,
    OPT_DRAIN_GPU,
    OPT_FROM,
    OPT_FOR,
    OPT_BOOK_UNTIL,
    OPT_EVERY,
    OPT_USERS,
    OPT_REASON,
    OPT_CANCEL,
    OPT_WAIT,
    OPT_WAIT_FOR_JOBS,
    OPT_ANY,
    OPT_TIMEOUT,
    OPT_NEW_BEGIN,
    OPT_THEN_HOLD,
    OPT_COLUMNS,
    OPT_TRY_GPU,
    OPT_SWF,
    OPT_NODES,
    OPT_PODS,
    OPT_SEED,
    OPT_POLICY,
    OPT_NO_LIMITS,
    OPT_AS,
    OPT_HISTORY,
    OPT_CONFIG,
    OPT_SINCE,
    OPT_UNTIL,
    OPT_IN,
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
    OPT_WITH_SINCE,
    OPT_ALL,
    OPT_FOLLOW,
    OPT_TAIL,
    OPT_ATTEMPT,
    OPT_FORCE,
    OPT_HOST,
    OPT_JSON,
    OPT_HELP,
    OPTION_COUNT,
    /* In a command's list, each of these stands for a group of submit/'s. */
    OPTS_NEEDS = OPTION_COUNT + SUBMIT_NEEDS,
    OPTS_JOB = OPTION_COUNT + SUBMIT_JOB,
    OPTS_BATCH = OPTION_COUNT + SUBMIT_BATCH,
};

#define HOST_VARIABLE "TESSEL_HOST"

enum { COMMAND_OPTIONS_MAX = OPTION_COUNT + SUBMIT_OPTIONS_MAX };

extern const struct option options[OPTION_COUNT];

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

/* What one command's help says of an option, in place of the option's usual line. */
struct own_help {
    const char *option; /* its long name */
    const char *text;   /* NULL for one that the command knows only so as to say why it refuses */
};

struct command {
    const char *name;
    command_fn *run;
    const char *summary;
    const char *usage;    /* completion reads it too */
    const char *examples; /* a line each */
    const char *details;
    const enum option_id *options;   /* up to OPT_END; --host, --json and --help are understood */
    const struct own_help *own_help; /* up to an empty one */
    const char *suits;               /* the states of the jobs to complete; NULL for any */
    bool wraps_command;              /* options end at the first word that is not one */
    const char *synonyms;            /* what other tools call it, between spaces; for suggestions */
};

/* Ends with an entry that has no name. */
extern const struct command commands[];

/* The quick client leaves these out, and has NULL for them. */
#ifdef QUICK_CLIENT
#define FULL_CLIENT_ONLY __attribute__((weak))
#else
#define FULL_CLIENT_ONLY
#endif

command_fn cmd_run, cmd_submit;
FULL_CLIENT_ONLY command_fn cmd_ls, cmd_show, cmd_why, cmd_logs, cmd_wait, cmd_status, cmd_cancel,
    cmd_hold, cmd_release, cmd_retry, cmd_signal, cmd_edit, cmd_exec, cmd_doctor, cmd_quota,
    cmd_report, cmd_gitlab, cmd_web, cmd_top, cmd_completion, cmd_drain, cmd_resume, cmd_events,
    cmd_daemon, cmd_config, cmd_simulate, cmd_requeue, cmd_slurm, cmd_book, cmd_shell, cmd_attach;

/* args.c */

/* Fails with the nearest command. */
int command_find(const char *name, const struct command **ret, struct error *err);
/* Writes every option of the command to `out`, and counts them. */
size_t command_options(const struct command *command,
                       const struct option *out[COMMAND_OPTIONS_MAX]);

/* `argv` starts after the command's name. *ret is the caller's to free even on failure. */
int args_parse(const struct command *command, char **argv, struct args *ret, struct error *err);
void args_free(struct args *args);

bool args_has(const struct args *args, enum option_id id);
/* The last one given, or NULL. */
const char *args_value(const struct args *args, enum option_id id);

/* Whether it is --after or --after-any, whose value names jobs. */
bool args_is_dependency(const struct given_option *given);

/* How many of the words are a -H and its value, which may come before the command's name. */
size_t args_count_host_words(char *const *words);
/* Moves the word after those to the front. */
void args_put_name_first(char **words, size_t host_words);

/* Which of the NULL-terminated `actions` the first word is, with at most `more` words after it. */
int args_action(const struct args *args, const char *const *actions, size_t more,
                struct error *err);

/* help.c */

#define HELP_PURPOSE "schedules commands by CPUs, memory and GPUs"

extern const char help_first_examples[]; /* a line each */
/* Whole lines, and none for a command that takes no ids. */
const char *help_on_ids(const struct command *command);
/* NULL if it is not to be listed. */
const char *help_on_option(const struct command *command, const struct option *option);

void help_overview(FILE *out);
void help_command(const struct command *command, FILE *out);
