/* Whether a job may go to an engine, and when one overflows. */
#include <unistd.h>

#include "backend/engine/engine.h"
#include "base/clock.h"
#include "daemon/services/engines/engines.h"
#include "model/code.h"

/* A long sweep is so shared between this machine and the engine, and does not all move at once. */
enum { OVERFLOW_WAITING_MAX = 100, LOOK_MIN_MS = 100, LOOK_MAX_MS = 10000 };

/* As for the first of its tasks. */
static int translate(const struct daemon *daemon, const json_t *engine, const struct spec *spec,
                     struct person owner, struct submission *ret, struct error *err)
{
    struct task_cursor cursor = { 0 };
    struct spec first = *spec;
    struct launch launch = { .id = store_next_id(daemon_store(daemon)),
                             .attempt = 1,
                             .spec = &first,
                             .task.number = -1,
                             .owner = owner.identity,
                             .kill_after_ms = daemon_config(daemon)->kill_after_ms };
    if (engine_check_member(engine, owner.name, owner.identity, err) < 0)
        return error_result(err);
    if (spec->terminal || spec->wants_port)
        return error_set(err, EINVAL, "%s works only on this machine, and not on %s",
                         spec->terminal ? "`tessel shell`" : "--port",
                         json_get_string(engine, "name"));
    first.command = (struct strv){ 0 };
    strv_add_all(&first.command, (const char *const *)spec->command.items);
    if (tasks_next(&spec->tasks, &cursor, &launch.task))
        spec_bind_task(&first, &launch.task);

    AUTO_FREE char *name = engines_make_name(engines_of(daemon), launch.id);
    AUTO_FREE char *folder = engine_folder(engine, name);
    int result = engine_translate(
        &(struct engine_job){ engine, &launch, name, engines_of(daemon)->prefix, folder }, ret,
        err);
    strv_free(&first.command);
    return result;
}

static int refuse_unknown(const struct engines *engines, const char *name, struct error *err)
{
    AUTO_STRBUF struct strbuf known = { 0 };
    JSON_FOREACH(engine, engines->list)
        strbuf_printf(&known, "%s%s",
                      known.length ? ", " : "there are: ", json_get_string(engine, "name"));
    return error_set(err, ERANGE, "there is no engine '%.100s'; %s", name,
                     known.length ? known.data : "declare it under `engines` in the configuration");
}

/* It has no use for what only this machine acts on. */
static void address(struct needs *needs, const json_t *engine)
{
    free(needs->engine);
    needs->engine = json_get_text(engine, "name");
    needs->auto_mem = false;
}

int engines_check(const struct daemon *daemon, struct spec *spec, struct person owner,
                  struct error *err)
{
    const json_t *engine = engines_engine(engines_of(daemon), spec->needs.engine);
    AUTO(submission_free) struct submission submission = { 0 };
    if (!needs_are_remote(&spec->needs))
        return 0;
    if (!engine)
        return refuse_unknown(engines_of(daemon), spec->needs.engine, err);
    address(&spec->needs, engine);
    return translate(daemon, engine, spec, owner, &submission, err);
}

static bool would_take(const struct daemon *daemon, const json_t *engine, const struct spec *spec,
                       struct person owner, struct error *why_not)
{
    AUTO(submission_free) struct submission submission = { 0 };
    return translate(daemon, engine, spec, owner, &submission, why_not) == 0;
}

const char *engines_choose_overflow(const struct daemon *daemon, const struct spec *spec,
                                    struct person owner, struct error *refusal)
{
    JSON_FOREACH(engine, engines_of(daemon)->list) {
        struct error why_not;
        if (json_member_is(engine, "overflow", "never"))
            continue;
        if (would_take(daemon, engine, spec, owner, &why_not))
            return json_get_string(engine, "name");
        error_format(refusal, refusal->code, "%s. Nor can it overflow: %s", refusal->text,
                     why_not.text);
    }
    return NULL;
}

json_t *engines_forecast(const struct daemon *daemon, const struct spec *spec, struct person owner)
{
    AUTO(submission_free) struct submission submission = { 0 };
    struct reason reason;
    struct error ignored;
    translate(daemon, engines_engine(engines_of(daemon), spec->needs.engine), spec, owner,
              &submission, &ignored);
    reason_set(&reason, REASON_ENGINE, "would be sent to %s", spec->needs.engine);
    return json_pack("{sI sb so so sn so sO*}", "count", (json_int_t)tasks_count(&spec->tasks),
                     "starts_now", false, "reason", reason_to_json(&reason), "needs",
                     needs_to_json(&spec->needs), "granted", "command",
                     json_from_strv(&submission.argv), "manifest", submission.manifest);
}

static void collect(void *ids, int64_t id, const struct needs *needs, int64_t since)
{
    (void)needs, (void)since;
    struct ids *list = ids;
    APPEND(list->items, list->count) = id;
}

struct person engines_owner(const struct job_record *job)
{
    static struct identity own;
    own.uid = geteuid();
    return (struct person){ job->submitter.user, job->submitter.identity ?: &own };
}

static bool move(struct daemon *daemon, const json_t *engine, int64_t id)
{
    AUTO(job_record_free) struct job_record job;
    struct error ignored;
    if (!store_load_job(daemon_store(daemon), id, JOB_FOR_LAUNCH, &job) || job.spec.needs.engine ||
        code_snapshot(&job.spec) ||
        !would_take(daemon, engine, &job.spec, engines_owner(&job), &ignored))
        return false;
    address(&job.spec.needs, engine);
    struct sched_job change = { .id = id,
                                .user = job.submitter.uid,
                                .priority = job.spec.priority,
                                .needs = &job.spec.needs,
                                .next = job.next };
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_EDIT, .job = &change }, &ignored) < 0)
        return false;
    store_edit_job(daemon_store(daemon), id, &job.spec.needs, change.priority, change.next);
    return true;
}

static int64_t count_waiting(const struct engines *engines, const json_t *engine)
{
    int64_t count = 0;
    for (const struct channel *channel = engines->channels; channel; channel = channel->next)
        MAP_FOREACH(struct remote, remote, &channel->attempts)
            count += channel->engine == engine && !remote->stored.over && !remote->started_at;
    return count;
}

/* Each pass takes one job of each group, so the groups share what room there is. */
static void overflow_to(struct engines *engines, const json_t *engine, int64_t cutoff)
{
    int64_t room = OVERFLOW_WAITING_MAX - count_waiting(engines, engine);
    for (int64_t before = INT64_MAX; room > 0 && room < before;) {
        AUTO(ids_free) struct ids ids = { 0 };
        before = room;
        sched_each_overdue(daemon_sched(engines->daemon), cutoff, collect, &ids);
        ids_sort(&ids);
        for (size_t i = 0; i < MIN(ids.count, (size_t)10 * OVERFLOW_WAITING_MAX) && room > 0; i++)
            room -= move(engines->daemon, engine, ids.items[i]);
    }
}

int64_t engines_overflow_waiting(struct engines *engines)
{
    if (!sched_count(daemon_sched(engines->daemon), JOB_PENDING))
        return NEVER;
    if (clock_steady_ms() < engines->overflow_at)
        return engines->overflow_at;
    engines->overflow_at = NEVER;
    JSON_FOREACH(engine, engines->list) {
        int64_t after = json_get_scaled(engine, "overflow_after", SECOND_MS);
        if (!json_member_is(engine, "overflow", "busy"))
            continue;
        overflow_to(engines, engine, clock_wall_ms() - after);
        engines->overflow_at =
            MIN(engines->overflow_at,
                clock_steady_ms() + MIN(MAX(after / 10, LOOK_MIN_MS), LOOK_MAX_MS));
    }
    return engines->overflow_at;
}
