#include "daemon/services/views/job_json.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/text/escape.h"
#include "base/text/utf8.h"
#include "daemon/core/events.h"
#include "daemon/core/logs.h"
#include "daemon/core/owners.h"
#include "daemon/core/stall.h"
#include "daemon/services/gpus/gpus.h"
#include "daemon/services/views/usage.h"
#include "host/exec/port.h"
#include "host/exec/record.h"
#include "model/code.h"

/* After forget_private_parts(). */
static bool is_private(const struct job_record *job)
{
    return !job->spec.command.count;
}

static json_t *log_json(const struct daemon *daemon, const struct job_record *job,
                        const struct attempt_record *attempt)
{
    AUTO_FREE char *path =
        attempt && !is_private(job) ? logs_path(daemon, job, attempt->number, true) : NULL;
    return json_from_text(path);
}

static json_t *error_log_json(const struct job_record *job, const struct attempt_record *attempt)
{
    struct task task = job_record_task(job);
    AUTO_FREE char *path = attempt && job->spec.error_output && !is_private(job)
                               ? spec_file_path(&job->spec, job->spec.error_output, job->id, &task)
                               : NULL;
    return json_from_text(path);
}

static json_t *attempts_json(const struct daemon *daemon, const struct job_record *job)
{
    json_t *attempts = json_array();
    for (size_t i = 0; i < job->n_attempts; i++) {
        const struct attempt_record *attempt = &job->attempts[i];
        const struct outcome *outcome = &attempt->outcome;
        json_array_append_new(
            attempts,
            json_pack(
                "{si sb so so so so so so so so}", "attempt", attempt->number, "script_changed",
                outcome->script_changed, "exit_code", json_from_figure(outcome->exit_code),
                "signal", json_from_figure(outcome->signal), "reason",
                reason_to_json(&outcome->reason), "log", log_json(daemon, job, attempt),
                "error_log", error_log_json(job, attempt), "started_at",
                json_from_time(attempt->started_at), "ended_at", json_from_time(outcome->ended_at),
                "paused_seconds", json_from_scaled(attempt->interruption.paused_ms, SECOND_MS)));
    }
    return attempts;
}

static json_t *scaled_figure(int64_t value, int64_t scale)
{
    return value < 0 ? json_null() : json_from_scaled(value, scale);
}

static json_t *used_json(const struct daemon *daemon, const struct job_record *job)
{
    struct used used = usage_of(daemon, job);
    return json_pack("{so so so so so}", "cpu_seconds", scaled_figure(used.cpu_ms, SECOND_MS),
                     "mem_peak", json_from_figure(used.mem_peak), "mem_mean",
                     json_from_figure(used.mem_mean), "gpu_util",
                     scaled_figure(used.gpu_permille, 1000), "gpu_mem_peak",
                     json_from_figure(used.gpu_mem_peak));
}

static int64_t run_ms(const struct job_record *job)
{
    return attempt_run_ms(job->current->started_at, job->current->interruption,
                          job->ended_at ?: clock_wall_ms());
}

/* A booking may have cut that of a running job. */
static json_t *limit_json(const struct daemon *daemon, const struct job_record *job)
{
    return scaled_figure(sched_time_limit(daemon_sched(daemon), job->id) ?: job->spec.needs.time_ms ?: -1, SECOND_MS);
}

/* Consumes `object`. */
static json_t *keep_only(json_t *object, const char *const *keys, size_t count)
{
    json_t *kept = json_object();
    for (size_t i = 0; i < count; i++)
        if (json_object_get(object, keys[i]))
            json_object_set(kept, keys[i], json_object_get(object, keys[i]));
    json_decref(object);
    return kept;
}

/* What is public is listed, so that a new member is private until somebody decides otherwise. */
json_t *job_extras_json(json_t *extras, bool for_others)
{
    static const char *const public[] = { RULES_KEYS,       "warn_signal",  "warn_seconds",
                                          "preempt_signal", "signal_first", "append",
                                          "slurm",          "terminal" };
    static const char *const public_of_slurm[] = {
        "command", "ntasks",    "cpus_per_task", "array",       "dependency",      "partition",
        "account", "qos",       "gres",          "features",    "licenses",        "nice",
        "requeue", "exclusive", "mem_per_cpu",   "mem_per_gpu", "time_min_seconds"
    };
    if (!for_others)
        return extras;
    extras = keep_only(extras, public, COUNT_OF(public));
    json_t *slurm = json_incref(json_object_get(extras, "slurm"));
    if (slurm)
        json_object_set_new(extras, "slurm",
                            keep_only(slurm, public_of_slurm, COUNT_OF(public_of_slurm)));
    return extras;
}

json_t *job_script_json(const struct daemon *daemon, struct caller viewer, int64_t id)
{
    AUTO(job_record_free) struct job_record job;
    bool shown = store_load_job(daemon_store(daemon), id, JOB_FULL, &job) &&
                 caller_controls(viewer, job.submitter.uid);
    AUTO_FREE char *script = shown ? store_load_script(daemon_store(daemon), &job) : NULL;
    return json_from_text(script);
}

/* It is the shim that picks the port. */
static json_t *server_json(const struct job_record *job)
{
    if (!job->spec.wants_port || !job->current || job->ended_at || is_private(job))
        return json_null();
    AUTO_FREE char *path = record_path(job->id, job->attempt, "");
    AUTO_RECORD struct record record;
    bool has_port = record_read(path, &record) == 0 && record.port;
    return has_port ? port_describe(record.port, job->submitter.user, NULL) : json_null();
}

static json_t *full_json(const struct daemon *daemon, const struct job_record *job, json_t *brief)
{
    const struct spec *spec = &job->spec;
    const struct attempt_record *current = job->current;
    json_t *json =
        json_pack("{sI so so so so}", "id", (json_int_t)job->id, "name", json_from_text(spec->name),
                  "user", json_from_text(job->submitter.user), "project",
                  json_from_text(spec->needs.project ?: DEFAULT_PROJECT), "command",
                  is_private(job) ? json_null() : json_from_strv(&spec->command));
    json_object_update_new(json, brief);
    json_object_set_new(json, "over_quota",
                        json_boolean(sched_is_over_quota(daemon_sched(daemon), job->id)));
    json_object_set_new(json, "preemptible",
                        json_boolean(!needs_forbid_preemption(&spec->needs, spec->attached)));
    json_object_set_new(json, "uuid", json_string(job->uuid));
    json_object_set_new(json, "files_may_be_incomplete",
                        json_boolean(current && current->unflushed));
    json_object_set_new(json, "priority", json_integer(spec->priority));
    json_object_set_new(json, "tags", json_from_strv(&spec->tags));
    json_object_set_new(json, "task", json_from_figure(job->task));
    json_object_set_new(json, "item", json_from_text(job->item));
    json_object_set_new(json, "array_id", json_from_figure(job->array ?: -1));
    json_object_update_new(json, job_extras_json(spec_extras_to_json(spec), is_private(job)));
    json_object_set_new(json, "has_script", json_boolean(job->has_script));
    json_object_set_new(json, "uid", json_integer(job->submitter.uid));
    json_object_set_new(json, "cancelled_by", json_from_figure(job->cancelled_by));
    json_object_set_new(json, "output", json_from_text(spec->output));
    json_object_set_new(json, "attached", json_boolean(spec->attached));
    json_object_set_new(json, "terminal", json_boolean(spec->terminal));
    json_object_set_new(json, "server", server_json(job));
    json_object_set_new(json, "cwd", json_from_text(spec->cwd));
    json_object_set_new(json, "log", log_json(daemon, job, current));
    json_object_set_new(json, "error_log", error_log_json(job, current));
    json_object_set_new(json, "needs", needs_to_json(&spec->needs));
    json_object_set_new(json, "limit_seconds", limit_json(daemon, job));
    json_object_set_new(json, "granted", current ? grant_to_json(&current->grant) : json_null());
    struct backend *backend = daemon_backend_for(daemon, &spec->needs);
    if (backend->ops->describe && !is_private(job))
        json_object_set_new(json, "remote", backend->ops->describe(backend, job->id) ?: attempt_remote_json(current) ?: json_null());
    json_object_set_new(json, "used", used_json(daemon, job));
    json_object_set_new(json, "script_changed",
                        json_boolean(code_scripts(spec) && usage_of(daemon, job).script_changed));
    json_object_set_new(json, "outsiders",
                        current && current->grant.n_cards
                            ? store_load_outsiders(daemon_store(daemon), job->id, current->number)
                            : json_array());
    json_object_set_new(json, "advice", job_record_advice(job));
    json_object_set_new(json, "submitted_at", json_from_time(job->submitted_at));
    json_object_set_new(json, "started_at", json_from_time(current ? current->started_at : 0));
    json_object_set_new(json, "ended_at", json_from_time(job->ended_at));
    json_object_set_new(json, "attempts", attempts_json(daemon, job));
    return json;
}

static json_t *row_json(const struct daemon *daemon, const struct job_record *job, bool with_user)
{
    enum { COMMAND_MAX_BYTES = 4000 };
    const struct attempt_record *current = job->current;
    int64_t number = current ? MAX(current->outcome.exit_code, current->outcome.signal) : -1;
    int64_t ms = current ? run_ms(job) : (job->ended_at ?: clock_wall_ms()) - job->submitted_at;
    bool has_projects = sched_machine(daemon_sched(daemon))->quotas.declared;
    AUTO_STRBUF struct strbuf needs = { 0 };
    strbuf_puts(&needs, job->spec.terminal ? "shell, " : "");
    needs_describe(&job->spec.needs, &needs);
    json_t *cards = json_array();
    for (size_t i = 0; current && i < current->grant.n_cards; i++)
        json_array_append_new(cards, json_integer(current->grant.cards[i].index));
    AUTO_FREE char *command = escape_command(&job->spec.command);
    size_t shown = utf8_cut(command, strnlen(command, COMMAND_MAX_BYTES));
    return json_pack(
        "[I s s? o o o o o o o o b i o o]", (json_int_t)job->id, job_state_name(job->state),
        reason_code_name(job->reason.code), json_from_figure(number),
        json_from_figure(job->ended_at && !current ? -1 : MAX(ms, 0)),
        json_from_text(job->spec.name), json_from_text(needs.data), cards,
        json_from_bytes(command, shown), json_from_text(with_user ? job->submitter.user : NULL),
        json_from_text(job->spec.needs.project
                           ?: has_projects ? DEFAULT_PROJECT
                                           : NULL),
        sched_is_over_quota(daemon_sched(daemon), job->id), job->attempt,
        json_from_figure(job->array ?: -1), json_from_figure(job->task));
}

/* For its present attempt; after a preemption, also for those before it. */
static int64_t waited_ms(const struct job_record *job)
{
    int64_t until = job->current ? job->current->started_at : job->ended_at ?: clock_wall_ms();
    if (job->n_attempts <= (job->current != NULL))
        return MAX(0, until - MAX(job->submitted_at, job->spec.rules.begin_at));
    return job->ready_since && (job->current || !job->ended_at) ? MAX(0, until - job->ready_since)
                                                                : -1;
}

static json_t *tile_json(const struct daemon *daemon, const struct job_record *job)
{
    const struct needs *needs = &job->spec.needs;
    const struct attempt_record *current = job->current;
    AUTO_STRBUF struct strbuf words = { 0 };
    needs_describe(needs, &words);
    json_t *granted = current ? grant_to_json(&current->grant) : json_null();
    if (current && !current->grant.exclusive) /* the same long list in every job */
        json_object_del(granted, "cpus");
    return json_pack(
        "{sI sI si si so so so ss so sb so so so so so so so so so so}", "id", (json_int_t)job->id,
        "uid", (json_int_t)job->submitter.uid, "preemptions", job_record_evictions(job), "attempt",
        job->attempt, "name", json_from_text(job->spec.name), "user",
        json_from_text(job->submitter.user), "project",
        json_from_text(needs->project ?: DEFAULT_PROJECT), "state", job_state_name(job->state),
        "reason", reason_to_json(&job->reason), "over_quota",
        sched_is_over_quota(daemon_sched(daemon), job->id), "needs", needs_to_json(needs),
        "needs_text", json_from_text(words.data), "granted", granted, "using",
        usage_now_json(daemon, job), "submitted_at", json_from_time(job->submitted_at),
        "started_at", json_from_time(current ? current->started_at : 0), "ended_at",
        json_from_time(job->ended_at), "waited_seconds", scaled_figure(waited_ms(job), SECOND_MS),
        "limit_seconds", limit_json(daemon, job), "run_seconds",
        scaled_figure(current ? run_ms(job) : -1, SECOND_MS));
}

static void forget_private_parts(struct job_record *job)
{
    job->reason = *job_discreet_reason(&job->reason);
    for (size_t i = 0; i < job->n_attempts; i++)
        job->attempts[i].outcome.reason = *job_discreet_reason(&job->attempts[i].outcome.reason);
    strv_free(&job->spec.command);
    free(TAKE(job->item));
    free(TAKE(job->spec.cwd));
    free(TAKE(job->spec.output));
}

json_t *job_json(const struct daemon *daemon, struct caller viewer, int64_t id, enum job_view view)
{
    bool brief = view == VIEW_BRIEF;
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon_store(daemon), id, brief ? JOB_BRIEF : JOB_FULL, &job))
        return NULL;
    bool held_for_cause = job.state == JOB_HELD && job.reason.code == REASON_HELD;
    if (!brief && !job_state_is_final(job.state) && !held_for_cause)
        sched_explain(daemon_sched(daemon), id, clock_wall_ms(), &job.reason);
    if (job.reason.code == REASON_OWNER_UNKNOWN &&
        owners_trouble(owners_of(daemon), job.submitter.uid))
        reason_set(&job.reason, REASON_OWNER_UNKNOWN, "waits because %s",
                   owners_trouble(owners_of(daemon), job.submitter.uid));
    if (job.reason.code == REASON_STARTING && daemon_outage(daemon))
        reason_set(&job.reason, REASON_CANNOT_START, "waits because the daemon %s",
                   daemon_outage(daemon)->text);
    struct backend *backend = daemon_backend_for(daemon, &job.spec.needs);
    if (backend->ops->explain && !job_state_is_final(job.state) &&
        caller_controls(viewer, job.submitter.uid))
        backend->ops->explain(backend, id, &job.reason);
    if (!brief && job.state == JOB_RUNNING && !job.reason.code)
        gpu_jobs_explain(gpus_of(daemon), id, &job.reason);
    for (size_t i = 0; i < job.spec.parts.count; i++) /* no command shows an environment */
        strv_free(&job.spec.parts.items[i].env);
    if (job.reason.code == REASON_STARTING && daemon_stall(daemon))
        reason_set(&job.reason, REASON_CANNOT_START, "waits because " STALL_NOTE,
                   daemon_stall(daemon));
    if (!caller_controls(viewer, job.submitter.uid))
        forget_private_parts(&job);
    if (view == VIEW_TILE)
        return tile_json(daemon, &job);
    if (view == VIEW_ROW)
        return row_json(daemon, &job,
                        paths_are_system(daemon_paths(daemon)) || viewer.uid != geteuid() ||
                            job.submitter.uid != viewer.uid);
    json_t *json = job_brief_json(id, job.state, job.attempt, &job.reason,
                                  job.current ? &job.current->outcome : NULL);
    json = brief ? json : full_json(daemon, &job, json);
    if (view == VIEW_SERIES)
        json_object_set_new(json, "series", usage_series_json(daemon, &job));
    return json;
}

json_t *jobs_json(const struct daemon *daemon, struct caller viewer, const struct ids *ids,
                  enum job_view view)
{
    json_t *jobs = json_array();
    for (size_t i = 0; i < ids->count; i++)
        json_array_append_new(jobs, job_json(daemon, viewer, ids->items[i], view));
    return jobs;
}
