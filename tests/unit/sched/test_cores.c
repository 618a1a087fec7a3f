/* Exclusive cores, on two NUMA nodes of four cores: core N has the threads N and N + 8. */
#include "unit.h"

#include "base/random.h"
#include "scene.h"

enum { CPUS = 16, CORES = 8 };

static struct scene two_sockets(int64_t declared_cpus)
{
    struct machine *machine = xcalloc(1, sizeof *machine);
    add_node(machine, NULL, declared_cpus, 100 * GIB);
    add_cores(machine, 2, 4);
    add_cards(machine, T4, 1); /* on NUMA node 0 */
    return (struct scene){ .sched = sched_new(machine, &SCHED_DEFAULTS) };
}

static struct needs alone(int64_t cpus)
{
    return (struct needs){ .cpu_milli = cpus * 1000, .exclusive_cores = true };
}

static unsigned mask_of(const struct scene *scene, int64_t id)
{
    const struct grant *grant = sched_grant(scene->sched, id);
    unsigned mask = 0;
    for (size_t i = 0; grant && i < grant->n_cpu_ids; i++)
        mask |= 1U << grant->cpu_ids[i];
    return mask;
}

static const struct choice {
    const char *name;
    int64_t earlier[3], cpus, gpus;
    unsigned expected;
} choices[] = {
    { "whole cores of one node", { 0 }, 4, 0, 0xC0C0 },
    { "near the card", { 0 }, 4, 1, 0x0C0C },
    { "the node that is already in use", { 2 }, 2, 0, 0x4040 },
    { "one node rather than two", { 6 }, 4, 0, 0x0C0C },
    { "an odd thread from a split core", { 1 }, 3, 0, 0xC040 },
    { "whole cores though a thread is spare", { 1 }, 2, 0, 0x4040 },
    { "the last thread", { 8, 7 }, 1, 1, 0x0100 },
    { "more than a node", { 0 }, 10, 1, 0x8F8F },
    { "the whole machine", { 0 }, 16, 0, 0xFFFF },
};

static void test_choice(void **state)
{
    const struct choice *choice = *state;
    AUTO_SCENE struct scene scene = two_sockets(CPUS);
    for (const int64_t *cpus = choice->earlier; *cpus; cpus++)
        scene_submit(&scene, 1, alone(*cpus));
    struct needs needs = alone(choice->cpus);
    needs.gpus = choice->gpus;
    assert_int_equal(mask_of(&scene, scene_submit(&scene, 1, needs)), choice->expected);
}

static void test_others_move_before_it_starts(void **state)
{
    AUTO_SCENE struct scene scene = two_sockets(CPUS);
    int64_t sharer = scene_submit(&scene, 1, (struct needs){ .cpu_milli = 500 });
    struct needs needs = alone(4);
    struct actions actions;
    struct error err;
    sched_apply(
        scene.sched,
        &(struct sched_event){ EVENT_SUBMIT, .job = &(struct sched_job){ 2, .needs = &needs } }, 0,
        &actions, &err);
    sched_apply(scene.sched, &(struct sched_event){ .kind = EVENT_PASS }, 0, &actions, &err);
    assert_true(actions.items[0].kind == ACTION_MOVE && actions.items[0].id == sharer);
    assert_true(actions.items[1].kind == ACTION_START && actions.items[1].id == 2);
}

static void test_a_machine_declared_larger_keeps_a_shared_cpu(void **state)
{
    AUTO_SCENE struct scene scene = two_sockets(100);
    int64_t too_many = scene_submit(&scene, 1, alone(CPUS));
    assert_false(sched_grant(scene.sched, too_many)->exclusive);
    int64_t most = scene_submit(&scene, 1, alone(CPUS - 1));
    assert_int_equal(mask_of(&scene, most) ^ mask_of(&scene, too_many), 0xFFFF);
}

static void check_masks(const struct scene *scene, const struct needs *needs)
{
    unsigned taken = 0;
    for (int64_t id = 1; id <= scene->last_id; id++) {
        if (!needs[id].exclusive_cores || scene->states[id] != JOB_RUNNING)
            continue;
        assert_int_equal(__builtin_popcount(mask_of(scene, id)) * 1000, needs[id].cpu_milli);
        assert_int_equal(mask_of(scene, id) & taken, 0);
        taken |= mask_of(scene, id);
    }
    for (int64_t id = 1; id <= scene->last_id; id++)
        if (!needs[id].exclusive_cores && scene->states[id] == JOB_RUNNING)
            assert_true(mask_of(scene, id) && mask_of(scene, id) == (0xFFFF & ~taken));
}

static void test_no_cpu_is_ever_in_two_hands(void **state)
{
    for (uint64_t random = 1, round = 0; round < 300; round++) {
        AUTO_SCENE struct scene scene = two_sockets(CPUS);
        struct needs needs[SCENE_JOBS_MAX];
        while (scene.last_id < SCENE_JOBS_MAX - 1) {
            int64_t id = 1 + (int64_t)random_below(&random, (uint64_t)scene.last_id + 1);
            if (id <= scene.last_id && scene.states[id] == JOB_RUNNING) {
                scene_end(&scene, id);
            } else if (!random_below(&random, 6)) {
                struct needs *new = &needs[scene.last_id + 1];
                *new = alone(1 + (int64_t)random_below(&random, CORES));
                if (random_below(&random, 2))
                    *new = (struct needs){ .cpu_milli = new->cpu_milli / 4 };
                scene_submit(&scene, 1, *new);
            }
            check_masks(&scene, needs);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_others_move_before_it_starts),
        cmocka_unit_test(test_a_machine_declared_larger_keeps_a_shared_cpu),
        cmocka_unit_test(test_no_cpu_is_ever_in_two_hands),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_choice, choices);
    return failures;
}
