#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/attached.h"
#include "daemon/inquiries.h"
#include "daemon/job_json.h"
#include "daemon/limits.h"
#include "daemon/memory_watch.h"
#include "daemon/offers.h"
#include "daemon/projects.h"
#include "daemon/remotes.h"
#include "daemon/requests.h"
#include "daemon/runners.h"
#include "daemon/sizing.h"
#include "daemon/waits.h"
#include "exec/inherit.h"

static int identify_client(const struct request *request, struct process_id *ret, struct error *err)
{
    struct backend *backend = request->daemon->backend;
    if (connection_attachment(request->connection))
        return error_set(err, EINVAL, "a connection can have only one attached job");
    if (request_find_process(request, ret, err) < 0)
        return error_result(err);
    /* It would wait for room that its own job may hold. */
    int64_t job = backend->ops->enclosing_job(backend, ret->pid);
    if (job)
        return error_set(err, EDEADLK, "inside job %" PRId64, job);
    return 0;
}

/* Turns `last` into an id, and refuses jobs that do not exist. */
static int resolve_awaited(const struct request *request, struct selector *ids, struct error *err)
{
    AUTO(ids_free) struct ids named = { 0 };
    if (request_resolve_ids(request, ids, &named, err) < 0)
        return error_result(err);
    if (ids->n_ranges &&
        ids->ranges[ids->n_ranges - 1].last >= store_next_id(request->daemon->store))
        return error_set(err, ENOENT, "there is no job %" PRId64 " to wait for",
                         ids->ranges[ids->n_ranges - 1].last);
    return 0;
}

int64_t find_failed_awaited(const struct daemon *daemon, const struct rules *rules)
{
    struct selector failed = rules->after;
    failed.states[JOB_FAILED] = failed.states[JOB_CANCELLED] = true;
    AUTO(ids_free) struct ids ids = { 0 };
    if (failed.n_ranges)
        store_select(daemon->store, &failed, 0, 1, &ids);
    return ids.count ? ids.items[0] : 0;
}

int request_complete_needs(const struct request *request, struct needs *needs, struct error *err)
{
    const struct daemon *daemon = request->daemon;
    if (config_check_gpu_names(daemon->config, needs->filter.where, needs_are_remote(needs), err) <
        0)
        return error_result(err);
    if (needs_are_remote(needs))
        return needs_complete(needs, &daemon->config->defaults, err);
    if (limits_check_time(daemon, needs->time_ms, err) < 0 ||
        needs_complete(needs, &daemon->config->defaults, err) < 0)
        return error_result(err);
    needs->time_ms = limits_cap_time(daemon, needs->time_ms);
    return 0;
}

/* Completes the spec, and describes its first job. */
static int prepare(const struct request *request, struct spec *spec, struct sched_job *ret,
                   struct error *err)
{
    struct daemon *daemon = request->daemon;
    int64_t offer = json_get_int(request->params, "offer");
    parts_raise_needs(&spec->parts, &spec->needs);
    if (request_complete_needs(request, &spec->needs, err) < 0 ||
        parts_settle_needs(&spec->parts, &spec->needs, err) < 0 ||
        remotes_check(daemon, spec, request_person(request), err) < 0 ||
        limits_check_queue(daemon, request->caller.uid, tasks_count(&spec->tasks), err) < 0 ||
        resolve_awaited(request, &spec->rules.after, err) < 0 ||
        resolve_awaited(request, &spec->rules.after_any, err) < 0 ||
        (offer && offers_check_holder(daemon, offer, request->connection, err) < 0))
        return error_result(err);
    if (json_get_bool(json_object_get(request->params, "gitlab"), "uncapped"))
        spec->needs.mem_limit = 0;
    if (spec->warn_signal && spec->warn_ms >= spec->needs.time_ms)
        return error_set(err, EINVAL,
                         "--warn needs a time limit that is longer than it; give one with -t");
    int64_t likeness = store_likeness(spec, request->caller.uid);
    *ret = (struct sched_job){
        .id = store_next_id(daemon->store),
        .user = request->caller.uid,
        .priority = spec->priority,
        .needs = &spec->needs,
        .submitted_at = clock_wall_ms(),
        .state = spec->hold ? JOB_HELD : JOB_PENDING,
        .attached = spec->attached,
        .rules = &spec->rules,
        .submission = store_next_id(daemon->store),
        .doomed_by = find_failed_awaited(daemon, &spec->rules),
        .offer = offer,
        .likeness = likeness,
        .expected_mem = store_expected_memory(daemon->store, likeness),
        .earnest = spec->gitlab != NULL,
    };
    return 0;
}

static int forecast(const struct request *request, struct spec *spec, json_t **ret,
                    struct error *err)
{
    struct sched_job job;
    struct reason reason;
    AUTO(grant_free) struct grant grant = { 0 };
    if (prepare(request, spec, &job, err) < 0)
        return error_result(err);
    if (needs_are_remote(&spec->needs)) {
        *ret = remotes_forecast(request->daemon, spec, request_person(request));
        return 0;
    }
    memory_watch_refresh(request->daemon->memory_watch);
    if (sched_forecast(request->daemon->sched, &job, job.submitted_at, &reason, &grant, err) < 0)
        return error_result(err);
    if (job.doomed_by)
        reason_set(&reason, REASON_DEPENDENCY_FAILED,
                   "would be cancelled: job %" PRId64 " did not succeed", job.doomed_by);
    bool starts = reason.code == REASON_STARTING;
    *ret = json_pack("{sI sb so so so}", "count", (json_int_t)tasks_count(&spec->tasks),
                     "starts_now", starts, "reason", starts ? json_null() : reason_to_json(&reason),
                     "needs", needs_to_json(&spec->needs), "granted",
                     starts ? grant_to_json(&grant) : json_null());
    return 0;
}

static int add_jobs(const struct request *request, struct spec *spec, struct id_range *ret,
                    struct error *err)
{
    struct daemon *daemon = request->daemon;
    struct identity identity = *connection_identity(request->connection);
    identity_note_login(&identity);
    struct submitter submitter = { .uid = request->caller.uid,
                                   /* The account's name may be a minute old. */
                                   .user = *identity.login
                                               ? identity.login
                                               : account_of(daemon, request->caller.uid)->name,
                                   .identity = &identity };
    struct sched_job job = { 0 };
    if ((spec->attached && identify_client(request, &submitter.client, err) < 0) ||
        prepare(request, spec, &job, err) < 0 ||
        daemon_add_jobs(daemon, spec, &submitter, job, err) < 0)
        return error_result(err);
    if (job.offer)
        offers_drop(daemon, job.offer);
    if (spec->attached && !job.doomed_by)
        attached_add(daemon, job.id, submitter.client);
    *ret = (struct id_range){ job.id, store_next_id(daemon->store) - 1 };
    return 0;
}

/* A client that comes back after its job has ended hears of that as if it had just happened. */
static int attach(const struct request *request, int64_t id, struct error *err)
{
    struct daemon *daemon = request->daemon;
    offers_drop_all(daemon, request->connection); /* the connection will go to a shim */
    inquiries_drop(daemon, request->connection);
    waits_drop(daemon->waits, request->connection);
    if (map_find_id(&daemon->attached, id) && !connection_attachment(request->connection))
        return attached_connect(daemon, id, request->connection, err);
    json_t *job = job_json(daemon, request->caller, id, VIEW_BRIEF);
    if (job)
        connection_send(request->connection, job_event_json(daemon, job));
    return 0;
}

static void list_warnings(const struct request *request, const struct spec *spec, struct strv *out)
{
    const struct daemon *daemon = request->daemon;
    const struct machine *machine = sched_machine(daemon->sched);
    if (spec->needs.cpu_limit_milli && !cgroup_has(enforcer_tree(&daemon->enforcer), CONTROL_CPU))
        strv_add(out, "--cpu-limit is not enforced here; `tessel doctor` says why");
    if (spec->needs.exclusive_cores &&
        machine_total(machine, RESOURCE_CPU) > 1000 * (int64_t)machine->n_cpus)
        strv_add(out, "machine.cpus is more than there are, so cores are exclusive only while real "
                      "ones are left");
    if (needs_are_remote(&spec->needs) && (spec->priority || spec->needs.preemption))
        strv_add_owned(out,
                       xasprintf("priority and preemption are up to %s, which is not told of yours",
                                 spec->needs.engine));
    if (spec->attached)
        return;
    inherit_list_shortfalls(&spec->context, request->caller.uid == geteuid(), out);
    /* Once for each spell of work, not for each job of a loop. */
    if (daemon->enforcer.logout_remedy && !sched_count(daemon->sched, JOB_RUNNING) &&
        !sched_count_waiting(daemon->sched, request->caller.uid))
        strv_add_owned(out, xasprintf(LOGOUT_NOTE, daemon->enforcer.logout_remedy));
}

/* Another user's key cannot find the job, and their limits are only what they really have. */
static void distrust(const struct request *request, struct spec *spec)
{
    AUTO_FREE char *key = TAKE(spec->key);
    bool is_owner = request->caller.uid == geteuid();
    spec->key =
        key && !is_owner ? xasprintf("\n%" PRId64 ":%s", request->caller.uid, key) : TAKE(key);
    if (!is_owner && !spec->attached)
        inherit_clamp(&spec->context, connection_pid(request->connection));
}

static int submit(const struct request *request, struct spec *spec, struct strv *warnings,
                  json_t **ret, struct error *err)
{
    distrust(request, spec);
    list_warnings(request, spec, warnings);
    struct id_range ids = store_find_key(request->daemon->store, spec->key);
    if (!ids.first && add_jobs(request, spec, &ids, err) < 0)
        return error_result(err);
    if (spec->attached && attach(request, ids.first, err) < 0)
        return error_result(err);
    if (!spec->automatic)
        sizing_advise(request, spec, warnings);
    projects_warn(request, json_get_string(json_object_get(request->params, "needs"), "project"),
                  ids.last, warnings);
    *ret = json_pack("{sI sI so}", "id", (json_int_t)ids.first, "last_id", (json_int_t)ids.last,
                     "warnings", json_from_strv(warnings));
    return 0;
}

/* *spec is the caller's to free. */
static int read_spec(const struct request *request, struct spec *spec, struct error *err)
{
    if (spec_from_json(request->params, spec, err) < 0 ||
        (spec->gitlab && runner_complete_spec(request, spec, err) < 0))
        return error_result(err);
    return projects_resolve(request, &spec->needs.project, err);
}

/* `engine` may be NULL. */
static int submit_to(const struct request *request, const char *engine, json_t **ret,
                     struct error *err)
{
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO_STRV struct strv warnings = { 0 };
    bool dry_run = false;
    if (read_spec(request, &spec, err) < 0 ||
        json_read_bool(request->params, "dry_run", &dry_run, err) < 0)
        return error_result(err);
    if (engine) {
        spec.needs.engine = xstrdup(engine);
        strv_add_owned(&warnings,
                       xasprintf("this machine could never run it, so it goes to %s", engine));
    }
    if (spec.automatic)
        sizing_choose(request, &spec, &warnings);
    return dry_run ? forecast(request, &spec, ret, err)
                   : submit(request, &spec, &warnings, ret, err);
}

/* For a job that `err` refuses. Only its size sends it on: no rule, and no mistyped name. */
static int overflow(const struct request *request, json_t **ret, struct error *err)
{
    AUTO(spec_free) struct spec spec = { 0 };
    struct sched_job job;
    struct error ignored;
    if (!json_array_size(request->daemon->remotes->engines) ||
        read_spec(request, &spec, &ignored) < 0 || spec.needs.engine || spec.gitlab ||
        prepare(request, &spec, &job, &ignored) < 0 ||
        !sched_is_too_big(request->daemon->sched, &job))
        return error_result(err);
    const char *engine =
        remotes_choose_overflow(request->daemon, &spec, request_person(request), err);
    return engine ? submit_to(request, engine, ret, err) : error_result(err);
}

int request_submit(const struct request *request, json_t **ret, struct error *err)
{
    int result = submit_to(request, NULL, ret, err);
    if (result == -ERANGE)
        result = overflow(request, ret, err);
    if (result == -ERANGE && daemon_config_is_stale(request->daemon))
        return error_set(err, ERANGE, "%s; " STALE_CONFIG_NOTE, err->text);
    return result;
}
