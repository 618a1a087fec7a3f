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

enum {
    ROUNDS_AT_ONCE = 8,
    ROUNDS_OF_AN_OWNER = 3,
    SUBMISSIONS_IN_A_ROUND = 50,
    TIMEOUTS_IN_A_ROUND = 30
};

/* For how long a silent engine is asked about attempts that are only to be cleared away. */
#define CLEARING_MS DAY_MS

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
    if (remote->unsent)
        remotes_drop(remote);
}

static void end_for(struct remote *remote, enum reason_code code, const char *text)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, code, "%s", text);
    note_end(remote->convoy->remotes->daemon, remote, &outcome);
}

static void take_news(struct daemon *daemon, struct remote *remote, const json_t *news)
{
    enum job_state state;
    struct error ignored;
    if (json_object_get(news, "route"))
        remotes_move(remote, remote->convoy->engine, json_object_get(news, "route"));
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

/* `answer` may be NULL. */
static void note_health(struct convoy *convoy, const json_t *answer, const char *failure)
{
    AUTO_FREE char *old = convoy->trouble;
    convoy->trouble = answer ? json_get_text(answer, "trouble")
                             : xasprintf("tessel-engine %s", failure ?: "gave no answer");
    if (convoy->trouble && !old)
        log_line("%s: %s", json_get_string(convoy->engine, "name"), convoy->trouble);
    if (!convoy->polling)
        return;
    int64_t since = convoy->deaf_since ?: clock_steady_ms();
    convoy->deaf_since = json_get_bool(answer, "polled") ? 0 : since;
    free(convoy->failed_cancel);
    convoy->failed_cancel = json_get_text(answer, "failed_cancel");
    convoy->failed_cancels = convoy->failed_cancel ? convoy->failed_cancels + 1 : 0;
    convoy->has_stops |= convoy->deaf_since || convoy->failed_cancels;
}

static void on_answer(void *argument, const char *failure, const struct strbuf *output)
{
    struct convoy *convoy = argument;
    AUTO_JSON json_t *answer =
        failure ? NULL : json_loadb(strbuf_text(output), output->length, 0, NULL);
    size_t i;
    const json_t *news;
    convoy->busy = false;
    convoy->remotes->n_busy--;
    note_health(convoy, answer, failure);
    json_array_foreach(json_object_get(answer, "news"), i, news) {
        const char *name = json_get_string(news, "name") ?: "";
        struct remote *remote = map_find(&convoy->attempts, name, strlen(name));
        if (remote)
            take_news(convoy->remotes->daemon, remote, news);
    }
    MAP_FOREACH(struct remote, remote, &convoy->attempts) {
        remote->fresh &= answer || remote->unsent; /* or else the spool will tell */
        convoy->urgent |= may_submit(remote);
    }
    convoy->retry_at = convoy->trouble ? clock_steady_ms() + span_of(convoy, "poll_interval") : 0;
}

static json_t *launch_json(struct daemon *daemon, const struct remote *remote)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(daemon->store, remote->stored.job, JOB_FOR_LAUNCH, &job);
    return launch_to_json(&(struct launch){ .id = job.id,
                                            .uuid = job.uuid,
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

static json_t *begin_question(const struct convoy *convoy, const struct job_record *job)
{
    return json_pack("{sO so sO* ss so* so s[]}", "engine", convoy->engine, "login_groups",
                     json_from_strv(&convoy->remotes->daemon->config->login_groups), "route",
                     convoy->route, "prefix", convoy->remotes->prefix, "owner",
                     job->submitter.identity ? identity_to_json(job->submitter.identity) : NULL,
                     "user", json_from_text(job->submitter.user), "attempts");
}

static json_t *ask_for_routes(struct convoy *convoy)
{
    json_t *question = NULL;
    size_t count = 0;
    MAP_FOREACH(struct remote, remote, &convoy->attempts) {
        AUTO(job_record_free) struct job_record job = { 0 };
        if (count++ == SUBMISSIONS_IN_A_ROUND)
            break;
        store_load_job(convoy->remotes->daemon->store, remote->stored.job, JOB_FOR_LAUNCH, &job);
        question = question ?: begin_question(convoy, &job);
        json_array_append_new(json_object_get(question, "attempts"),
                              json_pack("{ss so}", "name", remote->stored.name, "context",
                                        context_to_json(&job.spec.context)));
    }
    return question;
}

/* The owner, as the latest job that the engine has taken knows them. All have the same route, but
 * that one's credentials are the likeliest to work. */
static json_t *begin_with_model(const struct convoy *convoy)
{
    const struct remote *model = map_first(&convoy->attempts);
    MAP_FOREACH(struct remote, remote, &convoy->attempts)
        model = remote->stored.engine_id || !model->stored.engine_id ? remote : model;
    AUTO(job_record_free) struct job_record job;
    store_load_job(convoy->remotes->daemon->store, model->stored.job, JOB_FOR_LAUNCH, &job);
    json_t *question = begin_question(convoy, &job);
    json_object_set_new(question, "context", context_to_json(&job.spec.context));
    return question;
}

static json_t *make_question(struct convoy *convoy, bool poll)
{
    json_t *question = begin_with_model(convoy);
    size_t submissions = 0, followed = 0;
    MAP_FOREACH(struct remote, remote, &convoy->attempts) {
        if (may_submit(remote) ? submissions++ >= SUBMISSIONS_IN_A_ROUND : !poll)
            continue;
        json_t *attempt = attempt_json(remote);
        if (may_submit(remote))
            json_object_set_new(attempt, "launch", launch_json(convoy->remotes->daemon, remote));
        remote->unsent = false;
        followed += !may_submit(remote);
        json_array_append_new(json_object_get(question, "attempts"), attempt);
    }
    json_object_set_new(question, "poll", json_boolean(followed));
    return question;
}

static void refuse_all(struct convoy *convoy)
{
    AUTO_FREE char *text =
        xasprintf("the engine %s is no longer configured", json_get_string(convoy->engine, "name"));
    MAP_FOREACH(struct remote, remote, &convoy->attempts)
        end_for(remote, REASON_START_FAILED, text);
}

/* Ends the cancelled attempts that need no round, or can get nothing from one. One failed cancel
 * may only have crossed the job's end. An attempt that is forced is still cancelled there, should
 * that become possible. */
static void end_stopped(struct convoy *convoy)
{
    AUTO_FREE char *text =
        xasprintf("cancelled by force; %s could not be told, so it may still run there",
                  json_get_string(convoy->engine, "name"));
    bool hopeless = convoy->deaf_since && clock_steady_ms() - convoy->deaf_since > CLEARING_MS;
    convoy->has_stops = false;
    MAP_FOREACH(struct remote, remote, &convoy->attempts) {
        if (remote->stored.over && hopeless)
            remotes_drop(remote);
        else if (remote->stored.stopping && remote->unsent)
            end_for(remote, REASON_CANCELLED, "cancelled before it started");
        else if (remote->forced && !remote->stored.over &&
                 (convoy->deaf_since || convoy->failed_cancels > 1))
            end_for(remote, REASON_CANCELLED, text);
    }
}

static void start_round(struct convoy *convoy)
{
    struct remotes *remotes = convoy->remotes;
    bool poll = clock_steady_ms() >= convoy->poll_at;
    AUTO_FREE char *program = NULL;
    struct error err;
    program_find("tessel-engine", &program, &err); /* or else it cannot be run, which is said */
    AUTO_JSON json_t *question =
        convoy->route ? make_question(convoy, poll) : ask_for_routes(convoy);
    AUTO_STRBUF struct strbuf input = { 0 };
    convoy->polling = json_get_bool(question, "poll");
    lines_encode(&input, question);
    convoy->urgent = false;
    convoy->busy = true;
    remotes->n_busy++;
    if (poll)
        convoy->poll_at = clock_steady_ms() + span_of(convoy, "poll_interval");
    struct child_order order = { .argv = (char *[]){ program ?: "tessel-engine", NULL },
                                 .env = environ,
                                 .cwd = ".",
                                 .input = &input,
                                 .timeout_ms =
                                     TIMEOUTS_IN_A_ROUND * span_of(convoy, "timeout") + MINUTE_MS,
                                 .output_limit = WIRE_BACKLOG_MAX_BYTES };
    children_start(remotes->daemon->children, &order, on_answer, convoy);
}

static int64_t due_at(const struct convoy *convoy)
{
    if (convoy->busy || !map_count(&convoy->attempts))
        return NEVER;
    return MIN(convoy->poll_at, convoy->urgent ? convoy->retry_at : NEVER);
}

/* An owner can make any number of routes, and must not take every turn with them. */
static bool has_turn(const struct convoy *convoy)
{
    int busy = 0;
    for (const struct convoy *it = convoy->remotes->convoys; it; it = it->next)
        busy += it->busy && it->uid == convoy->uid;
    return busy < ROUNDS_OF_AN_OWNER;
}

/* NULL if none is ever due. */
static struct convoy *find_first_due(const struct remotes *remotes)
{
    struct convoy *first = NULL;
    for (struct convoy *it = remotes->convoys; it; it = it->next)
        if (due_at(it) < (first ? due_at(first) : NEVER) && has_turn(it))
            first = it;
    return first;
}

void remotes_consider(struct remotes *remotes)
{
    if (remotes->daemon->stopping)
        return;
    for (struct convoy *it = remotes->convoys; it; it = it->next)
        if (it->has_stops)
            end_stopped(it);
    remotes_prune(remotes);
    int64_t next = NEVER;
    while (remotes->n_busy < ROUNDS_AT_ONCE) {
        struct convoy *first = find_first_due(remotes);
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
