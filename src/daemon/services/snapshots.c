#include "daemon/services/snapshots.h"

#include <inttypes.h>

#include "base/log.h"
#include "daemon/core/owners.h"
#include "daemon/process/children.h"
#include "daemon/services/timer.h"
#include "model/code.h"
#include "store/snapshots.h"

/* So that a stream of short jobs is seen to in batches. */
#define REST_MS SECOND_MS
/* For a retry, after a job has failed or was cancelled. */
#define KEEP_MS (7 * DAY_MS)
#define TIMEOUT_MS (10 * MINUTE_MS)
/* After that, a snapshot that cannot be emptied is left to its owner. */
#define PATIENCE_MS (30 * DAY_MS)

struct snapshots {
    struct daemon *daemon;
    struct timer *timer;
    enum { IDLE, CHOSEN, UNDER_WAY } step; /* of one at a time */
    struct snapshot_row row;
    bool releases;
    int64_t next_at; /* when that is due again, if all goes well */
    bool ended_meanwhile;
};

/* Its row stays due meanwhile, so a daemon that is killed does it again. */
static void on_done(void *argument, const char *failure, const struct strbuf *output)
{
    (void)output;
    struct snapshots *it = argument;
    struct store *store = daemon_store(it->daemon);
    int64_t now = clock_wall_ms(), age = now - it->row.ended_at;
    if (failure)
        log_line("job %" PRId64 ": tessel-owner, for its snapshot, %s", it->row.submission,
                 failure);
    if (it->releases && (!failure || age > PATIENCE_MS))
        store_drop_snapshot(store, it->row.submission);
    else
        store_put_off_snapshot(store, it->row.submission,
                               it->ended_meanwhile ? now + REST_MS
                               : failure           ? now + MIN(MAX(age, REST_MS), DAY_MS)
                                                   : it->next_at);
    it->step = IDLE;
    timer_set(it->timer, 0);
}

static void on_timer(void *argument)
{
    struct snapshots *it = argument;
    struct store *store = daemon_store(it->daemon);
    int64_t now = clock_wall_ms();
    if (it->step != IDLE || !store_next_snapshot(store, &it->row))
        return;
    if (it->row.due_at > now) {
        timer_set(it->timer, it->row.due_at - now);
        return;
    }
    enum submission_fate fate = store_submission_fate(store, it->row.submission);
    it->next_at = fate == SOME_UNFINISHED ? NEVER : it->row.ended_at + KEEP_MS;
    it->releases = fate == ALL_SUCCEEDED || it->next_at <= now;
    it->ended_meanwhile = false;
    it->step = CHOSEN;
    if (it->releases)
        store_give_up_snapshot(store, it->row.submission);
    daemon_commit_soon(it->daemon);
}

/* Only now, when no restart can let one of its jobs run again. */
static void after_commit(void *context)
{
    struct snapshots *it = context;
    if (it->step != CHOSEN || !daemon_may_start(it->daemon))
        return;
    AUTO(job_record_free) struct job_record job;
    store_load_job(daemon_store(it->daemon), it->row.submission, JOB_FOR_SHIM, &job);
    json_t *question =
        json_pack("{sO* sb so so*}", "snapshot", code_snapshot(&job.spec), "release", it->releases,
                  "user", json_from_text(job.submitter.user), "owner",
                  job.submitter.identity ? identity_to_json(job.submitter.identity) : NULL);
    it->step = UNDER_WAY;
    owner_program_start(it->daemon, "snapshot", question,
                        (struct child_order){ .timeout_ms = TIMEOUT_MS }, on_done, it);
}

static void on_action(void *context, const struct action *action)
{
    struct snapshots *it = context;
    if (!action->outcome && !(action->kind == ACTION_RECORD && job_state_is_final(action->state)))
        return;
    int64_t now = clock_wall_ms();
    int64_t submission =
        store_note_snapshot_use(daemon_store(it->daemon), action->id, now, now + REST_MS);
    it->ended_meanwhile |= submission == it->row.submission;
    if (submission)
        timer_set_within(it->timer, REST_MS);
}

static void *create(struct daemon *daemon)
{
    struct snapshots *it = xmalloc(sizeof *it);
    *it = (struct snapshots){ daemon, .timer = timer_new(daemon_loop(daemon), on_timer, it) };
    return it;
}

static void destroy(void *context)
{
    struct snapshots *it = context;
    timer_free(it->timer);
    free(it);
}

static void start(void *context)
{
    struct snapshots *it = context;
    timer_set(it->timer, 0);
}

const struct service snapshots_service = {
    .name = "snapshots",
    .create = create,
    .destroy = destroy,
    .start = start,
    .on_action = on_action,
    .after_commit = after_commit,
};
