/* What history and holdings do to the order of jobs. */
#include "unit.h"

#include "scene.h"

enum { ANN = 1, BOB, EVE };

static struct needs cpus(int64_t count, int64_t time_ms)
{
    return (struct needs){ .cpu_milli = 1000 * count, .time_ms = time_ms };
}

static void run_for(struct scene *scene, int64_t user, struct needs needs, int64_t ms)
{
    int64_t id = scene_submit(scene, user, needs);
    scene_wait_until(scene, scene->now + ms);
    scene_end(scene, id);
}

/* On a machine of two CPUs, which only one of the two can have. */
static bool second_goes_first(struct scene *scene, int64_t user, struct needs needs,
                              int64_t second_user, struct needs second_needs)
{
    int64_t blocker = scene_submit(scene, EVE, cpus(2, 0));
    int64_t first = scene_submit(scene, user, needs);
    int64_t second = scene_submit(scene, second_user, second_needs);
    scene_end(scene, blocker);
    bool overtook = scene->states[second] == JOB_RUNNING;
    scene_end(scene, overtook ? second : first);
    scene_end(scene, overtook ? first : second);
    return overtook;
}

static void test_jobs_without_limits_go_by_how_long_like_ones_ran(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(2, 0, 0, 0, 0);
    for (int i = 0; i < 2; i++) {
        run_for(&scene, ANN, cpus(2, 0), HOUR_MS);
        run_for(&scene, ANN, cpus(1, 0), MINUTE_MS);
    }
    assert_true(second_goes_first(&scene, ANN, cpus(2, 0), ANN, cpus(1, 0)));
}

static void test_without_history_they_go_in_order(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(2, 0, 0, 0, 0);
    assert_false(second_goes_first(&scene, ANN, cpus(2, 0), ANN, cpus(1, 0)));
}

static void test_a_new_size_goes_by_how_much_of_their_limits_the_owner_uses(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(2, 0, 0, 0, 0);
    run_for(&scene, ANN, cpus(1, HOUR_MS), HOUR_MS);
    run_for(&scene, BOB, cpus(1, HOUR_MS), MINUTE_MS);
    assert_true(second_goes_first(&scene, ANN, cpus(2, 2 * HOUR_MS), BOB, cpus(2, 4 * HOUR_MS)));
}

static void test_a_preempted_run_teaches_nothing(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(2, 0, 0, 0, 0);
    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_PREEMPTED, "was preempted");
    int64_t id = scene_submit(&scene, BOB, cpus(2, 4 * HOUR_MS));
    scene_apply(&scene, (struct sched_event){ .kind = EVENT_CANCEL, .id = id });
    scene_apply(&scene, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome });
    assert_false(second_goes_first(&scene, ANN, cpus(2, 2 * HOUR_MS), BOB, cpus(2, 4 * HOUR_MS)));
}

static void test_history_lets_nothing_into_a_gap_that_its_limit_outlasts(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, 0, 0, 0, 0);
    run_for(&scene, ANN, cpus(1, 2 * HOUR_MS), SECOND_MS);
    scene_submit(&scene, ANN, cpus(2, HOUR_MS));
    scene.priority = 1;
    scene_submit(&scene, ANN, cpus(4, HOUR_MS));
    scene.priority = 0;
    scene_wait_until(&scene, scene.now + DEFAULT_PATIENCE_MS);
    assert_int_equal(scene.states[scene_submit(&scene, ANN, cpus(1, 2 * HOUR_MS))], JOB_PENDING);
}

/* Ann holds some of ten CPUs, and has a short job to Bob's long one. */
static bool short_job_wins(int64_t held)
{
    AUTO_SCENE struct scene scene = scene_new(10, 0, 0, 0, 0);
    scene_submit(&scene, ANN, cpus(held, 0));
    int64_t blocker = scene_submit(&scene, EVE, cpus(10 - held, 0));
    scene_submit(&scene, BOB, cpus(10 - held, 10 * HOUR_MS));
    int64_t id = scene_submit(&scene, ANN, cpus(1, MINUTE_MS));
    scene_end(&scene, blocker);
    return scene.states[id] == JOB_RUNNING;
}

static void test_a_short_job_goes_first_until_its_owner_has_an_equal_part(void **state)
{
    assert_true(short_job_wins(4));
    assert_false(short_job_wins(5));
}

static int count_running(const struct scene *scene, int64_t first, int64_t last)
{
    int count = 0;
    for (int64_t id = first; id <= last; id++)
        count += scene->states[id] == JOB_RUNNING;
    return count;
}

/* Neither comes near half of the machine, and Ann's jobs are both shorter and older. */
static void test_sweeps_come_to_share_a_scarce_model_equally(void **state)
{
    enum { SHORT_JOBS = 50, LONG_JOBS = 8 };
    AUTO_SCENE struct scene scene = scene_new(100, RTX_3090, 4, RTX_2080, 16);
    struct needs needs = { 1000, .gpus = 1, .filter.model = "3090", .time_ms = MINUTE_MS };
    for (int i = 0; i < SHORT_JOBS; i++)
        scene_submit(&scene, ANN, needs);
    needs.time_ms = DAY_MS;
    for (int i = 0; i < LONG_JOBS; i++)
        scene_submit(&scene, BOB, needs);
    for (int64_t id = 1; id <= 30; id++) {
        scene.now += SECOND_MS;
        scene_end(&scene, id);
    }
    assert_int_equal(count_running(&scene, 1, SHORT_JOBS), 2);
    assert_int_equal(count_running(&scene, SHORT_JOBS + 1, scene.last_id), 2);
}

/* A preempted job's needs are stored from its group's. */
static void test_cpus_that_were_asked_for_stay_apart_from_the_default(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(2, 0, 0, 0, 0);
    struct needs asked = cpus(1, 0), usual = asked;
    asked.cpus_given = true;
    usual.cpus_given = false;
    int64_t first = scene_submit(&scene, ANN, asked), second = scene_submit(&scene, ANN, usual);
    assert_true(sched_needs(scene.sched, first)->cpus_given);
    assert_false(sched_needs(scene.sched, second)->cpus_given);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_jobs_without_limits_go_by_how_long_like_ones_ran),
        cmocka_unit_test(test_cpus_that_were_asked_for_stay_apart_from_the_default),
        cmocka_unit_test(test_without_history_they_go_in_order),
        cmocka_unit_test(test_a_new_size_goes_by_how_much_of_their_limits_the_owner_uses),
        cmocka_unit_test(test_a_preempted_run_teaches_nothing),
        cmocka_unit_test(test_history_lets_nothing_into_a_gap_that_its_limit_outlasts),
        cmocka_unit_test(test_a_short_job_goes_first_until_its_owner_has_an_equal_part),
        cmocka_unit_test(test_sweeps_come_to_share_a_scarce_model_equally),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
