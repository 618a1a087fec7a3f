/* Removes the logs and samples of old jobs, beside the loop. Files go first and are forgotten
 * after, so a crash in between only means a second try. */
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/core/logs.h"
#include "daemon/process/children.h"
#include "daemon/services.h"
#include "daemon/services/timer.h"

enum { ATTEMPTS_AT_ONCE = 300, OUTPUT_MAX_BYTES = 1 << 16 };

/* Between sweeps, so that a stream of short jobs is swept in batches. */
#define REST_MS SECOND_MS
#define TIMEOUT_MS (10 * MINUTE_MS)

struct sweeper {
    struct daemon *daemon;
    struct timer *timer;
    struct ended_job *jobs; /* whose files are being removed */
    size_t n_jobs;
    int64_t ended_meanwhile; /* the earliest end since then; NEVER if there was none */
};

/* A file that cannot be removed is said and left, or it would keep all later ones too. */
static void on_removed(void *argument, const char *failure, const struct strbuf *output)
{
    (void)output;
    struct sweeper *sweeper = argument;
    struct daemon *daemon = sweeper->daemon;
    if (failure)
        log_line("rm, for old logs, %s", failure);
    for (const struct ended_job *it = sweeper->jobs; it != sweeper->jobs + sweeper->n_jobs; it++)
        logs_count(daemon, it->uid, -store_mark_swept(daemon_store(daemon), it));
    store_mark_unswept(daemon_store(daemon), sweeper->ended_meanwhile);
    timer_set_within(sweeper->timer,
                     sweeper->n_jobs < ATTEMPTS_AT_ONCE / 2 || failure ? REST_MS : 0);
    sweeper->n_jobs = 0;
}

static void add_files(struct store *store, const struct ended_job *job, struct strv *out)
{
    AUTO(job_record_free) struct job_record record;
    store_load_job(store, job->id, JOB_BRIEF, &record);
    for (int attempt = 1; attempt <= job->attempts; attempt++) {
        char *folder = logs_spool_folder(&record, attempt);
        if (folder)
            strv_add_owned(out, folder);
        for (enum attempt_file file = 0; file < ATTEMPT_FILES; file++)
            strv_add_owned(out, logs_file((struct attempt_id){ job->id, attempt }, file));
    }
}

/* For size, a log stays until later jobs have written a fair amount: somebody may be about to read
 * it. */
static void choose_jobs(struct sweeper *sweeper, struct strv *argv)
{
    struct store *store = daemon_store(sweeper->daemon);
    const struct retention *rules = &daemon_config(sweeper->daemon)->retention;
    int64_t bytes = rules->max_size ? logs_bytes(sweeper->daemon, EVERYBODY) : 0;
    for (struct ended_job job = { 0 }; sweeper->n_jobs < ATTEMPTS_AT_ONCE &&
                                       argv->count < (size_t)ATTEMPTS_AT_ONCE * ATTEMPT_FILES &&
                                       store_next_unswept(store, &job);) {
        int64_t expires_at = rules->max_age_ms ? job.ended_at + rules->max_age_ms : NEVER;
        bool too_much = rules->max_size && bytes > rules->max_size &&
                        bytes - job.log_bytes > rules->max_size / 16;
        if (!too_much && expires_at > clock_wall_ms()) {
            timer_set_within(sweeper->timer,
                             expires_at == NEVER ? NEVER : expires_at - clock_wall_ms());
            return;
        }
        bytes -= job.log_bytes;
        APPEND(sweeper->jobs, sweeper->n_jobs) = job;
        add_files(store, &job, argv);
    }
}

static void on_timer(void *argument)
{
    struct sweeper *sweeper = argument;
    AUTO_STRV struct strv argv = { 0 };
    if (sweeper->n_jobs)
        return;
    strv_add_all(&argv, (const char *[]){ "/bin/rm", "-rf", "--", NULL });
    choose_jobs(sweeper, &argv);
    sweeper->ended_meanwhile = NEVER;
    struct child_order order = { .argv = argv.items,
                                 .env = environ,
                                 .cwd = ".",
                                 .input = &(struct strbuf){ 0 },
                                 .timeout_ms = TIMEOUT_MS,
                                 .output_limit = OUTPUT_MAX_BYTES };
    if (sweeper->n_jobs)
        children_start(daemon_children(sweeper->daemon), &order, on_removed, sweeper);
}

static void *create(struct daemon *daemon)
{
    struct sweeper *sweeper = xmalloc(sizeof *sweeper);
    *sweeper =
        (struct sweeper){ daemon, .timer = timer_new(daemon_loop(daemon), on_timer, sweeper) };
    return sweeper;
}

static void destroy(void *context)
{
    struct sweeper *sweeper = context;
    timer_free(sweeper->timer);
    free(sweeper->jobs);
    free(sweeper);
}

static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct sweeper *sweeper = context;
    const struct retention *rules = &daemon_config(sweeper->daemon)->retention;
    if (rules->max_age_ms || rules->max_size)
        timer_set_within(sweeper->timer, 0);
}

static void on_action(void *context, const struct action *action)
{
    if (action->kind != ACTION_RECORD || !job_state_is_final(action->state))
        return;
    struct sweeper *sweeper = context;
    int64_t ended_at = action->outcome ? action->outcome->ended_at : clock_wall_ms();
    const struct retention *rules = &daemon_config(sweeper->daemon)->retention;
    store_mark_unswept(daemon_store(sweeper->daemon), ended_at);
    sweeper->ended_meanwhile = MIN(sweeper->ended_meanwhile, ended_at);
    if (rules->max_age_ms)
        timer_set_within(sweeper->timer, ended_at + rules->max_age_ms - clock_wall_ms());
    if (rules->max_size && logs_bytes(sweeper->daemon, EVERYBODY) > rules->max_size)
        timer_set_within(sweeper->timer, REST_MS);
}

const struct service retention_service = {
    .name = "retention",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .on_action = on_action,
};
