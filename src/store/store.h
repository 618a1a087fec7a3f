/* store.h - every job there has been, in SQLite.
 *
 * Reads and writes join one open transaction, which store_commit() makes durable. A failure of any
 * read or write is remembered and fails that commit, so callers check in one place. */
#pragma once

#include "base/os/identity.h"
#include "base/os/process.h"
#include "model/advice.h"
#include "model/drain.h"
#include "model/grant.h"
#include "model/memo.h"
#include "model/selector.h"
#include "model/spec.h"

struct store;

#define DATABASE_FILE "tessel.db"

/* Creates or migrates it. One from a newer release, or a damaged one, is refused and left as is.
 * A relative `file` requires that the working directory never changes; errors call it `shown_as`.
 */
int store_open(const char *file, const char *shown_as, struct store **ret, struct error *err);
/* For a disk that takes no writes: changes stay in memory, commits do nothing, and all is dropped
 * when it is closed. Meanwhile nobody else can read the database. */
int store_open_in_memory(const char *file, const char *shown_as, struct store **ret,
                         struct error *err);
/* Beside the daemon, which it does not hold up. */
int store_open_to_read(const char *file, struct store **ret, struct error *err);
/* After a failure, the store can only be closed. */
int store_commit(struct store *store, struct error *err);
/* Just after a commit: rids SQLite's log of its copies of what has been erased. Returns false if
 * that must be tried again, as while somebody reads. */
bool store_clear_log(struct store *store);
/* Drops what is not committed. Takes NULL. */
void store_close(struct store *store);

struct submitter {
    int64_t uid;
    char *user;
    struct process_id client; /* of an attached job */
    struct identity
        *identity; /* what its jobs run as; loaded only for launch, and only if stored */
};

/* Writing. */

int64_t store_next_id(const struct store *store);
/* No job from now on gets an id up to `last`. */
void store_skip_ids(struct store *store, int64_t last);
/* The next id as of the last commit that worked. */
int64_t store_committed_id(const struct store *store);
/* For jobs that were refused: a commit whose sync failed may turn out to be there after all. */
void store_drop_jobs(struct store *store, struct id_range ids);

/* Hides the jobs of the spec that was just added, until store_publish() shows them all at once or
 * store_unstage() deletes them. */
void store_stage(struct store *store, struct id_range ids);
void store_publish(struct store *store, struct id_range ids);
void store_unstage(struct store *store, struct id_range ids);
/* The first staged submission with one of these ids; { 0, 0 } if there is none. */
struct id_range store_find_staged(const struct store *store, struct id_range among);
/* After opening: deletes those that an earlier daemon left staged. */
void store_drop_staged(struct store *store);

/* What the jobs of a submission have in common. */
struct stored_spec {
    int64_t id, uid, needs, environment, begin_at;
    int priority;
    bool plain;
};

/* Takes an id for each of its tasks, from store_next_id() on. Each must then be added. */
struct stored_spec store_add_spec(struct store *store, const struct spec *spec,
                                  const struct submitter *submitter);
void store_add_job(struct store *store, const struct stored_spec *spec, int64_t id,
                   const struct task *task, enum job_state state, int64_t now);
void store_edit_job(struct store *store, int64_t id, const struct needs *needs, int priority,
                    bool next);
void store_set_begin(struct store *store, int64_t id, int64_t at);
void store_rename_job(struct store *store, int64_t id, const char *name);
/* With -1, nobody but its owner. */
void store_set_canceller(struct store *store, int64_t id, int64_t uid);
/* Replaces a submission's dependencies and its limit. */
void store_set_rules(struct store *store, int64_t submission, const struct rules *rules);
void store_set_drains(struct store *store, const struct drains *drains);
/* After the clock has stepped: restates the times of all that is unfinished, to keep its ages. A
 * begin time that is yet to come stays the same time of day. */
void store_shift_times(struct store *store, int64_t step_ms, int64_t now);
/* `ended_at` is 0 for an unfinished job, and `ready_since` for one that is yet to wait for room. */
void store_set_state(struct store *store, int64_t id, enum job_state state, int attempt,
                     const struct reason *reason, int64_t ready_since, int64_t ended_at);
void store_set_ready_since(struct store *store, int64_t id, int64_t since);
/* `handle` is whatever the backend needs to find the attempt again. */
void store_open_attempt(struct store *store, int64_t id, int attempt, const char *backend,
                        const char *handle, const struct grant *grant, int64_t now);
/* An attempt counts in no report while its before_job hook runs. Its start then moves to the end of
 * the hook. */
void store_begin_preparing(struct store *store, int64_t id, int attempt);
void store_end_preparing(struct store *store, int64_t id, int attempt, int64_t hook_ms);
void store_set_grant(struct store *store, int64_t id, int attempt, const struct grant *grant);
void store_set_gpu_use(struct store *store, int64_t id, int attempt, const struct gpu_use *use);
/* The processes that have used its cards from outside. Borrows the array. */
void store_set_outsiders(struct store *store, int64_t id, int attempt, json_t *list);
void store_close_attempt(struct store *store, int64_t id, int attempt,
                         const struct outcome *outcome);
void store_drop_attempt(struct store *store, int64_t id, int attempt);
void store_set_interruption(struct store *store, int64_t id, int attempt,
                            struct interruption interruption);
/* NULL for none. */
void store_set_claim(struct store *store, int64_t id, const struct grant *grant);
/* Counts an attempt that used up no retry; the next has these needs. */
void store_excuse_attempt(struct store *store, int64_t id, const struct needs *needs);
void store_set_memo(struct store *store, const struct memo *memo);

/* The logs and samples in the state folder, of attempts that have ended. */

struct stored_log {
    int64_t uid, job;
    int attempt;
    int64_t bytes;
};

void store_add_log(struct store *store, const struct stored_log *log);
/* With -1, everybody's. */
int64_t store_log_bytes(struct store *store, int64_t uid);
/* Forgets the user's oldest and gives it, unless that is their only one. */
bool store_take_oldest_log(struct store *store, int64_t uid, struct stored_log *ret);

/* Retention goes through finished jobs in order of ending, and remembers how far it has come. */
struct ended_job {
    int64_t ended_at, id;
    int attempts;
    int64_t uid, log_bytes;
};

/* The first after *job, or if that is { 0 }, the first that has not been swept. */
bool store_next_unswept(struct store *store, struct ended_job *job);
/* Forgets its logs, and moves on to it. Returns their size. */
int64_t store_mark_swept(struct store *store, const struct ended_job *job);
/* For a job that has ended, though perhaps by a clock that has since been set back. */
void store_mark_unswept(struct store *store, int64_t ended_at);

/* Reading. */

struct attempt_record {
    int number;
    char *handle;
    struct grant grant;
    int64_t started_at;
    int64_t hook_ms; /* how long it had its room before that; -1 while its before_job hook runs */
    struct interruption interruption;
    struct outcome outcome; /* unknown throughout while it runs */
    bool unflushed;         /* it ended just before the machine went down unclean */
};

/* Adds to an attempt's CPU time, peak memory and run time those of the preempted or requeued
 * attempts just before it, whose work it may have taken up. `first` is the job's first. */
void attempt_add_preempted(const struct attempt_record *first, const struct attempt_record *attempt,
                           struct outcome *outcome, int64_t *run_ms);

enum { JOB_UUID_SIZE = 37 };

struct job_record {
    int64_t id;
    char uuid[JOB_UUID_SIZE];
    int64_t likeness;    /* see store_likeness() */
    int64_t environment; /* 0 if it has been erased, or an attached job has none */
    enum job_state state;
    int attempt, excused;
    struct reason reason;
    int64_t submitted_at, ended_at;
    int64_t ready_since; /* for its present attempt, less what earlier ones ran; may be 0 */
    int64_t submission;  /* the id of its first job */
    int64_t task, array; /* as in struct task */
    char *item;
    char *context_text, *script_text; /* only with JOB_FOR_SHIM */
    bool next, has_script;
    int64_t cancelled_by; /* a uid; -1 unless it ended by a cancel */
    struct submitter submitter;
    struct spec spec;                /* bound to the task, and with the needs as last edited */
    struct attempt_record *attempts; /* oldest first */
    size_t n_attempts;
    /* The last of them, unless the job has been queued again since; else NULL. */
    const struct attempt_record *current;
};

enum job_detail {
    JOB_BRIEF,      /* no submitter or spec */
    JOB_FULL,       /* all but the spec's context and script, which are large, and the identity */
    JOB_FOR_LAUNCH, /* everything */
    JOB_FOR_SHIM,   /* the same, but the context and script are left as JSON, to be passed on */
};

/* False if there is no such job. *ret is the caller's to free either way. */
bool store_load_job(struct store *store, int64_t id, enum job_detail detail,
                    struct job_record *ret);
void job_record_free(struct job_record *job);
/* How many of its attempts ended by preemption. */
int job_record_evictions(const struct job_record *job);
/* How many of its last attempts that have ended were lost, in a row. */
int job_record_losses(const struct job_record *job);
/* NULL if it has none, or that has been erased. The caller frees it. */
char *store_load_script(struct store *store, const struct job_record *job);
/* As advice_to_json(); null until it has ended. */
json_t *job_record_advice(const struct job_record *job);

static inline struct task job_record_task(const struct job_record *job)
{
    return (struct task){ job->task, job->item, job->array };
}

struct gpu_use store_load_gpu_use(struct store *store, int64_t id, int attempt);
/* An array that is the caller's own; empty if there were none. */
json_t *store_load_outsiders(struct store *store, int64_t id, int attempt);
int64_t store_job_owner(struct store *store, int64_t id);
bool store_job_notifies(struct store *store, int64_t id);
void store_load_drains(struct store *store, struct drains *ret);

typedef void memo_fn(void *context, const struct memo *memo);
/* In the order in which their keys were first stored. */
void store_each_memo(struct store *store, memo_fn *visit, void *context);

/* The jobs that were submitted with this key; from 0 if there are none. */
struct id_range store_find_key(struct store *store, const char *key);
/* This user's latest job, or 0. */
int64_t store_last_job(struct store *store, int64_t uid);

struct ids {
    int64_t *items;
    size_t count;
};

void ids_sort(struct ids *ids);
/* In a sorted list. */
bool ids_have(const struct ids *ids, int64_t id);
void ids_free(struct ids *ids);

/* Appends the first `limit` matching ids above `after`, ascending. The selector's ranges must be
 * merged, its `caller` is needed with `own`, and its `last` is ignored. */
void store_select(struct store *store, const struct selector *selector, int64_t after, size_t limit,
                  struct ids *out);
/* Appends the ids of the `limit` jobs that ended last. */
void store_select_recent(struct store *store, size_t limit, struct ids *out);
/* Ids have gaps, where a submission was cut short or a database was replaced. */
bool store_has_job(struct store *store, int64_t id);

/* A store_select() in steps of bounded cost, over the jobs that were there when it began. */
struct scan {
    int64_t after, last;
    struct id_range *hidden;
    size_t n_hidden;
    int64_t skips_from; /* where it next looks for old jobs to pass over */
    bool dense;         /* too many jobs have ended since the selector's time to skip to the next */
};

struct scan store_begin_scan(const struct store *store, int64_t after);
/* Appends up to `limit` more, and perhaps none. Returns false once it has seen all. */
bool store_scan(struct store *store, const struct selector *selector, struct scan *scan,
                size_t limit, struct ids *out);
void scan_free(struct scan *scan);

/* One of the jobs in these ranges that has failed or been cancelled, or 0. */
int64_t store_find_failed(struct store *store, const struct selector *among);
/* When the last of the jobs in these ranges ended; 0 if none has. */
int64_t store_last_end(struct store *store, const struct selector *ids);

/* The same for their first starts, where one that never started counts with its end. */
int64_t store_last_start(struct store *store, const struct selector *ids);

/* arrays.c */

/* The jobs that were submitted together with this one; from 0 if there is no such job. */
struct id_range store_find_submission(struct store *store, int64_t id);
/* Appends to the selector's ranges those of its tasks that have these numbers. Returns how many
 * it had to read: all of them, if their numbers are out of order. */
int64_t store_find_tasks(struct store *store, int64_t submission, struct id_range tasks,
                         struct selector *out);

/* What recovery needs of each job; cheap enough for millions. */
struct unfinished_job {
    int64_t id, submission, uid, submitted_at, ready_since;
    int64_t likeness, expected_mem;
    int64_t begin_at, task;
    const char *name;
    enum requeue_rule requeue;
    enum job_state state;
    int attempt, excused, priority;
    bool next;
    bool plain; /* neither attached nor under rules */
    const struct needs *needs;
    const struct grant *claim; /* may be NULL */
};

typedef void unfinished_fn(void *context, const struct unfinished_job *job);
/* In order of id. `visit` may read the store, but not write to it. */
void store_each_unfinished(struct store *store, unfinished_fn *visit, void *context);

/* table.c */

/* What a long listing can have of a job without reading any JSON. Negative figures are unknown. */
struct job_row {
    int64_t id, submission, task, uid;
    enum job_state state;
    enum reason_code reason;
    int attempt, priority;
    const char *name, *user, *cwd, *output;
    bool attached;
    int64_t submitted_at, begin_at, ended_at, cancelled_by;
    int64_t needs, command, extras, identity, granted; /* for store_load_text() */
    /* Of its present attempt, as job_record has that. */
    int64_t started_at, exit_code, signal, cpu_ms, mem_peak;
    struct interruption interruption;
};

typedef void job_row_fn(void *context, const struct job_row *row);
/* The ids must be in order. `visit` may read the store. */
void store_each_row(struct store *store, const struct ids *ids, job_row_fn *visit, void *context);
json_t *store_load_text(struct store *store, int64_t text);

/* environments.c */

/* In place of the one that the job has, if any. */
void store_set_environment(struct store *store, int64_t job, const struct strv *env);
/* Of up to `limit` jobs that had ended by then, unless a notice or an engine still needs them.
 * Returns how many. store_clear_log() must follow the commit. */
size_t store_erase_environments(struct store *store, int64_t ended_by, size_t limit);
/* The earliest end of a job that still has one; 0 if there is none. */
int64_t store_oldest_environment(struct store *store);

/* notices.c */

/* A `--notify` command that is due, with how its job ended, which the job may no longer show. */
struct notice {
    int64_t id;
    char name[17]; /* unique even among backups. The store gives it, and the id */
    int64_t job, uid;
    int attempt;
    enum job_state state;
    int exit_code; /* -1 for none */
    struct reason reason;
    int64_t due_at;
};

void store_add_notice(struct store *store, const struct notice *notice);
/* The user's first with an id above `after`. */
bool store_next_notice(struct store *store, int64_t uid, int64_t after, struct notice *ret);
void store_drop_notice(struct store *store, int64_t id);
/* Appends the uids that have any. */
void store_list_notified_users(struct store *store, struct ids *out);

/* progress.c */

/* How far the database has come; see daemon/continuity.h. All is 0 or empty in a new one. */
struct progress {
    int64_t changes, changed_at; /* commits that changed a job's state, and the latest one's time */
    int64_t stamp;               /* of the state folder that it was written in */
    char boot[40];               /* in which it was last opened */
    int64_t opened_at;           /* for the first time in that boot */
};

struct progress store_load_progress(struct store *store);
void store_set_progress(struct store *store, const struct progress *progress);
/* Marks the last attempts of the jobs that have succeeded since then. Returns how many. */
int64_t store_mark_unflushed(struct store *store, int64_t since);
/* Jobs that are held with a stored reason, which only a restored backup gives them. */
int64_t store_count_held_for_restore(struct store *store);

/* sendings.c */

/* An attempt on another engine. */
struct sending {
    char *name; /* unique, there and in the spool */
    int64_t job;
    int attempt;
    json_t *engine; /* its settings, in case they change, and the attempt's `route` */
    int64_t sent_at;
    char *engine_id; /* NULL until the engine is known to have it */
    bool stopping;
    bool over; /* its outcome is stored, and it is only to be cleared away */
};

void store_put_sending(struct store *store, const struct sending *sending);
void store_drop_sending(struct store *store, const char *name);
/* What `visit` gets is its own to keep. In order of job. */
typedef void sending_fn(void *context, struct sending sending);
void store_each_sending(struct store *store, sending_fn *visit, void *context);
/* The caller frees it. */
char *store_installation(struct store *store);

/* The handle of such an attempt is JSON: `engine`, `id` and `folder`. NULL for any other. */
json_t *attempt_remote_json(const struct attempt_record *attempt);

/* habits.c */

/* What this user's command has used in this folder, or else jobs that were given the same name. */
struct habit store_load_habit(struct store *store, const struct spec *spec, int64_t uid);

/* The same for all of a user's commands that differ only in their numbers, in folders that do
 * likewise. 0 for a job that is like no other. */
int64_t store_likeness(const struct spec *spec, int64_t uid);
/* Going by the attempts that have ended; 0 if little or nothing. */
int64_t store_expected_memory(struct store *store, int64_t likeness);

/* use.c */

/* An attempt, as reports count it. Negative figures are unknown. */
struct attempt_use {
    int64_t job;
    int attempt;
    int64_t label; /* attempts with the same number have the same; 0 if none is stored */
    int64_t started_at, ended_at, paused_ms; /* `ended_at` is 0 while it runs */
    int64_t paused_at; /* of a pause that goes on, and is not in `paused_ms`; or 0 */
    int64_t cpu_ms, mem_mean, mem_peak, gpu_permille;
    int64_t granted; /* as `label` */
};

typedef void attempt_use_fn(void *context, const struct attempt_use *use);
/* Those that run, or ended at `since` or later, in order of job. `visit` may read the store. */
void store_each_use(struct store *store, int64_t since, attempt_use_fn *visit, void *context);

/* {"user", "needs", "cards": [{"model", "share"}]}. */
json_t *store_load_label(struct store *store, const struct attempt_use *use);
