/* Each user's limits, beside reservations and seniority. */
#include "unit.h"

#include "scene.h"

enum { ANN = 1, BOB };

static struct scene limited_to(int64_t gpus)
{
    struct scene scene = scene_new(16, T4, 6, A100, 0);
    struct sched_settings settings = SCHED_DEFAULTS;
    settings.per_user.gpus = gpus;
    scene_apply(&scene, (struct sched_event){ EVENT_SETTINGS, .settings = &settings });
    return scene;
}

static struct needs cards(int64_t count)
{
    return (struct needs){ .cpu_milli = 1000, .gpus = count };
}

static enum reason_code reason_of(const struct scene *scene, int64_t id)
{
    struct reason reason;
    sched_explain(scene->sched, id, scene->now, &reason);
    return reason.code;
}

static void test_a_job_at_its_limit_keeps_no_room(void **state)
{
    AUTO_SCENE struct scene scene = limited_to(4);
    scene_submit(&scene, ANN, cards(3));
    int64_t blocked = scene_submit(&scene, ANN, cards(4));
    scene_wait_until(&scene, 0 + HOUR_MS);
    assert_int_equal(reason_of(&scene, blocked), REASON_USER_LIMIT);
    int64_t others = scene_submit(&scene, BOB, cards(3));
    assert_int_equal(scene.states[others], JOB_RUNNING);
}

static void test_small_jobs_do_not_starve_their_owners_large_one(void **state)
{
    AUTO_SCENE struct scene scene = limited_to(2);
    int64_t first = scene_submit(&scene, ANN, cards(1));
    int64_t large = scene_submit(&scene, ANN, cards(2));
    int64_t second = scene_submit(&scene, ANN, cards(1));
    assert_int_equal(scene.states[second], JOB_RUNNING);
    scene_wait_until(&scene, 14 * DAY_MS); /* until it is senior */
    int64_t third = scene_submit(&scene, ANN, cards(1));
    int64_t no_card = scene_submit(&scene, ANN, cards(0));
    assert_int_equal(scene.states[no_card], JOB_RUNNING);
    scene_end(&scene, first);
    assert_int_equal(reason_of(&scene, third), REASON_USER_LIMIT);
    scene_end(&scene, second);
    assert_int_equal(scene.states[large], JOB_RUNNING);
    scene_end(&scene, large);
    assert_int_equal(scene.states[third], JOB_RUNNING);
}

static void test_a_lower_limit_stops_nothing(void **state)
{
    AUTO_SCENE struct scene scene = limited_to(4);
    int64_t running = scene_submit(&scene, ANN, cards(4));
    int64_t waiting = scene_submit(&scene, ANN, cards(2));
    struct sched_settings settings = SCHED_DEFAULTS;
    settings.per_user.gpus = 1;
    scene_apply(&scene, (struct sched_event){ EVENT_SETTINGS, .settings = &settings });
    assert_int_equal(scene.states[running], JOB_RUNNING);
    assert_int_equal(reason_of(&scene, waiting), REASON_CANNOT_FIT);
    scene_apply(&scene, (struct sched_event){ EVENT_SETTINGS, .settings = &SCHED_DEFAULTS });
    assert_int_equal(scene.states[waiting], JOB_RUNNING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_job_at_its_limit_keeps_no_room),
        cmocka_unit_test(test_small_jobs_do_not_starve_their_owners_large_one),
        cmocka_unit_test(test_a_lower_limit_stops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
