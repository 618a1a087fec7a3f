#include "unit.h"

#include "sched/digest.h"
#include "timeline.h"

struct timeline *timeline_new(struct machine *(*make_machine)(uint64_t seed), uint64_t seed)
{
    struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->make_machine = make_machine;
    timeline->seed = seed;
    timeline->settings = SCHED_DEFAULTS;
    timeline->wake_at = NEVER;
    return timeline;
}

void timeline_free(struct timeline **timeline)
{
    sched_free((*timeline)->sched);
    for (size_t i = 0; i < (*timeline)->n_jobs; i++)
        grant_free(&(*timeline)->jobs[i].grant);
    for (size_t i = 0; i < (*timeline)->n_memos; i++) {
        free((*timeline)->memos[i].key);
        free((*timeline)->memos[i].text);
    }
    free(*timeline);
}

struct planned *timeline_plan(struct timeline *timeline, int64_t user, int64_t arrives_at,
                              int64_t length, struct needs needs)
{
    assert_true(timeline->n_jobs < TIMELINE_JOBS_MAX);
    struct planned *job = &timeline->jobs[timeline->n_jobs++];
    int64_t id = (int64_t)timeline->n_jobs;
    *job =
        (struct planned){ arrives_at, length, needs, .first_started_at = NEVER, .ends_at = NEVER };
    job->told = (struct sched_job){
        id, user, 0, &job->needs, arrives_at, .rules = &job->rules, .submission = id
    };
    return job;
}

static void store_memo(struct timeline *timeline, const struct memo *memo)
{
    size_t at = 0;
    while (at < timeline->n_memos && strcmp(timeline->memos[at].key, memo->key) != 0)
        at++;
    assert_true(at < TIMELINE_MEMOS_MAX && memo->value);
    if (at == timeline->n_memos)
        timeline->memos[timeline->n_memos++].key = xstrdup(memo->key);
    struct strbuf text = { 0 };
    json_write_compact(&text, memo->value);
    free(timeline->memos[at].text);
    timeline->memos[at].text = text.data;
    timeline->memos[at].at = memo->at;
}

static void set_grant(struct planned *job, const struct grant *grant)
{
    grant_free(&job->grant);
    job->grant = (struct grant){ 0 };
    if (grant)
        grant_copy(&job->grant, grant);
    job->told.grant = grant ? &job->grant : NULL;
}

/* An evicted job takes a minute to go, and then begins again from nothing. */
static void follow(struct timeline *timeline, struct planned *job, const struct action *action)
{
    switch (action->kind) {
    case ACTION_START:
        set_grant(job, action->grant);
        job->told.started_at = timeline->now;
        job->told.evicted_at = 0;
        job->first_started_at = MIN(job->first_started_at, timeline->now);
        job->ends_at = timeline->now + job->length;
        timeline->digest = digest_add(digest_add(timeline->digest, action->id), timeline->now);
        for (size_t i = 0; i < action->grant->n_cards; i++)
            timeline->digest = digest_add(timeline->digest, action->grant->cards[i].index);
        break;
    case ACTION_CLAIM:
    case ACTION_CLOSE_ATTEMPT:
        set_grant(job, action->grant);
        break;
    case ACTION_EVICT:
        timeline->evictions += !job->told.evicted;
        job->ends_at = job->told.evicted ? job->ends_at : timeline->now + MINUTE_MS;
        job->told.evicted = true;
        job->told.interruption = action->interruption;
        break;
    case ACTION_EXCUSE:
        job->told.excused++;
        job->told.evictions++;
        job->told.evicted_at = timeline->now;
        break;
    case ACTION_RECORD:
        job->told.state = action->state;
        job->told.attempt = action->attempt;
        timeline->n_ended += job_state_is_final(action->state);
        __attribute__((fallthrough));
    case ACTION_READY:
        job->told.ready_since = action->time;
        break;
    default:
        assert_int_equal(action->kind, ACTION_LIMIT);
    }
}

static void apply(struct timeline *timeline, struct sched_event event)
{
    struct actions actions;
    struct error err;
    assert_int_equal(sched_apply(timeline->sched, &event, timeline->now, &actions, &err), 0);
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_WAKE)
            timeline->wake_at = it->time;
        else if (it->kind == ACTION_REMEMBER)
            store_memo(timeline, &it->memo);
        else
            follow(timeline, &timeline->jobs[it->id - 1], it);
    }
}

void timeline_restart(struct timeline *timeline)
{
    sched_free(timeline->sched);
    timeline->sched = sched_new(timeline->make_machine(timeline->seed), &timeline->settings);
    for (size_t i = 0; i < timeline->n_memos; i++) {
        const char *text = timeline->memos[i].text;
        AUTO_JSON json_t *value = json_parse(text, strlen(text));
        struct memo memo = { timeline->memos[i].key, timeline->memos[i].at, value };
        apply(timeline, (struct sched_event){ EVENT_RECALL, .memo = &memo });
    }
    for (size_t i = 0; i < timeline->n_arrived; i++)
        if (!job_state_is_final(timeline->jobs[i].told.state))
            apply(timeline, (struct sched_event){ EVENT_RESTORE, .job = &timeline->jobs[i].told });
    apply(timeline, (struct sched_event){ .kind = EVENT_PASS });
}

int64_t timeline_next(const struct timeline *timeline)
{
    if (timeline->n_ended == timeline->n_jobs)
        return NEVER;
    int64_t next = timeline->wake_at;
    for (size_t i = 0; i < timeline->n_arrived; i++)
        next = MIN(next, timeline->jobs[i].ends_at);
    if (timeline->n_arrived < timeline->n_jobs)
        next = MIN(next, timeline->jobs[timeline->n_arrived].arrives_at);
    assert_true(next != NEVER);
    return next;
}

void timeline_step(struct timeline *timeline)
{
    if (!timeline->sched)
        timeline_restart(timeline);
    timeline->now = timeline_next(timeline);
    for (struct planned *job = timeline->jobs; job < timeline->jobs + timeline->n_arrived; job++) {
        if (job->ends_at != timeline->now)
            continue;
        struct outcome outcome = { .reason.code =
                                       job->told.evicted ? REASON_PREEMPTED : REASON_NONE };
        job->ends_at = NEVER;
        job->told.evicted = false;
        job->told.interruption = (struct interruption){ 0 };
        apply(timeline, (struct sched_event){ EVENT_ENDED, job->told.id, .outcome = &outcome });
    }
    while (timeline->n_arrived < timeline->n_jobs &&
           timeline->jobs[timeline->n_arrived].arrives_at == timeline->now)
        apply(timeline, (struct sched_event){ EVENT_SUBMIT,
                                              .job = &timeline->jobs[timeline->n_arrived++].told });
    apply(timeline, (struct sched_event){ .kind = EVENT_PASS });
}
