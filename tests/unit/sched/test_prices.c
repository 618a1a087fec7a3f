/* What placement learns from the jobs that it has seen. */
#include "unit.h"

#include "scene.h"
#include "sched/place/place.h"

static const struct needs any_card = { .cpu_milli = 1000, .gpus = 1 };

static void come_and_go(struct scene *scene, int count, struct needs needs)
{
    for (int i = 0; i < count; i++)
        scene_end(scene, scene_submit(scene, 1, needs));
}

static int card_for(struct scene *scene, struct needs needs)
{
    int64_t id = scene_submit(scene, 1, needs);
    assert_int_equal(scene->states[id], JOB_RUNNING);
    return scene->first_card[id];
}

static struct needs share(int64_t percent)
{
    return (struct needs){ 1000, .gpus = 1, .share_fraction = WHOLE_CARD / 100 * percent };
}

static void test_a_model_in_demand_grows_dear(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(16, RTX_3090, 4, RTX_2080, 4);
    const struct needs by_name = { 1000, .gpus = 1, .filter.model = "2080" };
    come_and_go(&scene, 3, by_name);
    assert_true(card_for(&scene, any_card) >= 4);
    come_and_go(&scene, 30, by_name);
    assert_true(card_for(&scene, any_card) < 4);
}

static void test_jobs_that_take_any_card_leave_a_scarce_one_dear(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(16, TITAN, 1, RTX_2080, 4);
    come_and_go(&scene, 50, any_card);
    for (int i = 0; i < 4; i++)
        assert_int_not_equal(card_for(&scene, any_card), 0);
}

static void test_a_share_spares_the_gap_that_common_jobs_fit(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(16, UNIFIED, 2, 0, 0);
    come_and_go(&scene, 10, share(30));
    assert_int_equal(card_for(&scene, share(70)), 0);
    assert_int_equal(card_for(&scene, share(55)), 1);
    assert_int_equal(card_for(&scene, share(10)), 1); /* though the other is the tighter fit */
}

/* Two partitions of two cards, with 8 and 12 CPUs. */
static struct machine *two_partitions(void)
{
    struct machine *machine = xcalloc(1, sizeof *machine);
    add_node(machine, "small", 8, 100 * GIB);
    add_cards(machine, T4, 2);
    add_node(machine, "large", 12, 100 * GIB);
    add_cards(machine, T4, 2);
    return machine;
}

static void test_a_job_leaves_the_other_cards_their_cpus(void **state)
{
    const struct needs greedy = { 7000, .gpus = 1 };
    AUTO_SCENE struct scene scene = { .sched = sched_new(two_partitions(), &SCHED_DEFAULTS) };
    come_and_go(&scene, 10, (struct needs){ 4000, .gpus = 1 });
    assert_true(card_for(&scene, greedy) >= 2);
}

static void test_a_reload_forgets_nothing(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(16, T4, 1, 0, 0);
    come_and_go(&scene, 10, (struct needs){ 4000, .gpus = 1 });
    scene_apply(&scene, (struct sched_event){ EVENT_MACHINE, .machine = two_partitions() });
    assert_true(card_for(&scene, (struct needs){ 7000, .gpus = 1 }) >= 2);
}

static void submit_held(struct scene *scene, int64_t id, struct needs needs)
{
    struct sched_job job = { .id = SCENE_JOBS_MAX + id, .needs = &needs, .state = JOB_HELD };
    struct sched_event event = { EVENT_SUBMIT, .job = &job };
    struct actions actions;
    struct error err;
    assert_int_equal(sched_apply(scene->sched, &event, 0, &actions, &err), 0);
}

static void test_endless_variety_crowds_out_no_common_shape(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(64, RTX_3090, 4, RTX_2080, 4);
    for (int64_t i = 1; i <= 10000; i++) {
        struct needs odd = { 1 + i * 7919 % 8000, .mem = GIB << i % 4, .gpus = 1 + i % 3 };
        struct needs common = { 1000, .gpus = 1, .filter.model = "2080" };
        submit_held(&scene, i, i % 5 ? odd : common);
    }
    assert_int_equal(map_count(&scene.sched->place->prices.shapes), SHAPES_MAX);
    assert_true(card_for(&scene, any_card) < 4);
}

static void test_old_demand_fades(void **state)
{
    AUTO_SCENE struct scene scene = scene_new(64, RTX_3090, 4, RTX_2080, 4);
    for (int64_t i = 1; i <= 18000; i++)
        submit_held(&scene, i,
                    (struct needs){ 1000, .gpus = 1, .filter.model = i < 12000 ? "2080" : "3090" });
    assert_true(card_for(&scene, any_card) >= 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_model_in_demand_grows_dear),
        cmocka_unit_test(test_jobs_that_take_any_card_leave_a_scarce_one_dear),
        cmocka_unit_test(test_a_share_spares_the_gap_that_common_jobs_fit),
        cmocka_unit_test(test_a_job_leaves_the_other_cards_their_cpus),
        cmocka_unit_test(test_a_reload_forgets_nothing),
        cmocka_unit_test(test_endless_variety_crowds_out_no_common_shape),
        cmocka_unit_test(test_old_demand_fades),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
