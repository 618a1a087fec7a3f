/* Large submissions: no event works on all of their jobs, and dependencies cost no product. */
#include "unit.h"

#include <malloc.h>

#include "base/random.h"
#include "machines.h"

enum { MANY = 20000, FEW_THOUSAND = 6000, IDS_MAX = 3 * MANY };

struct rig {
    struct sched *sched;
    int64_t now, wake_at, last_id;
    size_t n_actions;
    int64_t started[IDS_MAX]; /* or sent, in order */
    int64_t ready_since[IDS_MAX];
    size_t n_started, n_cancelled;
};

static const struct needs one_cpu = { .cpu_milli = 1000 };

static struct rig *rig_new(int64_t cpus)
{
    struct machine *machine = xcalloc(1, sizeof *machine);
    add_node(machine, NULL, cpus, 100 * GIB);
    struct rig *rig = xcalloc(1, sizeof *rig);
    rig->sched = sched_new(machine, &SCHED_DEFAULTS);
    rig->now = 1000;
    return rig;
}

static void rig_free(struct rig **rig)
{
    sched_free((*rig)->sched);
    free(*rig);
}

#define AUTO_RIG AUTO(rig_free) struct rig *

static void apply(struct rig *rig, struct sched_event event)
{
    struct actions actions;
    struct error err;
    assert_int_equal(sched_apply(rig->sched, &event, rig->now, &actions, &err), 0);
    assert_true(actions.count <= FEW_THOUSAND);
    rig->n_actions += actions.count;
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_WAKE)
            rig->wake_at = it->time;
        if (it->kind == ACTION_START || it->kind == ACTION_SEND)
            rig->started[rig->n_started++] = it->id;
        if (it->kind == ACTION_READY)
            rig->ready_since[it->id] = it->time;
        rig->n_cancelled += it->kind == ACTION_RECORD && it->state == JOB_CANCELLED;
    }
}

static void pass(struct rig *rig)
{
    apply(rig, (struct sched_event){ .kind = EVENT_PASS });
}

/* Returns how many passes it took. */
static int settle(struct rig *rig)
{
    int passes = 0;
    do {
        pass(rig);
        assert_true(++passes < MANY);
    } while (rig->wake_at <= rig->now);
    return passes;
}

/* Returns the first id. */
static int64_t add(struct rig *rig, enum sched_event_kind kind, int count, struct sched_job job)
{
    job.submission = job.submission ?: rig->last_id + 1;
    job.needs = job.needs ?: &one_cpu;
    while (count--) {
        job.id = ++rig->last_id;
        apply(rig, (struct sched_event){ kind, .job = &job });
    }
    return job.submission;
}

#define SUBMIT(rig, count, ...) add(rig, EVENT_SUBMIT, count, (struct sched_job){ __VA_ARGS__ })
#define RULE(member, first, last)                                                                  \
    (&(struct rules){ .member = { &(struct id_range){ first, last }, 1 } })

static void end(struct rig *rig, int64_t id, int exit_code)
{
    apply(rig, (struct sched_event){ EVENT_ENDED, id,
                                     .outcome = &(struct outcome){ .exit_code = exit_code } });
}

static void assert_reason(const struct rig *rig, int64_t id, const char *text)
{
    struct reason reason;
    sched_explain(rig->sched, id, rig->now, &reason);
    assert_string_equal(reason.text, text);
}

static void assert_started_in_order(const struct rig *rig, size_t count)
{
    assert_int_equal(rig->n_started, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(rig->started[i], i + 1);
}

static void test_a_failure_cancels_an_array_and_what_follows_it(void **state)
{
    AUTO_RIG rig = rig_new(2);
    SUBMIT(rig, 1, 0);
    SUBMIT(rig, MANY, .rules = RULE(after, 1, 1));
    for (int i = 0; i < MANY; i++)
        SUBMIT(rig, 1, .rules = RULE(after, 2, MANY + 1));
    settle(rig);
    end(rig, 1, 1);
    int64_t other = SUBMIT(rig, 1, .user = 7);
    pass(rig);
    assert_non_null(sched_grant(rig->sched, other));
    settle(rig);
    assert_int_equal(rig->n_cancelled, 2 * MANY);
    assert_int_equal(rig->n_started, 2);
}

static void test_restored_jobs_are_doomed_with_their_dependents(void **state)
{
    AUTO_RIG rig = rig_new(2);
    rig->last_id = 1;
    /* The first was retried by hand after the failure, and so goes on. */
    add(rig, EVENT_RESTORE, 1, (struct sched_job){ .rules = RULE(after, 1, 1) });
    add(rig, EVENT_RESTORE, MANY,
        (struct sched_job){ .rules = RULE(after, 1, 1), .submission = 2, .doomed_by = 1 });
    add(rig, EVENT_RESTORE, 1, (struct sched_job){ .rules = RULE(after, MANY, MANY) });
    assert_int_equal(rig->n_actions, 0);
    settle(rig);
    assert_int_equal(rig->n_cancelled, MANY + 1);
    assert_int_equal(rig->n_started, 1);
}

static void test_released_arrays_start_in_order(void **state)
{
    AUTO_RIG rig = rig_new(MANY / 2);
    SUBMIT(rig, 1, 0);
    SUBMIT(rig, MANY / 4, .rules = RULE(after, 1, 1));
    int64_t last = SUBMIT(rig, MANY, .rules = RULE(after, 1, 1)) + MANY - 1;
    settle(rig);
    end(rig, 1, 0);
    int64_t released_at = rig->now += 10;
    pass(rig);
    assert_false(sched_is_in_line(rig->sched, last));
    rig->now += 10;
    settle(rig);
    assert_started_in_order(rig, MANY / 2 + 1);
    assert_true(sched_is_in_line(rig->sched, last));
    assert_int_equal(rig->ready_since[last], released_at);
}

static void test_jobs_go_to_an_engine_in_order(void **state)
{
    AUTO_RIG rig = rig_new(1);
    SUBMIT(rig, MANY, .needs = &(struct needs){ .cpu_milli = 1000, .engine = "far" });
    settle(rig);
    assert_started_in_order(rig, MANY);
}

static void test_no_job_starts_on_an_old_expectation_of_memory(void **state)
{
    AUTO_RIG rig = rig_new(64);
    SUBMIT(rig, 1, .likeness = 5);
    settle(rig);
    SUBMIT(rig, MANY, .likeness = 5);
    SUBMIT(rig, 9, .likeness = 5, .priority = 1);
    struct memory_use use = { &(struct job_memory){ 1, 60 * GIB }, 1 };
    apply(rig, (struct sched_event){ EVENT_MEMORY, .memory = &use });
    assert_true(settle(rig) >= MANY / FEW_THOUSAND);
    assert_started_in_order(rig, 1);
    assert_true(sched_is_in_line(rig->sched, MANY));
}

static void test_a_staged_submission_appears_whole(void **state)
{
    AUTO_RIG rig = rig_new(2);
    SUBMIT(rig, MANY, .staged = true);
    assert_int_equal(rig->n_actions, 0);
    int64_t early = SUBMIT(rig, 1, .user = 7, .rules = RULE(after, 1, MANY));
    settle(rig);
    assert_int_equal(rig->n_started, 1);
    assert_int_equal(sched_count(rig->sched, JOB_PENDING), 0);
    assert_int_equal(sched_count_waiting(rig->sched, 0), MANY);
    end(rig, early, 0);
    rig->n_started = 0;

    apply(rig, (struct sched_event){ EVENT_PUBLISH, 1 });
    assert_int_equal(sched_count(rig->sched, JOB_PENDING), MANY);
    int64_t late = SUBMIT(rig, 1, .rules = RULE(after, 1, MANY));
    assert_reason(rig, late, "waits for jobs 1, 2, 3, 4, 5, 6, 7, 8 and 19992 more to end");
    settle(rig);
    assert_started_in_order(rig, 2);
}

static void test_a_staged_submission_is_withdrawn_in_silence(void **state)
{
    AUTO_RIG rig = rig_new(2);
    SUBMIT(rig, 3, .staged = true, .state = JOB_HELD);
    for (int64_t id = 1; id <= 3; id++)
        apply(rig, (struct sched_event){ EVENT_CANCEL, id });
    assert_int_equal(rig->n_actions, 0);
    assert_int_equal(sched_count_waiting(rig->sched, 0), 0);
    assert_int_equal(sched_count(rig->sched, JOB_HELD), 0);
}

static void test_a_failure_reaches_staged_jobs_once_they_are_published(void **state)
{
    AUTO_RIG rig = rig_new(2);
    SUBMIT(rig, 1, 0);
    struct sched_job job = { 3, .needs = &one_cpu, .staged = true, .rules = RULE(after, 1, 1) };
    job.submission = add(rig, EVENT_SUBMIT, 1, job);
    settle(rig);
    end(rig, 1, 1);
    apply(rig, (struct sched_event){ EVENT_SUBMIT, .job = &job });
    settle(rig);
    assert_int_equal(rig->n_cancelled, 0);
    apply(rig, (struct sched_event){ EVENT_PUBLISH, 2 });
    settle(rig);
    assert_int_equal(rig->n_cancelled, 2);
    assert_int_equal(rig->n_started, 1);
}

static void test_a_retried_job_is_awaited_only_by_later_submissions(void **state)
{
    AUTO_RIG rig = rig_new(16);
    SUBMIT(rig, 7, 0);
    int64_t early = SUBMIT(rig, 1, .rules = RULE(after_any, 4, 7));
    settle(rig);
    end(rig, 5, 1);
    struct sched_job again = { 5, .needs = &one_cpu, .submission = 1, .retried = true };
    apply(rig, (struct sched_event){ EVENT_SUBMIT, .job = &again });
    int64_t late = SUBMIT(rig, 1, .rules = RULE(after_any, 4, 7));
    assert_reason(rig, early, "waits for jobs 4, 6, 7 to end");
    assert_reason(rig, late, "waits for jobs 4, 5, 6, 7 to end");
    end(rig, 4, 0);
    end(rig, 6, 0);
    end(rig, 7, 0);
    settle(rig);
    assert_non_null(sched_grant(rig->sched, early));
    assert_reason(rig, late, "waits for job 5 to end");
    end(rig, 5, 0);
    settle(rig);
    assert_non_null(sched_grant(rig->sched, late));
}

static void test_new_rules_reach_every_waiting_job(void **state)
{
    AUTO_RIG rig = rig_new(1);
    struct sched_settings settings = SCHED_DEFAULTS;
    settings.preemption.by_priority = true;
    SUBMIT(rig, MANY, .attached = true); /* which from then on may not be preempted */
    apply(rig, (struct sched_event){ EVENT_SETTINGS, .settings = &settings });
    assert_true(settle(rig) >= MANY / FEW_THOUSAND);
    assert_started_in_order(rig, 1);
    assert_true(sched_is_in_line(rig->sched, MANY));
}

/* Random ranges, ends and retries, against a table of who awaits whom. */
static void test_dependencies_match_a_naive_table(void **state)
{
    enum { JOBS = 600, FOLLOWERS = 300 };
    static bool awaits[FOLLOWERS][JOBS + 1];
    bool runs[JOBS + 1], any_end[FOLLOWERS], doomed[FOLLOWERS] = { 0 };
    uint64_t seed = 1;
    AUTO_RIG rig = rig_new(JOBS + FOLLOWERS);
    SUBMIT(rig, JOBS, 0);
    memset(runs, true, sizeof runs);
    size_t n_followers = 0, n_released = 0;
    for (int step = 0; step < 20 * JOBS; step++) {
        settle(rig);
        n_released = 0;
        for (size_t i = 0; i < n_followers; i++) {
            bool waits = memchr(awaits[i], true, sizeof awaits[i]);
            int64_t id = JOBS + 1 + (int64_t)i;
            assert_int_equal(!sched_needs(rig->sched, id), doomed[i]);
            assert_int_equal(sched_grant(rig->sched, id) != NULL, !doomed[i] && !waits);
            n_released += !doomed[i] && !waits;
        }
        int64_t id = 1 + (int64_t)(random_next(&seed) % JOBS);
        if (step % 20 == 0 && n_followers < FOLLOWERS) {
            int64_t width = (int64_t)(random_next(&seed) % (step % 3 ? 12 : JOBS));
            int64_t last = MIN(JOBS, id + width);
            memcpy(&awaits[n_followers][id], &runs[id], (size_t)(last - id + 1));
            any_end[n_followers] = random_next(&seed) % 2;
            SUBMIT(rig, 1,
                   .rules =
                       any_end[n_followers++] ? RULE(after_any, id, last) : RULE(after, id, last));
        } else if (runs[id]) {
            bool fails = random_next(&seed) % 16 == 0;
            end(rig, id, fails);
            runs[id] = false;
            for (size_t i = 0; i < n_followers; i++) {
                doomed[i] |= awaits[i][id] && fails && !any_end[i];
                awaits[i][id] = false;
            }
        } else {
            struct sched_job again = { id, .needs = &one_cpu, .submission = 1, .retried = true };
            apply(rig, (struct sched_event){ EVENT_SUBMIT, .job = &again });
            runs[id] = true;
        }
    }
    assert_true(n_released > FOLLOWERS / 2 && rig->n_cancelled > FOLLOWERS / 10);
}

static size_t allocated(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

/* The ranges all differ, so nothing is gained by sharing equal ones. */
static void test_dependencies_take_memory_by_the_sum(void **state)
{
    enum { FOLLOWERS = 400, BYTES_EACH = 8192 };
    AUTO_RIG rig = rig_new(1);
    SUBMIT(rig, MANY, 0);
    size_t before = allocated();
    for (int i = 0; i < FOLLOWERS; i++)
        SUBMIT(rig, 1, .rules = RULE(after, 1 + i, MANY - i), .priority = 1);
    assert_true(allocated() <= before + FOLLOWERS * BYTES_EACH);
    for (size_t i = 0; i < MANY + FOLLOWERS; i++) {
        settle(rig);
        assert_int_equal(rig->n_started, i + 1);
        int64_t id = rig->started[i];
        if (id > MANY) /* just after the last job that it awaits */
            assert_int_equal(rig->started[i - 1], 2 * MANY + 1 - id);
        end(rig, id, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_failure_cancels_an_array_and_what_follows_it),
        cmocka_unit_test(test_restored_jobs_are_doomed_with_their_dependents),
        cmocka_unit_test(test_released_arrays_start_in_order),
        cmocka_unit_test(test_jobs_go_to_an_engine_in_order),
        cmocka_unit_test(test_no_job_starts_on_an_old_expectation_of_memory),
        cmocka_unit_test(test_a_staged_submission_appears_whole),
        cmocka_unit_test(test_a_staged_submission_is_withdrawn_in_silence),
        cmocka_unit_test(test_a_failure_reaches_staged_jobs_once_they_are_published),
        cmocka_unit_test(test_a_retried_job_is_awaited_only_by_later_submissions),
        cmocka_unit_test(test_new_rules_reach_every_waiting_job),
        cmocka_unit_test(test_dependencies_match_a_naive_table),
        cmocka_unit_test(test_dependencies_take_memory_by_the_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
