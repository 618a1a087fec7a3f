/* A batch's conditions: each is met or broken in its turn, until that decides them all. */
#include <utlist.h>

#include "sched/queue/batch.h"
#include "sched/queue/private.h"

static void close_term(struct sched *sched, struct term *term)
{
    depend_forget(&term->wait, false);
    depend_forget(&term->successes, false);
    if (term->due_at)
        DL_DELETE(own(sched)->delayed, term);
    term->due_at = 0;
    free(TAKE(term->unstarted));
    term->wait.batch->n_open -= term->open;
    term->open = false;
}

static void close_all(struct sched *sched, struct batch *batch)
{
    for (size_t i = 0; i < batch->n_terms && batch->n_open; i++)
        close_term(sched, &batch->terms[i]);
}

/* With no cause, it is met. */
static void decide(struct sched *sched, struct term *term, struct cause broken_by)
{
    struct batch *batch = term->wait.batch;
    close_term(sched, term);
    if (batch->any_term == !broken_by.id)
        close_all(sched, batch);
    if (batch->n_open)
        return;
    batch->broken_by = broken_by;
    batch_recheck(sched, batch);
}

/* False if all have started. */
static bool await_next_start(struct sched *sched, struct term *term)
{
    for (; term->n_unstarted; term->n_unstarted--) {
        struct id_range *left = &term->unstarted[term->n_unstarted - 1];
        for (const struct job *job; (job = jobs_last_in(sched, *left));) {
            left->last = job->id - 1;
            struct id_range one = { job->id, job->id };
            if (job->attempt == (job->run && job->run->preparing ? 1 : 0))
                depend_await(sched, &term->wait,
                             &(struct selector){ .ranges = &one, .n_ranges = 1 }, ON_START);
            if (term->wait.n_unmet)
                return true;
        }
    }
    return false;
}

static void delay(struct sched *sched, struct term *term, int64_t until)
{
    struct term *first = own(sched)->delayed, *before = first ? first->prev : NULL;
    while (before && before->due_at > until)
        before = before == first ? NULL : before->prev;
    term->due_at = until;
    term->wait.batch->has_awaited = true;
    DL_APPEND_ELEM(own(sched)->delayed, before, term);
}

/* `started_at` is when the last of its jobs started, if all have. */
static void review(struct sched *sched, struct term *term, int64_t started_at)
{
    if (term->wait.failed && term->kind == CONDITION_SUCCESS)
        decide(sched, term, (struct cause){ .id = term->wait.failed });
    else if (term->wait.n_unmet || await_next_start(sched, term))
        return;
    else if (term->kind == CONDITION_FAILURE && !term->successes.failed)
        decide(sched, term, (struct cause){ term->first_id, .succeeded = true });
    else if (term->delay_ms && started_at + term->delay_ms > sched->now)
        delay(sched, term, started_at + term->delay_ms);
    else
        decide(sched, term, (struct cause){ 0 });
}

void conditions_review(struct sched *sched, struct term *term)
{
    review(sched, term, sched->now);
}

static void open_term(struct sched *sched, struct term *term, const struct condition *condition,
                      struct condition_past past)
{
    const struct selector *jobs = &condition->jobs;
    term->kind = condition->kind;
    term->first_id = jobs->ranges->first;
    term->delay_ms = condition->delay_ms;
    term->wait.failed = term->successes.failed = past.failed;
    if (term->kind == CONDITION_START) {
        term->unstarted = xmemdup(jobs->ranges, jobs->n_ranges * sizeof *jobs->ranges);
        term->n_unstarted = jobs->n_ranges;
    } else if (term->kind != CONDITION_SAME_TASK) { /* which each job awaits by itself */
        depend_await(sched, &term->wait, jobs,
                     term->kind == CONDITION_SUCCESS ? ON_SUCCESS : ON_ANY_END);
    }
    if (term->kind == CONDITION_FAILURE)
        depend_await(sched, &term->successes, jobs, ON_SUCCESS);
    review(sched, term, MIN(past.started_at, sched->now));
}

void conditions_await(struct sched *sched, struct batch *batch, const struct sched_job *given)
{
    const struct rules *rules = given->rules;
    conditions_forget(sched, batch);
    if (!rules->n_conditions)
        return;
    batch->any_term = rules->any_condition;
    batch->n_terms = batch->n_open = rules->n_conditions;
    batch->terms = xcalloc(batch->n_terms, sizeof *batch->terms);
    for (struct term *term = batch->terms; term != batch->terms + batch->n_terms; term++) {
        term->wait = term->successes = (struct wait){ batch, .term = term };
        term->open = true;
    }
    for (size_t i = 0; i < batch->n_terms && batch->n_open; i++)
        open_term(sched, &batch->terms[i], &rules->conditions[i], given->past[i]);
}

void conditions_forget(struct sched *sched, struct batch *batch)
{
    close_all(sched, batch);
    free(TAKE(batch->terms));
    batch->n_terms = 0;
    batch->broken_by = (struct cause){ 0 };
}

void conditions_expire(struct sched *sched)
{
    for (size_t i = 0; i < SLICE_JOBS && conditions_next_change(sched) <= sched->now; i++)
        decide(sched, own(sched)->delayed, (struct cause){ 0 });
}

int64_t conditions_next_change(const struct sched *sched)
{
    return sched->queue->delayed ? sched->queue->delayed->due_at : NEVER;
}
