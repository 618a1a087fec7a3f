/* local.h - the local backend's data, private to its files. */
#pragma once

#include "backend/backend.h"
#include "backend/local/attempt_files.h"
#include "backend/local/enforcer.h"
#include "backend/local/job_hooks.h"
#include "backend/local/shims.h"
#include "base/map.h"
#include "host/exec/hook_notes.h"
#include "host/exec/record.h"

struct local {
    struct backend backend;
    struct event_base *loop;
    struct shims *shims;
    struct file_pool pool;
    int64_t stray; /* a job that runs unknown to the database; 0 for none, -1 before a look */
    char *state_dir;
    struct enforcer *enforcer;
    struct job_hooks hooks;

    struct map attempts; /* by job */
};

struct attempt {
    struct map_entry entry;
    struct local *local;
    struct attempt_id id;
    int control; /* the pipe's writing end, which polls as an error once the shim is gone */
    struct event *watch;
    struct process_id reaper; /* read from the record when first needed */
    struct processes guests;  /* that came in by `tessel exec`, under this daemon */
    int sweeps;
    const char *lost;   /* why, unless it has an outcome; NULL if its record can be gone by */
    struct event *peek; /* until its before_job hook is seen to have ended */
    bool cleaning;      /* only its after_job hook is left */
    int after_tries;
};

int local_read_record(const struct attempt *attempt, struct record *ret);
/* Watches the attempt's pipe, and returns its reading end. */
int local_open_pipe(struct attempt *attempt, struct error *err);
/* Looks at an attempt that has no shim again in a while. */
void local_settle_later(struct attempt *attempt);
/* Consumes the order, and drops it if the job has ended. */
void local_give_order(struct backend *backend, int64_t job, json_t *order);

/* local_processes.c: three of the backend's operations. */
void local_move(struct backend *backend, int64_t job, const struct grant *grant);
int local_enter(struct backend *backend, const struct launch *launch, struct process_id guest,
                struct strv *forced, struct strv *defaults, struct error *err);
int64_t local_enclosing_job(struct backend *backend, pid_t pid);

/* local_hooks.c */

/* As shims_launch(), but by way of the before_job hook, if there is one. */
int local_launch(struct attempt *attempt, const struct launch *launch, int control, int client,
                 struct error *err);
/* For one that an earlier daemon left. `is_held`: its pipe still has a reader. */
void local_recover_hooks(struct attempt *attempt, bool is_held);
/* For one that is over, with an `outcome` or else unstarted. Returns true if its after_job hook
 * must run first: the attempt is then settled again, to the same result. */
bool local_clean_up(struct attempt *attempt, const struct outcome *outcome, const char *trouble);
/* For one that is unstarted. */
struct hook_note local_conclude_before(const struct attempt *attempt);
/* The job whose running hook has started this process, or 0. One that tests a card is no outsider.
 */
int64_t local_job_of_hook(const struct local *local, pid_t pid);
void local_explain(struct backend *backend, int64_t job, struct reason *reason);
