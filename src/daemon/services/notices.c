/* Runs `--notify` commands as their owners, a few at a time for each. A notice is stored in the
 * same commit as its job's end, and dropped once tessel-owner has run it. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/core/owners.h"
#include "daemon/process/children.h"
#include "daemon/services.h"
#include "daemon/services/timer.h"
#include "daemon/services/views/job_json.h"
#include "host/exec/command.h"
#include "model/mark.h"

#define MARKERS_FOLDER "notices"

enum { AT_ONCE = 4 };
/* The command has a minute, but may be waiting for a copy of itself, or for the user database. */
#define TIMEOUT_MS (5 * MINUTE_MS)
#define PAUSE_MIN_MS SECOND_MS
#define PAUSE_MAX_MS (10 * MINUTE_MS)
/* A notice keeps its job's environment from being erased, so it does not wait for ever. */
#define PATIENCE_MS (7 * DAY_MS)

/* One user's notices. */
struct queue {
    struct map_entry entry;
    int64_t uid;
    struct notices *all;
    int64_t last_sent; /* its id */
    bool has_more, has_failed;
    int64_t pause_ms;
    struct timer *pause_over;
    struct sent_notice {
        struct queue *queue; /* NULL while this slot is free */
        struct notice notice;
    } slots[AT_ONCE];
};

struct notices {
    struct daemon *daemon;
    struct map queues;
    struct strv used_markers; /* to remove once their notices' dropping is committed */
};

static void on_pause_over(void *argument)
{
    struct queue *queue = argument;
    queue->has_failed = false;
    queue->has_more = true;
    queue->last_sent = 0;
}

static void stir(struct notices *notices, int64_t uid)
{
    struct queue *queue = map_find_id(&notices->queues, uid);
    if (!queue) {
        queue = xmalloc(sizeof *queue);
        *queue = (struct queue){ .uid = uid,
                                 .all = notices,
                                 .pause_over = timer_new(daemon_loop(notices->daemon),
                                                         on_pause_over, queue) };
        map_add(&notices->queues, queue, &queue->uid, sizeof queue->uid);
    }
    queue->has_more = true;
}

static void *create(struct daemon *daemon)
{
    return xmemdup(&(struct notices){ .daemon = daemon }, sizeof(struct notices));
}

static void destroy(void *context)
{
    struct notices *notices = context;
    MAP_FOREACH(struct queue, queue, &notices->queues) {
        map_remove(&notices->queues, queue);
        timer_free(queue->pause_over);
        free(queue);
    }
    strv_free(&notices->used_markers);
    free(notices);
}

static void start(void *context)
{
    struct notices *notices = context;
    AUTO(ids_free) struct ids users = { 0 };
    store_list_notified_users(daemon_store(notices->daemon), &users);
    for (size_t i = 0; i < users.count; i++)
        stir(notices, users.items[i]);
}

static void on_action(void *context, const struct action *end)
{
    struct notices *notices = context;
    struct daemon *daemon = notices->daemon;
    if (end->kind != ACTION_RECORD || !job_state_is_final(end->state) ||
        !store_job_notifies(daemon_store(daemon), end->id))
        return;
    struct notice notice = { .job = end->id,
                             .uid = store_job_owner(daemon_store(daemon), end->id),
                             .attempt = end->attempt,
                             .state = end->state,
                             .exit_code = end->outcome ? end->outcome->exit_code : -1,
                             .reason = *end->reason,
                             .due_at = clock_wall_ms() };
    store_add_notice(daemon_store(daemon), &notice);
    daemon_commit_soon(daemon);
    stir(notices, notice.uid);
}

static char *marker_of(const struct notice *notice)
{
    return xasprintf(MARKERS_FOLDER "/%s", notice->name);
}

static bool is_busy(const struct queue *queue)
{
    for (size_t i = 0; i < AT_ONCE; i++)
        if (queue->slots[i].queue)
            return true;
    return false;
}

/* A failure here is tessel-owner's, and means that the command has not run. */
static void on_done(void *argument, const char *failure, const struct strbuf *output)
{
    (void)output;
    struct sent_notice *slot = argument;
    struct queue *queue = TAKE(slot->queue);
    bool again = failure && clock_wall_ms() - slot->notice.due_at < PATIENCE_MS;
    if (failure)
        log_line("job %" PRId64 ": its --notify command is %s, as tessel-owner %s",
                 slot->notice.job, again ? "put off" : "given up", failure);
    if (!again) {
        store_drop_notice(daemon_store(queue->all->daemon), slot->notice.id);
        strv_add_owned(&queue->all->used_markers, marker_of(&slot->notice));
    }
    queue->has_failed |= again;
    if (is_busy(queue))
        return;
    queue->pause_ms =
        queue->has_failed ? MIN(MAX(2 * queue->pause_ms, PAUSE_MIN_MS), PAUSE_MAX_MS) : 0;
    if (queue->has_failed)
        timer_set(queue->pause_over, queue->pause_ms);
}

static void describe(const struct job_record *job, const struct notice *notice, struct strv *out)
{
    struct task task = job_record_task(job);
    task_environment(&task, out);
    strv_add(out, MARK_VARIABLE "="); /* it is no part of a job that submitted this one */
    strv_add_owned(out, xasprintf("TESSEL_JOB_ID=%" PRId64, job->id));
    strv_add_owned(out, xasprintf("TESSEL_JOB_UUID=%s", job->uuid));
    strv_add_owned(out, xasprintf("TESSEL_JOB_NAME=%s", job->spec.name));
    strv_add_owned(out, xasprintf("TESSEL_ATTEMPT=%d", notice->attempt));
    strv_add_owned(out, xasprintf("TESSEL_STATE=%s", job_state_name(notice->state)));
    strv_add_owned(out, xasprintf("TESSEL_REASON=%s", notice->reason.text));
    strv_add_owned(out, notice->exit_code >= 0 ? xasprintf("TESSEL_EXIT_CODE=%d", notice->exit_code)
                                               : xstrdup("TESSEL_EXIT_CODE="));
}

static void send_one(struct queue *queue, struct sent_notice *slot)
{
    struct daemon *daemon = queue->all->daemon;
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon_store(daemon), slot->notice.job, JOB_FOR_LAUNCH, &job))
        return;
    AUTO_STRV struct strv added = { 0 };
    describe(&job, &slot->notice, &added);
    command_merge_env(&job.spec.context.env, &added, &(struct strv){ 0 });
    AUTO_FREE char *marker = marker_of(&slot->notice);
    json_t *question =
        json_pack("{ss sI so so* so so so so?}", "marker", marker, "job", (json_int_t)job.id,
                  "user", json_from_text(job.submitter.user), "owner",
                  job.submitter.identity ? identity_to_json(job.submitter.identity) : NULL, "cwd",
                  json_from_text(job.spec.cwd), "context", context_to_json(&job.spec.context),
                  "line", json_from_text(job.spec.notify), "input",
                  job_json(daemon, (struct caller){ job.submitter.uid, false }, job.id, VIEW_FULL));
    mkdir(MARKERS_FOLDER, 0700);
    slot->queue = queue;
    owner_program_start(daemon, "notify", question,
                        (struct child_order){ .timeout_ms = TIMEOUT_MS, .shares_log = true },
                        on_done, slot);
}

static void after_commit(void *context)
{
    struct notices *notices = context;
    if (!daemon_may_start(notices->daemon))
        return;
    for (size_t i = 0; i < notices->used_markers.count; i++)
        unlink(notices->used_markers.items[i]);
    strv_free(&notices->used_markers);
    MAP_FOREACH(struct queue, queue, &notices->queues) {
        for (struct sent_notice *slot = queue->slots; slot != queue->slots + AT_ONCE; slot++) {
            if (slot->queue || !queue->has_more || queue->has_failed)
                continue;
            queue->has_more = store_next_notice(daemon_store(notices->daemon), queue->uid,
                                                queue->last_sent, &slot->notice);
            if (!queue->has_more)
                break;
            queue->last_sent = slot->notice.id;
            send_one(queue, slot);
        }
    }
}

const struct service notices_service = {
    .name = "notices",
    .create = create,
    .destroy = destroy,
    .start = start,
    .on_action = on_action,
    .after_commit = after_commit,
};
