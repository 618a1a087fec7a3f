/* What the daemon tells the backend once it has committed, and what it hears back. */
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/os/crash.h"
#include "daemon/core/accounts.h"
#include "daemon/core/attached.h"
#include "daemon/core/daemon.h"
#include "daemon/core/logs.h"
#include "daemon/core/owners.h"
#include "daemon/core/state.h"
#include "gpu/variables.h"

/* An attempt that went down with the machine ended when its samples were last saved, so that nobody
 * pays for the time that the machine was off. Any other with no known end has only just ended. */
static int64_t find_end(const struct daemon *daemon, int64_t id)
{
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon->store, id, JOB_BRIEF, &job) || !job.current ||
        strcmp(job.current->handle ?: "", process_boot_id()) == 0)
        return 0;
    AUTO_FREE char *samples = logs_file((struct attempt_id){ id, job.attempt }, FILE_SAMPLES);
    struct stat info;
    if (stat(samples, &info) < 0)
        return job.current->started_at;
    return MIN(info.st_mtim.tv_sec * SECOND_MS + info.st_mtim.tv_nsec / 1000000, clock_wall_ms());
}

static void on_ended(void *argument, int64_t job, const struct outcome *given)
{
    struct daemon *daemon = argument;
    const struct service *const *services = daemon->process->services;
    if (daemon_notice_clock_step(daemon)) /* the rebuild collects it */
        return;
    struct outcome outcome = *given;
    outcome.ended_at = outcome.ended_at ?: find_end(daemon, job);
    for (size_t i = 0; services[i]; i++)
        if (services[i]->takes_end && services[i]->takes_end(daemon->contexts[i], job, &outcome))
            return;
    daemon_tell(daemon, (struct sched_event){ EVENT_ENDED, job, .outcome = &outcome });
}

static void on_unstarted(void *daemon, int64_t job, const char *trouble)
{
    if (trouble)
        stall_begin(&((struct daemon *)daemon)->stall, trouble);
    daemon_tell(daemon, (struct sched_event){ .kind = EVENT_UNSTARTED, .id = job });
}

struct backend_events daemon_backend_events(struct daemon *daemon)
{
    return (struct backend_events){ daemon, on_ended, on_unstarted };
}

struct launch daemon_describe_launch(const struct daemon *daemon, const struct job_record *job)
{
    return (struct launch){
        .id = job->id,
        .uuid = job->uuid,
        .user = job->submitter.user,
        .attempt = job->attempt,
        .mem_total = daemon->process->hardware.mem,
        .spec = &job->spec,
        .task = job_record_task(job),
        .grant = &job->current->grant,
        .owner = job->submitter.identity,
        .scratch_dir = daemon->process->config->scratch_dir,
        .log_space = logs_running_space(daemon, job->submitter.uid),
        .mem_ceiling = account_limits(daemon, job->submitter.uid).resources[RESOURCE_MEM],
        .shared_images = &daemon->process->config->shared_images,
        .gpu_host = gpu_host_describe(&daemon->process->hardware, &job->current->grant,
                                      daemon->process->config->gpu_ids == GPU_IDS_INDEX),
        .kill_after_ms = daemon->process->config->kill_after_ms,
    };
}

void daemon_start_as(struct daemon *daemon, const struct job_record *job)
{
    int client = job->spec.attached ? attached_hand_over(daemon, job->id) : -1;
    if (job->spec.attached && client < 0) {
        on_unstarted(daemon, job->id, NULL);
        return;
    }
    AUTO_FREE char *log = logs_path(daemon, job, job->attempt, false);
    struct launch launch = daemon_describe_launch(daemon, job);
    AUTO_FREE char *samples = logs_file((struct attempt_id){ job->id, job->attempt }, FILE_SAMPLES);
    launch.log = log;
    launch.samples = samples;
    launch.context_text = job->context_text;
    launch.script_text = job->script_text;
    daemon->local->ops->start(daemon->local, &launch, client);
}

/* For Slurm's --deadline. */
static bool is_too_late(const struct spec *spec)
{
    int64_t deadline = json_get_int(spec->slurm, "deadline_ms");
    return deadline && clock_wall_ms() + spec->needs.time_ms > deadline;
}

static void fail_as_too_late(struct daemon *daemon, int64_t id)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_DEADLINE,
               "could no longer end by its --deadline; submit it again with a later one");
    daemon_tell(daemon, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome });
}

static void start_attempt(struct daemon *daemon, int64_t id)
{
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon->store, id, JOB_FOR_SHIM, &job) || !job.current)
        daemon->unsettled = true; /* the next commit reports what is wrong with the store */
    else if (is_too_late(&job.spec))
        fail_as_too_late(daemon, id);
    else if (owner_needs_check(&job))
        owners_check(owners_of(daemon), &job);
    else
        daemon_start_as(daemon, &job);
}

static void evict(struct daemon *daemon, const struct action *effect)
{
    struct reason reason;
    reason_set(&reason, REASON_PREEMPTED, "was preempted, to make room for %s",
               sched_job_label(effect->interruption.for_job).text);
    daemon->local->ops->fail(daemon->local, effect->id, &reason, daemon->process->config->grace_ms);
    crash_point("reclaim-ordered");
}

void daemon_carry_out(struct daemon *daemon, const struct action *effect)
{
    static const struct reason requeued = { .code = REASON_REQUEUED, .text = REQUEUED_TEXT };
    struct backend *backend = daemon->local;
    if (owners_put_off(owners_of(daemon), effect))
        return;
    if (effect->kind == ACTION_START)
        start_attempt(daemon, effect->id);
    else if (effect->kind == ACTION_STOP)
        backend->ops->stop(backend, effect->id, effect->force);
    else if (effect->kind == ACTION_REQUEUE)
        backend->ops->fail(backend, effect->id, &requeued, daemon->process->config->kill_after_ms);
    else if (effect->kind == ACTION_EVICT)
        evict(daemon, effect);
    else if (effect->kind == ACTION_PAUSE || effect->kind == ACTION_RESUME)
        backend->ops->pause(backend, effect->id, effect->kind == ACTION_PAUSE);
    else if (effect->kind == ACTION_LIMIT)
        backend->ops->limit(backend, effect->id, effect->time);
    else if (effect->kind == ACTION_SIGNAL)
        backend->ops->signal(backend, effect->id, effect->signal, effect->target);
    else if (effect->kind == ACTION_MOVE && sched_grant(daemon->sched, effect->id))
        backend->ops->move(backend, effect->id, sched_grant(daemon->sched, effect->id));
    if (effect->kind == ACTION_START)
        crash_point("start-spawned");
}
