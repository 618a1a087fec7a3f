#include "unit.h"

#include "scene.h"

static struct needs cpus(int64_t count, int64_t time_ms)
{
    return (struct needs){ .cpu_milli = 1000 * count, .time_ms = time_ms };
}

static struct reason reason_of(const struct scene *scene, int64_t id)
{
    struct reason reason;
    sched_explain(scene->sched, id, scene->now, &reason);
    return reason;
}

static void assert_reason(const struct scene *scene, int64_t id, enum reason_code code,
                          const char *part)
{
    struct reason reason = reason_of(scene, id);
    assert_int_equal(reason.code, code);
    assert_contains(reason.text, part);
}

static void test_only_what_ends_first_or_is_spare_passes(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(10, 0, 0, 0, 0);
    int64_t holder = scene_submit(&scene, 1, cpus(4, HOUR_MS));
    int64_t elephant = scene_submit(&scene, 1, cpus(8, MINUTE_MS));
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    assert_reason(
        &scene, elephant, REASON_CPUS,
        "job 1 holds the rest. Room is being kept for it, and by time limits it starts within 50m");

    int64_t too_long = scene_submit(&scene, 1, cpus(3, 51 * MINUTE_MS));
    assert_reason(&scene, too_long, REASON_RESERVED, "kept for job 2. With a time limit under 50m");
    assert_int_equal(scene.states[scene_submit(&scene, 1, cpus(3, 50 * MINUTE_MS))], JOB_RUNNING);
    assert_int_equal(scene.states[scene_submit(&scene, 1, cpus(2, 0))], JOB_RUNNING);
    assert_int_equal(scene.states[scene_submit(&scene, 1, cpus(1, 0))], JOB_PENDING);
    scene_end(&scene, 4);
    scene_end(&scene, holder);
    assert_int_equal(scene.states[elephant], JOB_RUNNING);
}

static void test_waiting_for_a_card_does_not_idle_the_cpus(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(8, TITAN, 1, 0, 0);
    scene_submit(&scene, 1, (struct needs){ 1000, .gpus = 1 });
    int64_t waiter = scene_submit(&scene, 1, (struct needs){ 3000, .gpus = 1 });
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    for (int i = 0; i < 6; i++)
        assert_int_equal(scene.states[scene_submit(&scene, 1, cpus(1, 0))],
                         i < 5 ? JOB_RUNNING : JOB_PENDING);
    scene_end(&scene, 1);
    assert_int_equal(scene.states[waiter], JOB_RUNNING);
}

static void test_each_kind_of_card_has_its_own_reservation(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(20, RTX_3090, 2, RTX_2080, 2);
    char *const names[] = { "3090", "2080" };
    for (int64_t gpus = 1; gpus <= 2; gpus++)
        for (int i = 0; i < 2; i++)
            scene_submit(&scene, 1, (struct needs){ 1000, .gpus = gpus, .filter.model = names[i] });
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    assert_reason(&scene, 4, REASON_GPUS, "Room is being kept");
    assert_reason(&scene, scene_submit(&scene, 1, (struct needs){ 1000, .gpus = 1 }),
                  REASON_RESERVED, "kept for job 4");
}

#define SENIOR_AT (14 * DAY_MS) /* for a job with no time limit */

static void test_reservations_behind_an_endless_job_lapse_and_come_back(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, 0, 0, 0, 0);
    struct sched_settings settings = SCHED_DEFAULTS;
    settings.timing.seniority_ms = DEFAULT_PATIENCE_MS;
    scene_apply(&scene, (struct sched_event){ EVENT_SETTINGS, .settings = &settings });
    scene_submit(&scene, 1, cpus(1, 0));
    scene_submit(&scene, 1, cpus(4, 0));
    scene_submit(&scene, 2, cpus(4, 0)); /* which must not take over when the first lapses */
    int64_t from = 20 * MINUTE_MS;       /* by when the first is seen not to be brief */
    for (int64_t span = DEFAULT_MAX_DRAIN_MS; span <= 8 * DEFAULT_MAX_DRAIN_MS; span *= 2) {
        scene_wait_until(&scene, from);
        int64_t mouse = scene_submit(&scene, 3, cpus(1, 0));
        scene_wait_until(&scene, from + span - 1);
        assert_int_equal(scene.states[mouse], JOB_PENDING);
        scene_wait_until(&scene, from + span);
        assert_int_equal(scene.states[mouse], JOB_RUNNING);
        scene_apply(&scene, (struct sched_event){ .kind = EVENT_CANCEL, .id = mouse });
        scene_apply(&scene, (struct sched_event){ .kind = EVENT_UNSTARTED, .id = mouse });
        from += 2 * span;
    }
}

/* Ann's jobs of one CPU take an hour, and one of them runs. Bob's needs all four. */
static struct scene behind_an_hour(int waiting)
{
    struct scene scene = scene_new(4, 0, 0, 0, 0);
    scene_submit(&scene, 1, cpus(1, 0));
    scene_wait_until(&scene, HOUR_MS);
    scene_end(&scene, 1);
    for (int i = 0; i < 4 + waiting; i++)
        scene_submit(&scene, 1, cpus(1, 0));
    scene_submit(&scene, 2, cpus(4, 0));
    scene_wait_until(&scene, scene.now + DEFAULT_PATIENCE_MS);
    return scene;
}

static void test_room_is_kept_only_once_waiting_outweighs_its_cost(void **state)
{
    AUTO_SCENE struct scene quiet = behind_an_hour(0);
    assert_reason(&quiet, quiet.last_id, REASON_CPUS,
                  "Room is being kept for it. The estimate is that it starts in 50m");
    AUTO_SCENE struct scene busy = behind_an_hour(20);
    assert_null(strstr(reason_of(&busy, busy.last_id).text, "Room is being kept"));
    scene_end(&busy, 2);
    assert_int_equal(busy.states[6], JOB_RUNNING);
}

static void test_a_job_that_is_likely_to_be_brief_uses_the_gap(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, 0, 0, 0, 0);
    scene_end(&scene, scene_submit(&scene, 3, cpus(1, 0)));
    scene_submit(&scene, 1, cpus(1, 0));
    int64_t elephant = scene_submit(&scene, 2, cpus(4, 0));
    scene_wait_until(&scene, SENIOR_AT);
    assert_reason(&scene, elephant, REASON_CPUS, "Room is being kept");
    assert_int_equal(scene.states[scene_submit(&scene, 3, cpus(1, 0))], JOB_RUNNING);
}

static void test_jobs_for_one_card_are_told_their_own_starts(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, TITAN, 1, 0, 0);
    for (int i = 0; i < 4; i++)
        scene_submit(&scene, 1, (struct needs){ 1000, .gpus = 1, .time_ms = HOUR_MS });
    assert_int_equal(reason_of(&scene, 2).estimated_start, HOUR_MS);
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    assert_int_equal(reason_of(&scene, 2).expected_start, HOUR_MS);
    for (int64_t id = 3; id <= 4; id++) {
        assert_int_equal(reason_of(&scene, id).expected_start, 0);
        assert_int_equal(reason_of(&scene, id).estimated_start, (id - 1) * HOUR_MS);
    }
}

static int edit_limit(struct scene *scene, int64_t id, struct needs needs, bool by_admin)
{
    struct sched_job job = { id, 3, .needs = &needs, .by_admin = by_admin };
    struct actions actions;
    struct error err;
    return sched_apply(scene->sched, &(struct sched_event){ EVENT_EDIT, .job = &job }, scene->now,
                       &actions, &err);
}

static void test_only_an_administrator_extends_a_job_into_kept_room(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, 0, 0, 0, 0);
    scene_submit(&scene, 1, cpus(2, HOUR_MS));
    scene_submit(&scene, 2, cpus(4, HOUR_MS));
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    int64_t id = scene_submit(&scene, 3, cpus(1, 5 * MINUTE_MS));
    assert_int_equal(scene.states[id], JOB_RUNNING);
    assert_int_equal(edit_limit(&scene, id, cpus(1, 50 * MINUTE_MS), false), 0);
    assert_int_equal(edit_limit(&scene, id, cpus(1, 51 * MINUTE_MS), false), -EPERM);
    assert_int_equal(edit_limit(&scene, id, cpus(1, 0), false), -EPERM);
    assert_int_equal(edit_limit(&scene, id, cpus(1, 7 * DAY_MS), true), 0);
}

/* `count` jobs like `mouse` churn beside one that stays, and the elephant needs room of two of
 * them. */
static void assert_elephant_gets_past(struct needs stayer, struct needs mouse, int count,
                                      struct needs elephant_needs)
{
    AUTO_SCENE struct scene scene = scene_new(6, RTX_3090, 4, 0, 0);
    scene_submit(&scene, 1, stayer);
    for (int i = 0; i < count; i++)
        scene_submit(&scene, 1, mouse);
    int64_t elephant = scene_submit(&scene, 1, elephant_needs);
    for (int i = 0; i < count; i++)
        scene_submit(&scene, 1, mouse);
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    scene_end(&scene, 2);
    scene_end(&scene, 3);
    assert_int_equal(scene.states[elephant], JOB_RUNNING);
}

static void test_the_oldest_job_is_not_counted_on_to_end(void **state)
{
    const struct needs card = { 1000, .gpus = 1 };
    assert_elephant_gets_past(cpus(2, 0), cpus(1, 0), 4, cpus(2, 0));
    assert_elephant_gets_past(cpus(2, DAY_MS), cpus(1, 0), 4, cpus(2, 0));
    assert_elephant_gets_past(card, card, 3, (struct needs){ 1000, .gpus = 2 });
}

static void test_waiting_for_a_card_leaves_the_cpus_to_be_reserved(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, TITAN, 1, 0, 0);
    scene_submit(&scene, 1, (struct needs){ 1000, .gpus = 1, .time_ms = DAY_MS });
    scene_submit(&scene, 1, cpus(3, 0));
    scene_submit(&scene, 1, (struct needs){ 1000, .gpus = 1 });
    int64_t elephant = scene_submit(&scene, 1, cpus(2, 0));
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    assert_reason(&scene, elephant, REASON_CPUS, "Room is being kept");
}

static void test_a_lapse_ends_with_its_cause(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, 0, 0, 0, 0);
    scene_submit(&scene, 1, cpus(1, 0));
    scene_submit(&scene, 1, cpus(4, 0));
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS + DEFAULT_MAX_DRAIN_MS + 10 * MINUTE_MS);
    assert_reason(&scene, 2, REASON_CPUS, "has lapsed, for 4h more");
    scene_end(&scene, 1);
    int64_t next = scene_submit(&scene, 1, cpus(4, 0));
    scene_wait_until(&scene, scene.now + DEFAULT_PATIENCE_MS);
    assert_reason(&scene, next, REASON_CPUS, "Room is being kept");
}

static void test_two_extensions_do_not_share_the_same_spare_room(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(16, 0, 0, 0, 0);
    scene_submit(&scene, 1, cpus(10, HOUR_MS));
    scene_submit(&scene, 2, cpus(13, HOUR_MS));
    scene_wait_until(&scene, DEFAULT_PATIENCE_MS);
    int64_t first = scene_submit(&scene, 3, cpus(3, 5 * MINUTE_MS));
    int64_t second = scene_submit(&scene, 3, cpus(3, 5 * MINUTE_MS));
    assert_int_equal(edit_limit(&scene, first, cpus(3, 7 * DAY_MS), false), 0);
    assert_int_equal(edit_limit(&scene, second, cpus(3, 7 * DAY_MS), false), -EPERM);
}

static void test_brief_jobs_that_are_only_a_little_smaller_give_way(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(4, 0, 0, 0, 0);
    for (int i = 0; i < 20; i++)
        scene_submit(&scene, 1, cpus(3, 10 * MINUTE_MS));
    int64_t large = scene_submit(&scene, 1, cpus(4, 2 * HOUR_MS));
    for (int64_t id = 1; id <= 3; id++) {
        scene_wait_until(&scene, id * 4 * MINUTE_MS);
        scene_end(&scene, id);
    }
    assert_int_equal(scene.states[large], JOB_RUNNING);
}

static void test_a_long_chain_falls_without_recursion(void **state)
{
    enum { LINKS = 200000 };
    AUTO_SCENE struct scene scene = scene_new(1, 0, 0, 0, 0);
    struct needs needs = cpus(1, 0);
    struct actions actions;
    struct error err;
    for (int64_t id = 1; id <= LINKS; id++) {
        struct rules rules = { .after = { &(struct id_range){ id - 1, id - 1 }, 1 } };
        struct sched_job job = { id, .needs = &needs, .rules = &rules, .submission = id };
        assert_int_equal(sched_apply(scene.sched,
                                     &(struct sched_event){ EVENT_SUBMIT, .job = &job }, 0,
                                     &actions, &err),
                         0);
    }
    sched_apply(scene.sched, &(struct sched_event){ EVENT_CANCEL, 1 }, 0, &actions, &err);
    size_t cancelled = actions.count;
    do {
        sched_apply(scene.sched, &(struct sched_event){ EVENT_PASS }, 0, &actions, &err);
        cancelled += actions.count - 1;
        for (size_t i = 0; i + 1 < actions.count; i++)
            assert_int_equal(actions.items[i].reason->code, REASON_DEPENDENCY_FAILED);
    } while (actions.items[actions.count - 1].time == 0);
    assert_int_equal(cancelled, LINKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_what_ends_first_or_is_spare_passes),
        cmocka_unit_test(test_waiting_for_a_card_does_not_idle_the_cpus),
        cmocka_unit_test(test_each_kind_of_card_has_its_own_reservation),
        cmocka_unit_test(test_reservations_behind_an_endless_job_lapse_and_come_back),
        cmocka_unit_test(test_the_oldest_job_is_not_counted_on_to_end),
        cmocka_unit_test(test_waiting_for_a_card_leaves_the_cpus_to_be_reserved),
        cmocka_unit_test(test_a_lapse_ends_with_its_cause),
        cmocka_unit_test(test_room_is_kept_only_once_waiting_outweighs_its_cost),
        cmocka_unit_test(test_a_job_that_is_likely_to_be_brief_uses_the_gap),
        cmocka_unit_test(test_jobs_for_one_card_are_told_their_own_starts),
        cmocka_unit_test(test_only_an_administrator_extends_a_job_into_kept_room),
        cmocka_unit_test(test_two_extensions_do_not_share_the_same_spare_room),
        cmocka_unit_test(test_brief_jobs_that_are_only_a_little_smaller_give_way),
        cmocka_unit_test(test_a_long_chain_falls_without_recursion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
