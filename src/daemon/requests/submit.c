#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/core/attached.h"
#include "daemon/core/awaited.h"
#include "daemon/core/events.h"
#include "daemon/core/limits.h"
#include "daemon/core/projects.h"
#include "daemon/core/settings.h"
#include "daemon/core/slices.h"
#include "daemon/requests/requests.h"
#include "daemon/services/bookings/bookings.h"
#include "daemon/services/engines/engines.h"
#include "daemon/services/gitlab/runners.h"
#include "daemon/services/memory_watch.h"
#include "daemon/services/offers.h"
#include "daemon/services/views/job_json.h"
#include "host/exec/inherit.h"
#include "model/code.h"
#include "model/placeholders.h"

/* A larger submission is staged: it is added in slices, and hidden until it is whole. */
enum { UNSTAGED_MAX_JOBS = 256 };

struct submission {
    struct daemon *daemon;
    struct spec spec;
    struct strv warnings;
    struct id_range ids;
    bool is_repeat; /* its key has found those jobs */
    struct submitter submitter;
    struct stored_spec stored;
    struct sched_job job; /* the next to add */
    struct task_cursor cursor;
    struct task task;
    struct awaited awaited;
    int64_t unadded; /* which count against its owner's limit already */
};

static void set_unadded(struct submission *it, int64_t count)
{
    account_of(it->daemon, it->submitter.uid)->unadded_jobs += count - it->unadded;
    it->unadded = count;
}

static void submission_free(void *state)
{
    struct submission *submission = state;
    if (submission->unadded)
        set_unadded(submission, 0);
    spec_free(&submission->spec);
    strv_free(&submission->warnings);
    awaited_free(&submission->awaited);
    free(submission);
}

static int identify_client(const struct request *request, struct process_id *ret, struct error *err)
{
    struct backend *backend = daemon_backend(request->daemon);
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

/* Completes the spec, and describes its first job but for what that awaits. */
static int prepare(const struct request *request, struct spec *spec, struct sched_job *ret,
                   struct error *err)
{
    struct daemon *daemon = request->daemon;
    int64_t offer = json_get_int(request->params, "offer");
    parts_raise_needs(&spec->parts, &spec->needs);
    if (request_complete_needs(request, &spec->needs, err) < 0 ||
        parts_settle_needs(&spec->parts, &spec->needs, err) < 0 ||
        bookings_admit(request, &spec->needs, err) < 0 ||
        engines_check(daemon, spec, request_person(request), err) < 0 ||
        limits_check_queue(daemon, request->caller.uid, tasks_count(&spec->tasks), err) < 0 ||
        request_resolve_rules(request, &spec->rules, err) < 0 ||
        (offer && offers_check_holder(daemon, offer, request->connection, err) < 0))
        return error_result(err);
    if (json_get_bool(json_object_get(request->params, "gitlab"), "uncapped"))
        spec->needs.mem_limit = 0;
    if (spec->warn_signal && !json_object_get(spec->slurm, "signal_to") &&
        spec->warn_ms >= spec->needs.time_ms)
        return error_set(err, EINVAL,
                         "--warn needs a time limit that is longer than it; give one with -t");
    int64_t likeness = store_likeness(spec, request->caller.uid);
    *ret = (struct sched_job){
        .id = store_next_id(daemon_store(daemon)),
        .user = request->caller.uid,
        .priority = spec->priority,
        .needs = &spec->needs,
        .submitted_at = clock_wall_ms(),
        .state = spec->hold ? JOB_HELD : JOB_PENDING,
        .attached = spec->attached,
        .rules = &spec->rules,
        .submission = store_next_id(daemon_store(daemon)),
        .name = spec->name,
        .begin_at = spec->rules.begin_at,
        .requeue = spec->rules.requeue,
        .offer = offer,
        .likeness = likeness,
        .expected_mem = store_expected_memory(daemon_store(daemon), likeness),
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
        *ret = engines_forecast(request->daemon, spec, request_person(request));
        return 0;
    }
    AUTO(awaited_free) struct awaited awaited = { 0 };
    struct task task;
    tasks_next(&spec->tasks, &(struct task_cursor){ 0 }, &task);
    awaited_describe(&awaited, daemon_store(request->daemon), task.number, &job);
    memory_watch_refresh(request->daemon);
    if (sched_forecast(daemon_sched(request->daemon), &job, job.submitted_at, &reason, &grant,
                       err) < 0)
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

static void store_job(void *argument)
{
    struct submission *it = argument;
    struct store *store = daemon_store(it->daemon);
    if (it->job.id == it->ids.first)
        it->stored = store_add_spec(store, &it->spec, &it->submitter);
    if (it->job.id == it->ids.first && it->job.staged)
        store_stage(store, it->ids);
    store_add_job(store, &it->stored, it->job.id, &it->task, it->job.state, it->job.submitted_at);
    if (strcmp(it->job.name, it->spec.name) != 0)
        store_rename_job(store, it->job.id, it->job.name);
}

static int add_job(struct submission *it, struct error *err)
{
    tasks_next(&it->spec.tasks, &it->cursor, &it->task);
    awaited_describe(&it->awaited, daemon_store(it->daemon), it->task.number, &it->job);
    AUTO_FREE char *name = spec_task_name(&it->spec, &it->task);
    it->job.name = name;
    if (daemon_submit(it->daemon, &it->job, store_job, it, err) < 0)
        return error_result(err);
    it->job.id++;
    it->job.offer = 0;
    return 0;
}

/* Adds them all, or only the first if they are staged. Only that can be refused, as they are alike.
 */
static int add_first_jobs(const struct request *request, struct submission *it, struct error *err)
{
    struct daemon *daemon = request->daemon;
    struct identity identity = *connection_identity(request->connection);
    identity_note_login(&identity);
    /* The account's name may be a minute old. */
    char *user = *identity.login ? identity.login : account_of(daemon, request->caller.uid)->name;
    it->submitter = (struct submitter){ request->caller.uid, user, .identity = &identity };
    int result = (it->spec.attached ? identify_client(request, &it->submitter.client, err) : 0)
                     ?: prepare(request, &it->spec, &it->job, err);
    int64_t count = tasks_count(&it->spec.tasks), offer = it->job.offer;
    it->ids = (struct id_range){ it->job.id, it->job.id + count - 1 };
    it->job.staged = count > UNSTAGED_MAX_JOBS && !offer;
    while (result == 0 && it->job.id <= (it->job.staged ? it->ids.first : it->ids.last))
        result = add_job(it, err);
    it->submitter.identity = NULL;
    it->submitter.user = NULL;
    if (result == 0 && offer)
        offers_drop(daemon, offer);
    if (result == 0 && it->spec.attached && !it->job.doomed_by)
        attached_add(daemon, it->ids.first, it->submitter.client);
    return result;
}

/* The jobs of a published submission that subscribers have yet to hear of. */
struct announcement {
    struct id_range ids;
    enum job_state state;
};

/* They have already heard of one that has changed since. */
static int announce_step(const struct request *request, void *state, struct strbuf *result,
                         struct error *err)
{
    (void)result, (void)err;
    struct announcement *it = state;
    int64_t id = it->ids.first++;
    AUTO(job_record_free) struct job_record job = { 0 };
    if (server_is_watched(daemon_server(request->daemon), id) &&
        store_load_job(daemon_store(request->daemon), id, JOB_BRIEF, &job) &&
        job.state == it->state && !job.attempt)
        daemon_announce(request->daemon, &(struct action){ ACTION_RECORD, id, .state = job.state,
                                                           .reason = &job.reason });
    return id < it->ids.last ? WORK_REMAINS : 0;
}

/* A reload between two slices may have made the job too large. */
static int add_staged_job(struct submission *it, struct error *err)
{
    static const struct sliced_work announcing = { announce_step, .free = free };
    if (add_job(it, err) < 0) {
        for (int64_t id = it->ids.first; id < it->job.id; id++)
            daemon_tell(it->daemon, (struct sched_event){ .kind = EVENT_CANCEL, .id = id });
        store_unstage(daemon_store(it->daemon), it->ids);
        return error_result(err);
    }
    set_unadded(it, it->ids.last + 1 - it->job.id);
    if (it->unadded)
        return WORK_REMAINS;
    daemon_publish(it->daemon, it->ids);
    struct announcement announcement = { it->ids, it->job.state };
    slices_add(it->daemon, &announcing, xmemdup(&announcement, sizeof announcement));
    return 0;
}

/* A client that comes back after its job has ended hears of that as if it had just happened. */
static int attach(const struct request *request, int64_t id, struct error *err)
{
    struct daemon *daemon = request->daemon;
    if (!connection_attachment(request->connection))
        daemon_forget_client(daemon, request->connection); /* it will go to a shim */
    if (attached_has(daemon, id) && !connection_attachment(request->connection))
        return attached_connect(daemon, id, request->connection, err);
    json_t *job = job_json(daemon, request->caller, id, VIEW_BRIEF);
    if (job)
        connection_send(request->connection, job_event_json(daemon, job));
    return 0;
}

static void list_warnings(const struct request *request, const struct spec *spec, struct strv *out)
{
    const struct daemon *daemon = request->daemon;
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    if (spec->needs.cpu_limit_milli &&
        !cgroup_has(enforcer_tree(daemon_enforcer(daemon)), CONTROL_CPU))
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
    if (daemon_enforcer(daemon)->logout_remedy && !sched_count(daemon_sched(daemon), JOB_RUNNING) &&
        !sched_count_waiting(daemon_sched(daemon), request->caller.uid))
        strv_add_owned(out, xasprintf(LOGOUT_NOTE, daemon_enforcer(daemon)->logout_remedy));
}

/* Its owner may not expect the limit, having named neither one nor a partition. */
static void warn_of_time(const struct request *request, const struct needs *needs, struct strv *out)
{
    const json_t *asked = json_object_get(request->params, "needs");
    if (!json_is_number(json_object_get(asked, "time_seconds")) && !needs->partition &&
        needs->time_ms && !needs_are_remote(needs) &&
        needs->time_ms ==
            sched_longest_limit(daemon_sched(request->daemon), request->caller.uid, needs))
        strv_add_owned(out, xasprintf("its time limit is %s, as no partition that it could use "
                                      "allows more",
                                      format_span_exact(needs->time_ms).text));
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

static int submission_step(const struct request *request, void *state, struct strbuf *result,
                           struct error *err)
{
    struct submission *it = state;
    struct store *store = daemon_store(it->daemon);
    if (it->is_repeat && store_find_staged(store, it->ids).first)
        return WORK_REMAINS;
    if (it->is_repeat && store_find_key(store, it->spec.key).first != it->ids.first)
        return error_set(err, ERANGE, "an earlier submission with this key was refused");
    /* The answer shares the commit that publishes them, so that they never run if it is an error.
     */
    int status = it->job.staged ? add_staged_job(it, err) : 0;
    if (status)
        return status;
    if (it->spec.attached && attach(request, it->ids.first, err) < 0)
        return error_result(err);
    if (!it->spec.automatic)
        sizing_advise(request, &it->spec, &it->warnings);
    warn_of_time(request, &it->spec.needs, &it->warnings);
    projects_warn(request, json_get_string(json_object_get(request->params, "needs"), "project"),
                  it->ids.last, &it->warnings);
    bookings_warn(request, it->ids.last, &it->warnings);
    result_add(result,
               json_pack("{sI sI so so*}", "id", (json_int_t)it->ids.first, "last_id",
                         (json_int_t)it->ids.last, "warnings", json_from_strv(&it->warnings),
                         "repeated", it->is_repeat ? json_true() : NULL));
    return 0;
}

/* Takes what *spec and *warnings hold. */
static int submit(const struct request *request, struct spec *spec, struct strv *warnings,
                  struct error *err)
{
    static const struct sliced_work work = { submission_step, .free = submission_free };
    distrust(request, spec);
    list_warnings(request, spec, warnings);
    struct submission *it = xmalloc(sizeof *it);
    *it = (struct submission){ request->daemon, *spec, *warnings,
                               .ids = store_find_key(daemon_store(request->daemon), spec->key) };
    *spec = (struct spec){ 0 };
    *warnings = (struct strv){ 0 };
    it->is_repeat = it->ids.first;
    if ((store_find_staged(daemon_store(it->daemon), it->ids).first &&
         request_check_unattached(request, "repeat that", err) < 0) ||
        (!it->is_repeat && add_first_jobs(request, it, err) < 0)) {
        submission_free(it);
        return error_result(err);
    }
    return request_in_slices(request, &work, it);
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
    return dry_run ? forecast(request, &spec, ret, err) : submit(request, &spec, &warnings, err);
}

/* For a job that `err` refuses. Only its size sends it on: no rule, and no mistyped name. */
static int overflow(const struct request *request, json_t **ret, struct error *err)
{
    AUTO(spec_free) struct spec spec = { 0 };
    struct sched_job job;
    struct error ignored;
    if (!json_array_size(engines_of(request->daemon)->list) ||
        read_spec(request, &spec, &ignored) < 0 || spec.needs.engine || spec.gitlab ||
        code_snapshot(&spec) || prepare(request, &spec, &job, &ignored) < 0 ||
        !sched_is_too_big(daemon_sched(request->daemon), &job))
        return error_result(err);
    const char *engine =
        engines_choose_overflow(request->daemon, &spec, request_person(request), err);
    return engine ? submit_to(request, engine, ret, err) : error_result(err);
}

static int request_submit(const struct request *request, json_t **ret, struct error *err)
{
    int result = submit_to(request, NULL, ret, err);
    if (result == -ERANGE)
        result = overflow(request, ret, err);
    if (result == -ERANGE && settings_are_stale(request->daemon))
        return error_set(err, ERANGE, "%s; " STALE_CONFIG_NOTE, err->text);
    return result;
}

const struct service submit_service = {
    .name = "submit",
    .operations = OPERATIONS({ "submit", request_submit, .checks_own_params = true }),
};
