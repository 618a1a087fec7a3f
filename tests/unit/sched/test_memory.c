/* Memory in use, backing off and deadlocks, under random events. */
#include "unit.h"

#include "base/random.h"
#include "lab.h"

enum { WORLDS = ROUNDS(240), LIKES = 3, BACKOFF_MS = 60000 };
#define TOTAL (100 * GIB)

struct trial {
    struct lab lab;
    uint64_t random;
    int64_t outside, reserved[LAB_JOBS_MAX], used[LAB_JOBS_MAX];
};

static int64_t below(struct trial *world, int64_t bound)
{
    return (int64_t)random_below(&world->random, (uint64_t)bound);
}

static bool runs(const struct lab *lab, int64_t id)
{
    return lab->jobs[id].state == JOB_RUNNING || lab->jobs[id].state == JOB_PAUSED;
}

static int64_t held_by_jobs(const struct trial *world)
{
    int64_t sum = 0;
    for (int64_t id = 1; id <= world->lab.last_id; id++)
        sum += runs(&world->lab, id) ? MAX(world->reserved[id], world->used[id]) : 0;
    return sum;
}

/* Whatever starts with a reservation has that much that nobody uses. */
static void settle(struct trial *world)
{
    struct lab before = world->lab;
    lab_settle(&world->lab);
    int64_t started = 0;
    for (int64_t id = 1; id <= before.last_id; id++) {
        bool starts = world->lab.jobs[id].attempt > before.jobs[id].attempt;
        world->used[id] = starts ? 0 : world->used[id];
        started += starts && runs(&world->lab, id) ? world->reserved[id] : 0;
    }
    int64_t held = held_by_jobs(world);
    if (started && held > started)
        assert_true(held + world->outside <= TOTAL);
    assert_true(sched_allocated(world->lab.sched, -1, RESOURCE_MEM) >= held);
}

static void submit(struct trial *world)
{
    struct lab *lab = &world->lab;
    int64_t mem = below(world, 2) * (1 + below(world, 60)) * GIB;
    struct needs needs = { .cpu_milli = 1000 * (1 + below(world, 3)),
                           .gpus = below(world, 3),
                           .mem = mem,
                           .mem_limit = mem * (1 + below(world, 2)),
                           .time_ms = below(world, 2) * HOUR_MS,
                           .project = below(world, 2) ? "a" : "b" };
    struct sched_job job = { .id = ++lab->last_id,
                             .user = below(world, 2),
                             .needs = &needs,
                             .submitted_at = lab->now,
                             .likeness = below(world, LIKES + 1),
                             .expected_mem = below(world, 130) * GIB };
    world->reserved[job.id] = mem;
    assert_int_equal(lab_apply(lab, (struct sched_event){ EVENT_SUBMIT, .job = &job }, NULL), 0);
}

static void measure(struct trial *world)
{
    struct job_memory jobs[LAB_JOBS_MAX];
    struct memory_use use = { jobs, .outside = world->outside =
                                        below(world, 2) * below(world, 60) * GIB };
    for (int64_t id = 1; id <= world->lab.last_id; id++) {
        if (!runs(&world->lab, id))
            continue;
        world->used[id] =
            MIN(below(world, 50) * GIB, sched_needs(world->lab.sched, id)->mem_limit ?: TOTAL);
        jobs[use.n_jobs++] = (struct job_memory){ id, world->used[id] };
    }
    lab_apply(&world->lab, (struct sched_event){ EVENT_MEMORY, .memory = &use }, NULL);
}

static void end(struct trial *world, int64_t id)
{
    struct outcome outcome = { .mem_peak = world->used[id] };
    lab_apply(&world->lab, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome }, NULL);
}

static void ask(struct trial *world, int64_t id, int64_t other)
{
    struct reason reason;
    int64_t booked = sched_allocated(world->lab.sched, -1, RESOURCE_MEM);
    sched_find_deadlock(world->lab.sched, (struct waiter[]){ { id, &other, 1 }, { other, &id, 1 } },
                        2, &reason);
    assert_int_equal(sched_allocated(world->lab.sched, -1, RESOURCE_MEM), booked);
    if (world->lab.jobs[id].state == JOB_PENDING)
        assert_int_not_equal(lab_reason(&world->lab, id), REASON_NONE);
}

static void step(struct trial *world)
{
    struct lab *lab = &world->lab;
    int64_t dice = below(world, 100), id = 1 + below(world, MAX(lab->last_id, 1));
    lab->now += below(world, 3 * MINUTE_MS);
    if (dice < 30 || !lab->last_id)
        submit(world);
    else if (dice < 55)
        measure(world);
    else if (dice < 60)
        lab_apply(lab, (struct sched_event){ EVENT_OWNER, dice % 2, .unknown = dice == 55 }, NULL);
    else if (runs(lab, id) && dice < 90)
        end(world, id);
    settle(world);
    ask(world, id, 1 + below(world, lab->last_id));
}

static struct lab two_projects(void)
{
    struct lab lab = lab_new(12, 4);
    lab.settings.preemption.backoff_ms = BACKOFF_MS;
    lab_project(&lab, "a", 0, 2);
    lab_project(&lab, "b", 0, 2);
    lab_open(&lab);
    return lab;
}

/* With no outsiders left, every job gets its turn, and nothing stays booked. */
static void run_out(struct trial *world)
{
    struct lab *lab = &world->lab;
    world->outside = 0;
    lab_apply(lab, (struct sched_event){ EVENT_MEMORY, .memory = &(struct memory_use){ 0 } }, NULL);
    lab_apply(lab, (struct sched_event){ EVENT_OWNER, 1, .unknown = false }, NULL);
    for (int round = 0; round < LAB_JOBS_MAX; round++) {
        lab->now += HOUR_MS;
        settle(world);
        for (int64_t id = 1; id <= lab->last_id; id++)
            if (runs(lab, id))
                end(world, id);
    }
    assert_int_equal(sched_count(lab->sched, JOB_PENDING), 0);
    assert_int_equal(sched_allocated(lab->sched, -1, RESOURCE_MEM), 0);
}

static void test_nothing_starts_into_memory_that_is_in_use(void **state)
{
    uint64_t seeds = strtoull(getenv("TESSEL_SEED") ?: "1", NULL, 10);
    int evictions = 0;
    for (int i = 0; i < WORLDS; i++) {
        struct trial world = { two_projects(), .random = random_next(&seeds) };
        while (world.lab.last_id < 40)
            step(&world);
        run_out(&world);
        evictions += world.lab.evictions;
        lab_free(&world.lab);
    }
    assert_true(evictions > 0);
}

static void test_each_eviction_doubles_the_wait_up_to_an_hour(void **state)
{
    AUTO_LAB struct lab lab = two_projects();
    int64_t borrower = lab_submit(&lab, "a", 1, GPUS(4));
    for (int64_t wait = BACKOFF_MS, round = 0; round < 9; round++, wait = MIN(2 * wait, HOUR_MS)) {
        lab_end(&lab, lab_submit(&lab, "b", 1, GPUS(1)));
        lab_wait_until(&lab, lab.now + wait - 1);
        assert_int_equal(lab_reason(&lab, borrower), REASON_BACKOFF);
        lab_wait_until(&lab, lab.now + 1);
        assert_int_equal(lab.jobs[borrower].state, JOB_RUNNING);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_nothing_starts_into_memory_that_is_in_use),
        cmocka_unit_test(test_each_eviction_doubles_the_wait_up_to_an_hour),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
