/* The hooks around jobs, which the local backend runs: what follows when one fails. */
#include <inttypes.h>

#include "backend/local/job_hooks.h"
#include "daemon/services/hooks/hooks.h"
#include "daemon/services/hooks/order.h"
#include "daemon/services/timer.h"

/* A job waits longer after each failure. Its owner's other jobs pause too once several fail, or a
 * large sweep would keep the daemon busy and the room from everybody else. */
#define BACKOFF_MAX_MS MINUTE_MS
#define SWEEP_BACKOFF_MAX_MS (10 * MINUTE_MS)
/* One that preempts others for each try costs them work, so it waits far longer. */
#define EVICTOR_BACKOFF_MIN_MS (10 * MINUTE_MS)
#define EVICTOR_BACKOFF_MAX_MS (24 * HOUR_MS)
#define AFTER_NOTE_LASTS_MS HOUR_MS
enum { PAUSE_EACH_MS = 100, PAUSE_MAX_MS = 2000 };

struct owner {
    struct map_entry entry;
    int64_t uid;
    struct daemon *daemon;
    int64_t n_failing;
    struct timer *pause;
};

/* A job whose last before_job hook failed. */
struct failing {
    struct map_entry entry;
    int64_t job;
    struct owner *owner;
    int64_t backoff_ms;
    bool has_evicted; /* since then */
    char *failure;
};

struct failures {
    struct daemon *daemon;
    struct map jobs, owners;
    char *after; /* the latest failure of the after_job hook, or NULL */
    int64_t after_job, after_at;
};

static void throttle(struct owner *owner, bool on)
{
    daemon_tell(owner->daemon, (struct sched_event){ EVENT_THROTTLE, owner->uid, .suspended = on });
}

static void end_pause(void *owner)
{
    throttle(owner, false);
}

static struct owner *owner_of(struct failures *all, int64_t job)
{
    int64_t uid = store_job_owner(daemon_store(all->daemon), job);
    struct owner *owner = map_find_id(&all->owners, uid);
    if (owner)
        return owner;
    owner = xmalloc(sizeof *owner);
    *owner = (struct owner){ .uid = uid,
                             .daemon = all->daemon,
                             .pause = timer_new(daemon_loop(all->daemon), end_pause, owner) };
    map_add(&all->owners, owner, &owner->uid, sizeof owner->uid);
    return owner;
}

static void remove_failing(struct failures *all, struct failing *failing)
{
    failing->owner->n_failing--;
    map_remove(&all->jobs, failing);
    free(failing->failure);
    free(failing);
}

static void forget_job(struct failures *all, int64_t job)
{
    struct failing *failing = map_find_id(&all->jobs, job);
    if (failing)
        remove_failing(all, failing);
    if (failing && !map_count(&all->jobs))
        hooks_clear(all->daemon, "hook_failed", hook_name(HOOK_BEFORE_JOB));
}

static void defer(struct daemon *daemon, int64_t job, int64_t until)
{
    if (sched_needs(daemon_sched(daemon), job) && !sched_grant(daemon_sched(daemon), job))
        daemon_tell(daemon, (struct sched_event){ EVENT_DEFER, job, .time = until });
}

static void back_off(struct failures *all, int64_t job, const char *failure)
{
    struct failing *failing = map_find_id(&all->jobs, job);
    if (!failing) {
        failing = xmalloc(sizeof *failing);
        *failing = (struct failing){ .job = job, .owner = owner_of(all, job) };
        failing->owner->n_failing++;
        map_add(&all->jobs, failing, &failing->job, sizeof failing->job);
    }
    free(failing->failure);
    failing->failure = xstrdup(failure);
    int64_t least = failing->has_evicted ? EVICTOR_BACKOFF_MIN_MS : SECOND_MS;
    int64_t most = failing->has_evicted ? EVICTOR_BACKOFF_MAX_MS : BACKOFF_MAX_MS;
    failing->backoff_ms = MIN(MAX(2 * failing->backoff_ms, least), most);
    failing->has_evicted = false;

    /* Long enough for the owner's later jobs to get their turns in between. */
    int64_t count = failing->owner->n_failing;
    int64_t pause_ms = MIN((count - 1) * PAUSE_EACH_MS, PAUSE_MAX_MS);
    int64_t round_ms = MIN(2 * count * pause_ms, SWEEP_BACKOFF_MAX_MS);
    defer(all->daemon, job, clock_wall_ms() + MAX(failing->backoff_ms, round_ms));
    if (pause_ms) {
        throttle(failing->owner, true);
        timer_set(failing->owner->pause, pause_ms);
    }
}

static void raise_failure(struct daemon *daemon, enum hook_kind kind, int64_t job,
                          const char *failure)
{
    AUTO_FREE char *text =
        xasprintf("job %" PRId64 ": the %s hook %s", job, hook_name(kind), failure);
    hooks_raise(daemon, "hook_failed", hook_name(kind), text,
                json_pack("{ss sI}", "hook", hook_name(kind), "job", (json_int_t)job));
}

static void note_after(struct failures *all, int64_t job, const char *failure)
{
    free(all->after);
    all->after = xstrdup(failure);
    all->after_job = job;
    all->after_at = clock_steady_ms();
}

static void on_ended(void *context, enum hook_kind kind, int64_t job, const char *failure)
{
    struct failures *all = context;
    if (failure)
        raise_failure(all->daemon, kind, job, failure);
    if (kind == HOOK_AFTER_JOB && failure)
        note_after(all, job, failure);
    else if (kind == HOOK_BEFORE_JOB && failure && sched_needs(daemon_sched(all->daemon), job))
        back_off(all, job, failure);
    else if (kind == HOOK_BEFORE_JOB) /* it has passed, or was cancelled meanwhile */
        forget_job(all, job);
    if (kind == HOOK_AFTER_JOB ? !failure : failure && !map_count(&all->jobs))
        hooks_clear(all->daemon, "hook_failed", hook_name(kind));
}

static void on_prepared(void *context, int64_t job, int64_t at)
{
    struct failures *all = context;
    if (sched_is_preparing(daemon_sched(all->daemon), job))
        daemon_tell(all->daemon, (struct sched_event){ EVENT_PREPARED, job, .time = at });
}

static json_t *make_order(void *context, enum hook_kind kind, int64_t job,
                          const struct outcome *outcome)
{
    const struct daemon *daemon = ((struct failures *)context)->daemon;
    return hook_is_set(daemon, kind) ? order_for_job(daemon, kind, job, outcome) : NULL;
}

static const char *last_failure(void *context, int64_t job)
{
    const struct failing *failing = map_find_id(&((struct failures *)context)->jobs, job);
    return failing ? failing->failure : NULL;
}

static void on_action(void *context, const struct action *action)
{
    struct failures *all = context;
    struct failing *evictor =
        action->kind == ACTION_EVICT ? map_find_id(&all->jobs, action->interruption.for_job) : NULL;
    if (evictor)
        evictor->has_evicted = true;
    if (action->kind == ACTION_CLOSE_ATTEMPT || action->kind == ACTION_SEND ||
        (action->kind == ACTION_RECORD && job_state_is_final(action->state)))
        forget_job(all, action->id);
}

/* The hook may have been put right, so its jobs are tried at once. */
static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct failures *all = context;
    free(TAKE(all->after));
    MAP_FOREACH(struct failing, failing, &all->jobs) {
        defer(all->daemon, failing->job, 0);
        failing->backoff_ms = 0;
        if (!hook_is_set(all->daemon, HOOK_BEFORE_JOB))
            forget_job(all, failing->job);
    }
}

static void add_notes(const void *context, json_t *notes)
{
    const struct failures *all = context;
    const struct failing *first = map_first(&all->jobs);
    size_t count = map_count(&all->jobs);
    if (first)
        hooks_add_note(notes, HOOK_BEFORE_JOB, first->failure,
                       count > 1 ? format_short(", so %zu jobs wait", count).text
                                 : format_short(", so job %" PRId64 " waits", first->job).text);
    if (all->after && clock_steady_ms() - all->after_at < AFTER_NOTE_LASTS_MS)
        hooks_add_note(notes, HOOK_AFTER_JOB, all->after,
                       format_short(" for job %" PRId64, all->after_job).text);
}

static void *create(struct daemon *daemon)
{
    struct failures *all = xmemdup(&(struct failures){ .daemon = daemon }, sizeof *all);
    local_set_hooks(daemon_backend(daemon),
                    (struct job_hooks){ all, make_order, on_prepared, on_ended, last_failure });
    return all;
}

static void destroy(void *context)
{
    struct failures *all = context;
    MAP_FOREACH(struct failing, failing, &all->jobs)
        remove_failing(all, failing);
    MAP_FOREACH(struct owner, owner, &all->owners) {
        map_remove(&all->owners, owner);
        timer_free(owner->pause);
        free(owner);
    }
    free(all->after);
    free(all);
}

const struct service job_hooks_service = {
    .name = "job_hooks",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .on_action = on_action,
    .add_notes = add_notes,
};
