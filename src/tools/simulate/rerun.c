/* Runs the past through a scenario's scheduler, on a simulated clock. */
#include <math.h>
#include <string.h>

#include "match/price_list.h"
#include "tools/simulate/endings.h"
#include "tools/simulate/scenario.h"
#include "tools/simulate/spending.h"
#include "ui/term/term.h"

/* A repeating booking may keep a job out for ever. No other wait on an idle machine is this long.
 */
#define LONGEST_LULL_MS (BOOKING_AHEAD_MAX_MS + DAY_MS)

/* Of a job's present attempt. */
struct attempt {
    int64_t started_at, paused_ms;
    int64_t run_ms;    /* as its time limit allows */
    int64_t hourly;    /* what it costs now */
    size_t generation; /* counts its changes; an ending from before the last is void */
    bool evicted, paused;
};

/* What happens to the machine besides jobs, in the order for one moment. */
enum happening { BOOKING_ENDS, OUTSIDE_USE_ENDS, BOOKING_IS_MADE, OUTSIDE_USE_BEGINS };

/* A job's id is its position, from 1. */
struct rerun {
    const struct past *past;
    struct scenario *scenario;
    struct attempt *attempts;
    struct endings endings;
    struct endings happenings; /* `line` is the kind, and `id` a position in the past */
    struct outside_stretches outside;
    struct spending spending;
    int64_t now, wake_at, busy_at;
    size_t submitted, ended;
};

static void rerun_free(struct rerun *rerun)
{
    endings_free(&rerun->endings);
    endings_free(&rerun->happenings);
    spending_free(&rerun->spending);
    free(rerun->outside.items);
    free(rerun->attempts);
}

static const struct admission *admission_of(const struct rerun *rerun, const struct past_job *job)
{
    return &rerun->scenario->admissions[job->kind - rerun->past->kinds];
}

/* `grant` is NULL once the attempt has ended. */
static void charge(struct rerun *rerun, int64_t id, const struct grant *grant)
{
    struct attempt *attempt = &rerun->attempts[id - 1];
    const struct admission *admission = admission_of(rerun, &rerun->past->jobs[id - 1]);
    const json_t *prices = rerun->spending.prices;
    int64_t hourly = prices && grant
                         ? llround(price_of_run(prices, &admission->needs, grant, attempt->paused))
                         : 0;
    spending_add_rate(&rerun->spending, admission->project, hourly - attempt->hourly);
    attempt->hourly = hourly;
}

/* The limit that a job really had has already shaped its run. */
static int64_t run_within(const struct past_job *job, int64_t limit_ms)
{
    bool tighter = limit_ms && limit_ms < (job->kind->needs.time_ms ?: NEVER);
    return tighter ? MIN(job->run_ms, limit_ms) : job->run_ms;
}

/* One that is evicted exits at once, and begins again from nothing. */
static void follow(struct rerun *rerun, const struct action *action)
{
    const struct past_job *job = &rerun->past->jobs[action->id - 1];
    struct attempt *attempt = &rerun->attempts[action->id - 1];
    if (action->kind == ACTION_START) {
        *attempt = (struct attempt){ rerun->now, .generation = attempt->generation };
        attempt->run_ms = run_within(job, admission_of(rerun, job)->needs.time_ms);
    } else if (action->kind == ACTION_LIMIT) {
        attempt->run_ms = run_within(job, action->time);
    } else {
        attempt->paused_ms = action->interruption.paused_ms;
        attempt->paused = action->kind == ACTION_PAUSE;
        attempt->evicted = action->kind == ACTION_EVICT;
        rerun->scenario->results[action->id - 1].preemptions += action->kind != ACTION_RESUME;
    }
    attempt->generation++;
    charge(rerun, action->id, sched_grant(rerun->scenario->sched, action->id));
    int64_t ends_at = attempt->started_at + attempt->paused_ms + attempt->run_ms;
    if (!attempt->paused)
        endings_add(&rerun->endings,
                    (struct ending){ attempt->evicted ? rerun->now : MAX(ends_at, rerun->now),
                                     attempt->generation, action->id });
}

static int apply(struct rerun *rerun, struct sched_event event)
{
    struct actions actions;
    struct error ignored;
    int result = sched_apply(rerun->scenario->sched, &event, rerun->now, &actions, &ignored);
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_WAKE)
            rerun->wake_at = MAX(it->time, rerun->now);
        if (it->kind == ACTION_START || it->kind == ACTION_EVICT || it->kind == ACTION_PAUSE ||
            it->kind == ACTION_RESUME || it->kind == ACTION_LIMIT)
            follow(rerun, it);
    }
    return result;
}

static void submit_next(struct rerun *rerun, bool queue_is_full)
{
    const struct past_job *past = &rerun->past->jobs[rerun->submitted++];
    struct sched_job job = {
        .id = (int64_t)rerun->submitted,
        .user = past->kind->uid,
        .priority = past->kind->priority,
        .needs = &admission_of(rerun, past)->needs,
        .submitted_at = rerun->now,
        .rules = &(struct rules){ .max_running = past->kind->max_running },
        .submission = past->submission,
    };
    if (queue_is_full || admission_of(rerun, past)->refused ||
        apply(rerun, (struct sched_event){ EVENT_SUBMIT, .job = &job }) < 0) {
        rerun->scenario->results[job.id - 1].fate = FATE_REFUSED;
        rerun->ended++;
    }
}

/* The jobs of a submission that are ready together are refused together, if they are too many. */
static void submit_together(struct rerun *rerun)
{
    const struct past_job *first = &rerun->past->jobs[rerun->submitted];
    size_t count = 1, most = (size_t)admission_of(rerun, first)->queued_jobs;
    while (rerun->submitted + count < rerun->past->n_jobs &&
           first[count].submission == first->submission && first[count].ready_at == first->ready_at)
        count++;
    bool full =
        most && sched_count_waiting(rerun->scenario->sched, first->kind->uid) + count > most;
    while (count--)
        submit_next(rerun, full);
    rerun->busy_at = rerun->now;
}

static void end_next(struct rerun *rerun)
{
    struct ending ending = endings_take(&rerun->endings);
    const struct attempt *attempt = &rerun->attempts[ending.id - 1];
    const struct past_job *past = &rerun->past->jobs[ending.id - 1];
    struct job_result *result = &rerun->scenario->results[ending.id - 1];
    if (ending.line != attempt->generation)
        return;
    if (!attempt->evicted) {
        rerun->ended++;
        result->fate = FATE_RAN;
        result->waited_ms = MAX(0, rerun->now - past->ready_at - attempt->run_ms);
        result->cut_short = attempt->run_ms < past->run_ms;
    }
    rerun->busy_at = rerun->now;
    charge(rerun, ending.id, NULL);
    struct outcome outcome = { .reason.code = attempt->evicted ? REASON_PREEMPTED : REASON_NONE,
                               .ended_at = rerun->now };
    apply(rerun, (struct sched_event){ EVENT_ENDED, ending.id, .outcome = &outcome });
}

/* Jobs keep off the card, and its use counts against the user and their project. */
static void change_outside_use(struct rerun *rerun, struct outside_stretch use, bool begins)
{
    struct outside_stretches *all = &rerun->outside;
    size_t at = 0;
    while (!begins && (all->items[at].uid != use.uid || all->items[at].ended_at != use.ended_at ||
                       all->items[at].started_at != use.started_at ||
                       strcmp(all->items[at].card, use.card) != 0))
        at++;
    use.going_on = begins;
    if (begins)
        APPEND(all->items, all->count) = use;
    else
        all->items[at] = use;
    apply(rerun, (struct sched_event){ EVENT_OUTSIDE, .outside = all });
    if (!begins)
        all->items[at] = all->items[--all->count];

    AUTO(drains_free) struct drains drains = { 0 };
    for (size_t i = 0; i < all->count; i++)
        drains_add(&drains, DRAIN_CARD, all->items[i].card);
    apply(rerun, (struct sched_event){ EVENT_DRAINS, .drains = &drains });

    const json_t *prices = rerun->spending.prices;
    double price = prices ? (double)MAX(0, price_of_card(prices, use.model)) : 0;
    int64_t hourly = llround(price * (double)use.fraction / WHOLE_CARD);
    spending_add_rate(&rerun->spending, quotas_charge_to(rerun->spending.quotas, use.project),
                      begins ? hourly : -hourly);
}

static void happen_next(struct rerun *rerun)
{
    struct ending next = endings_take(&rerun->happenings);
    if (next.line == OUTSIDE_USE_BEGINS || next.line == OUTSIDE_USE_ENDS) {
        change_outside_use(rerun, rerun->past->outside.items[next.id],
                           next.line == OUTSIDE_USE_BEGINS);
        return;
    }
    const struct booking *booking = &rerun->past->bookings[next.id].booking;
    if (next.line == BOOKING_ENDS)
        apply(rerun, (struct sched_event){ EVENT_UNBOOK, .name = booking->name });
    else if (apply(rerun, (struct sched_event){ EVENT_BOOK, .booking = booking }) < 0)
        rerun->scenario->bookings_refused++;
}

static void plan_stretch(struct rerun *rerun, size_t position, struct ending begin,
                         struct ending end)
{
    begin.id = end.id = (int64_t)position;
    if (begin.time >= end.time)
        return;
    endings_add(&rerun->happenings, begin);
    if (end.time != NEVER)
        endings_add(&rerun->happenings, end);
}

static void plan_happenings(struct rerun *rerun)
{
    const struct past *past = rerun->past;
    for (size_t i = 0; i < past->n_bookings; i++)
        plan_stretch(rerun, i,
                     (struct ending){ past->bookings[i].booking.made_at, .line = BOOKING_IS_MADE },
                     (struct ending){ past->bookings[i].over_at, .line = BOOKING_ENDS });
    bool counts = rerun->scenario->config->outside_gpu_use != OUTSIDE_USE_IGNORE;
    for (size_t i = 0; counts && i < past->outside.count; i++)
        plan_stretch(
            rerun, i,
            (struct ending){ past->outside.items[i].started_at, .line = OUTSIDE_USE_BEGINS },
            (struct ending){ past->outside.items[i].ended_at, .line = OUTSIDE_USE_ENDS });
}

static int64_t next_ready_time(const struct rerun *rerun)
{
    return rerun->submitted < rerun->past->n_jobs ? rerun->past->jobs[rerun->submitted].ready_at
                                                  : NEVER;
}

static void step(struct rerun *rerun)
{
    struct spent_budgets spent;
    if (spending_advance(&rerun->spending, rerun->now, &spent))
        apply(rerun, (struct sched_event){ EVENT_BUDGETS, .spent = &spent });
    free(spent.items);
    while (endings_next_time(&rerun->endings) == rerun->now)
        end_next(rerun);
    while (endings_next_time(&rerun->happenings) == rerun->now)
        happen_next(rerun);
    while (next_ready_time(rerun) == rerun->now)
        submit_together(rerun);
    apply(rerun, (struct sched_event){ .kind = EVENT_PASS });
}

int scenario_run(struct scenario *scenario, const struct past *past, struct error *err)
{
    AUTO(rerun_free)
    struct rerun rerun = { past, scenario, xcalloc(past->n_jobs, sizeof(struct attempt)),
                           .wake_at = NEVER };
    rerun.spending = spending_begin(scenario->config, &sched_machine(scenario->sched)->quotas);
    plan_happenings(&rerun);
    AUTO(progress_end) struct progress progress = progress_start(past->n_jobs, "jobs");
    while (rerun.ended < past->n_jobs) {
        int64_t of_jobs = MIN(endings_next_time(&rerun.endings), next_ready_time(&rerun));
        rerun.now = MIN(MIN(of_jobs, rerun.wake_at), MIN(endings_next_time(&rerun.happenings),
                                                         spending_next_change(&rerun.spending)));
        if (of_jobs == NEVER && rerun.now - rerun.busy_at > LONGEST_LULL_MS)
            return past->n_bookings
                       ? 0
                       : error_set(err, EDEADLK, LEFT_WAITING, rerun.submitted - rerun.ended);
        step(&rerun);
        progress_update(&progress, rerun.ended);
    }
    return 0;
}
