/* Asking tessel-engine, and taking in its answers. */
#include <event2/event.h>
#include <string.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/lines.h"
#include "base/log.h"
#include "daemon/children.h"
#include "daemon/remotes.h"

enum { ROUNDS_AT_ONCE = 8, SUBMISSIONS_IN_A_ROUND = 50, TIMEOUTS_IN_A_ROUND = 30 };

static int64_t span_of(const struct convoy *convoy, const char *key)
{
    return json_get_scaled(convoy->engine, key, SECOND_MS);
}

/* The other machine's clock may be off. */
static int64_t plausible(int64_t time, int64_t earliest)
{
    return MAX(time > 1 ? MIN(time, clock_wall_ms()) : clock_wall_ms(), earliest);
}

static void note_start(struct daemon *daemon, struct remote *remote, int64_t started_at)
{
    AUTO_JSON json_t *place = remote_to_json(remote);
    AUTO_FREE char *handle = json_dumps(place, JSON_COMPACT);
    remote->started_at = plausible(started_at, remote->stored.sent_at);
    store_open_attempt(daemon->store, remote->stored.job, remote->stored.attempt,
                       json_get_string(remote->convoy->engine, "kind"), handle,
                       &(struct grant){ 0 }, remote->started_at);
}

static void note_state(struct daemon *daemon, struct remote *remote, enum job_state state)
{
    if (state == remote->state || job_state_is_final(state) ||
        job_state_is_waiting(state) != !remote->started_at)
        return;
    remote->state = state;
    daemon_tell(daemon, (struct sched_event){ EVENT_NEWS, remote->stored.job, .state = state });
}

static void note_end(struct daemon *daemon, struct remote *remote, struct outcome *outcome)
{
    outcome->ended_at = plausible(outcome->ended_at, remote->started_at ?: remote->stored.sent_at);
    remotes_close(remote);
    daemon_tell(daemon,
                (struct sched_event){ EVENT_ENDED, remote->stored.job, .outcome = outcome });
}

static void take_news(struct daemon *daemon, struct remote *remote, const json_t *news)
{
    enum job_state state;
    struct error ignored;
    if (json_object_get(news, "unsure_since") || json_object_get(news, "id") ||
        json_get_bool(news, "fresh")) {
        remote->fresh = json_get_bool(news, "fresh");
        remote->unsure_since = remote->fresh ? 0 : json_get_int(news, "unsure_since");
    }
    if (remote->stored.over) {
        if (json_get_bool(news, "cleared"))
            remotes_drop(remote);
        return;
    }
    if (json_get_string(news, "id")) {
        free(remote->stored.engine_id);
        remote->stored.engine_id = json_get_text(news, "id");
        remotes_store(remote);
    }
    if (json_get_int(news, "started_at") && !remote->started_at) {
        note_start(daemon, remote, json_get_int(news, "started_at"));
        note_state(daemon, remote, JOB_RUNNING);
    }
    if (json_get_string(news, "state") &&
        job_state_parse(json_get_string(news, "state"), &state, &ignored) == 0) {
        free(remote->text);
        remote->text = json_get_text(news, "text");
        note_state(daemon, remote, state);
    }
    struct outcome outcome;
    outcome_from_json(json_object_get(news, "outcome"), &outcome);
    if (json_object_get(news, "outcome"))
        note_end(daemon, remote, &outcome);
}

static bool may_submit(const struct remote *remote)
{
    return remote->fresh && !remote->stored.stopping && !remote->stored.over;
}

static void on_answer(void *argument, const char *failure, const struct strbuf *output)
{
    struct convoy *convoy = argument;
    AUTO_JSON json_t *answer =
        failure ? NULL : json_loadb(strbuf_text(output), output->length, 0, NULL);
    AUTO_FREE char *old = convoy->trouble;
    size_t i;
    const json_t *news;
    convoy->busy = false;
    convoy->remotes->n_busy--;
    convoy->trouble = answer ? json_get_text(answer, "trouble")
                             : xasprintf("tessel-engine %s", failure ?: "gave no answer");
    if (convoy->trouble && !old)
        log_line("%s: %s", json_get_string(convoy->engine, "name"), convoy->trouble);
    json_array_foreach(json_object_get(answer, "news"), i, news) {
        const char *name = json_get_string(news, "name") ?: "";
        struct remote *remote = map_find(&convoy->attempts, name, strlen(name));
        if (remote)
            take_news(convoy->remotes->daemon, remote, news);
    }
    MAP_FOREACH(struct remote, remote, &convoy->attempts) {
        remote->fresh &= answer != NULL; /* or else the spool will tell */
        convoy->urgent |= may_submit(remote);
    }
    convoy->retry_at = convoy->trouble ? clock_steady_ms() + span_of(convoy, "poll_interval") : 0;
}

static json_t *launch_json(struct daemon *daemon, const struct remote *remote)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(daemon->store, remote->stored.job, JOB_FOR_LAUNCH, &job);
    return launch_to_json(&(struct launch){ .id = job.id,
                                            .attempt = remote->stored.attempt,
                                            .spec = &job.spec,
                                            .task = job_record_task(&job),
                                            .grant = &(struct grant){ 0 },
                                            .owner = job.submitter.identity,
                                            .shared_images = &(struct strv){ 0 },
                                            .kill_after_ms = daemon->config->kill_after_ms });
}

static json_t *attempt_json(const struct remote *remote)
{
    const struct sending *stored = &remote->stored;
    return json_pack("{ss ss* ss ss* so* so* so* so*}", "name", stored->name, "id",
                     stored->engine_id, "state", job_state_name(remote->state), "text",
                     remote->text, "stopping", stored->stopping ? json_true() : NULL, "over",
                     stored->over ? json_true() : NULL, "started",
                     remote->started_at ? json_true() : NULL, "unsure_since",
                     remote->unsure_since ? json_integer(remote->unsure_since) : NULL);
}

/* The owner, as the latest job that the engine has taken knows them: that one's environment finds
 * the engine. */
static json_t *begin_question(const struct convoy *convoy)
{
    const struct remote *model = map_first(&convoy->attempts);
    MAP_FOREACH(struct remote, remote, &convoy->attempts)
        model = remote->stored.engine_id || !model->stored.engine_id ? remote : model;
    AUTO(job_record_free) struct job_record job;
    store_load_job(convoy->remotes->daemon->store, model->stored.job, JOB_FOR_LAUNCH, &job);
    return json_pack("{sO ss so* so so s[]}", "engine", convoy->engine, "prefix",
                     convoy->remotes->prefix, "owner",
                     job.submitter.identity ? identity_to_json(job.submitter.identity) : NULL,
                     "user", json_from_text(job.submitter.user), "context",
                     context_to_json(&job.spec.context), "attempts");
}

static json_t *make_question(struct convoy *convoy, bool poll)
{
    json_t *question = begin_question(convoy);
    size_t submissions = 0, followed = 0;
    MAP_FOREACH(struct remote, remote, &convoy->attempts) {
        if (may_submit(remote) ? submissions++ >= SUBMISSIONS_IN_A_ROUND : !poll)
            continue;
        json_t *attempt = attempt_json(remote);
        if (may_submit(remote))
            json_object_set_new(attempt, "launch", launch_json(convoy->remotes->daemon, remote));
        followed += !may_submit(remote);
        json_array_append_new(json_object_get(question, "attempts"), attempt);
    }
    json_object_set_new(question, "poll", json_boolean(followed));
    return question;
}

static void refuse_all(struct convoy *convoy)
{
    MAP_FOREACH(struct remote, remote, &convoy->attempts) {
        struct outcome outcome = OUTCOME_UNKNOWN;
        reason_set(&outcome.reason, REASON_START_FAILED, "the engine %s is no longer configured",
                   json_get_string(convoy->engine, "name"));
        note_end(convoy->remotes->daemon, remote, &outcome);
        remotes_drop(remote);
    }
}

static void start_round(struct convoy *convoy)
{
    struct remotes *remotes = convoy->remotes;
    bool poll = clock_steady_ms() >= convoy->poll_at;
    AUTO_FREE char *program = NULL;
    struct error err;
    program_find("tessel-engine", &program, &err); /* or else it cannot be run, which is said */
    AUTO_JSON json_t *question = make_question(convoy, poll);
    AUTO_STRBUF struct strbuf input = { 0 };
    lines_encode(&input, question);
    convoy->urgent = false;
    convoy->busy = true;
    remotes->n_busy++;
    if (poll)
        convoy->poll_at = clock_steady_ms() + span_of(convoy, "poll_interval");
    struct child_order order = { (char *[]){ program ?: "tessel-engine", NULL },
                                 environ,
                                 ".",
                                 &input,
                                 TIMEOUTS_IN_A_ROUND * span_of(convoy, "timeout") + MINUTE_MS,
                                 WIRE_BACKLOG_MAX_BYTES,
                                 NULL,
                                 NULL };
    children_start(remotes->daemon->children, &order, on_answer, convoy);
}

static int64_t due_at(const struct convoy *convoy)
{
    if (convoy->busy || !map_count(&convoy->attempts))
        return NEVER;
    return MIN(convoy->poll_at, convoy->urgent ? convoy->retry_at : NEVER);
}

void remotes_consider(struct remotes *remotes)
{
    if (remotes->daemon->stopping)
        return;
    int64_t next = NEVER;
    while (remotes->n_busy < ROUNDS_AT_ONCE) {
        struct convoy *first = NULL;
        for (struct convoy *it = remotes->convoys; it; it = it->next)
            first = !first || due_at(it) < due_at(first) ? it : first;
        if (!first || (next = due_at(first)) > clock_steady_ms())
            break;
        next = NEVER;
        if (json_object_get(first->engine, "kind"))
            start_round(first);
        else
            refuse_all(first);
    }
    next = MIN(next, remotes_overflow_waiting(remotes));
    struct timeval delay = clock_timeval(next == NEVER ? 0 : clock_timeout_until(next));
    if (next == NEVER)
        event_del(remotes->timer);
    else
        event_add(remotes->timer, &delay);
}
