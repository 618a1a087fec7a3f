/* Partitions' members and time limits. */
#include "unit.h"

#include "scene.h"

enum { ANN = 1, BOB, USERS };
enum { DEBUG, LAB, OPEN, NODES };
enum { CARDS_EACH = 2 };

static const char *const names[NODES] = { "debug", "lab", "open" };

/* The partitions are alike but for their rules. */
static struct machine *ruled_machine(int64_t debug_ms)
{
    struct machine *machine = xcalloc(1, sizeof *machine);
    for (size_t i = 0; i < NODES; i++) {
        add_node(machine, names[i], 4, 16 * GIB);
        add_cards(machine, T4, CARDS_EACH);
    }
    machine->nodes[DEBUG].max_time_ms = debug_ms;
    strv_add(&machine->nodes[LAB].members, "@lab");
    return machine;
}

static struct user_standing in_lab(bool member)
{
    static char *groups[] = { "@lab", NULL };
    return (struct user_standing){ .names = { groups, member } };
}

static struct needs cards(int64_t count, int64_t time_ms)
{
    return (struct needs){ .cpu_milli = 1000, .gpus = count, .time_ms = time_ms };
}

static void test_room_is_reserved_only_where_the_job_may_run(void **state)
{
    AUTO_SCENE struct scene scene = { .sched = sched_new(ruled_machine(HOUR_MS), &SCHED_DEFAULTS) };
    struct user_standing member = in_lab(true);
    scene_apply(&scene, (struct sched_event){ EVENT_STANDING, ANN, .standing = &member });
    int64_t first = scene_submit(&scene, BOB, cards(1, 3 * HOUR_MS));
    int64_t large = scene_submit(&scene, BOB, cards(2, 3 * HOUR_MS));
    assert_int_equal(scene.first_card[first] / CARDS_EACH, OPEN);
    scene_wait_until(&scene, HOUR_MS);
    assert_int_equal(scene.states[scene_submit(&scene, BOB, cards(1, DAY_MS))], JOB_PENDING);
    assert_int_equal(scene.first_card[scene_submit(&scene, ANN, cards(2, 0))] / CARDS_EACH, LAB);
    assert_int_equal(scene.states[scene_submit(&scene, BOB, cards(2, HOUR_MS))], JOB_RUNNING);
    scene_end(&scene, first);
    assert_int_equal(scene.states[large], JOB_RUNNING);
    assert_int_equal(scene.first_card[large] / CARDS_EACH, OPEN);
}

enum { JOBS = 40 };

/* The rules, kept apart from the scheduler's. */
struct house {
    struct sched *sched;
    int64_t now, debug_ms;
    bool member[USERS];
    struct {
        int64_t user, time_ms;
        bool running, evicted;
    } jobs[JOBS + 1];
    int starts;
};

static int64_t pick(uint64_t *random, int64_t count)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*random >> 33) % count;
}

static void check_start(struct house *house, int64_t id, const char *partition)
{
    int64_t time_ms = house->jobs[id].time_ms;
    if (strcmp(partition, "debug") == 0)
        assert_true(time_ms && time_ms <= house->debug_ms);
    if (strcmp(partition, "lab") == 0)
        assert_true(house->member[house->jobs[id].user]);
    house->jobs[id].running = true;
    house->starts++;
}

static int tell(struct house *house, struct sched_event event)
{
    struct actions actions;
    int result = sched_apply(house->sched, &event, house->now, &actions, &(struct error){ 0 });
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_START)
            check_start(house, it->id, it->grant->node);
        house->jobs[it->id].evicted |= it->kind == ACTION_EVICT;
    }
    return result;
}

static void submit(struct house *house, int64_t id, uint64_t *random)
{
    int64_t user = ANN + pick(random, 2), node = pick(random, 3 * NODES);
    struct needs needs = cards(pick(random, 3), pick(random, 4) * HOUR_MS);
    needs.partition = node < NODES ? (char *)names[node] : NULL;
    house->jobs[id].user = user;
    house->jobs[id].time_ms = needs.time_ms;
    struct sched_job job = { id, user, (int)pick(random, 3), &needs, .submitted_at = house->now };
    bool barred = (node == LAB && !house->member[user]) ||
                  (node == DEBUG && (!needs.time_ms || needs.time_ms > house->debug_ms));
    assert_int_equal(tell(house, (struct sched_event){ EVENT_SUBMIT, .job = &job }),
                     barred ? -ERANGE : 0);
}

static void change_rules(struct house *house, uint64_t *random)
{
    int64_t user = ANN + pick(random, 2);
    struct user_standing standing = in_lab(house->member[user] = pick(random, 2));
    tell(house, (struct sched_event){ EVENT_STANDING, user, .standing = &standing });
    if (pick(random, 2))
        return;
    house->debug_ms = (1 + pick(random, 2)) * HOUR_MS;
    tell(house, (struct sched_event){ EVENT_MACHINE, .machine = ruled_machine(house->debug_ms) });
}

static void end(struct house *house, int64_t id)
{
    struct outcome outcome = { .reason.code =
                                   house->jobs[id].evicted ? REASON_PREEMPTED : REASON_NONE };
    if (!house->jobs[id].running)
        return;
    house->jobs[id].running = house->jobs[id].evicted = false;
    tell(house, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome });
}

/* With reservations and preemption, and rules that change while jobs wait. */
static void test_no_job_starts_against_the_rules(void **state)
{
    struct sched_settings settings = SCHED_DEFAULTS;
    settings.preemption.by_priority = true;
    for (uint64_t round = 0; round < ROUNDS(300); round++) {
        struct house house = { sched_new(ruled_machine(HOUR_MS), &settings), .debug_ms = HOUR_MS };
        uint64_t random = round;
        for (int64_t id = 1; id <= JOBS; id++) {
            house.now += pick(&random, 20) * MINUTE_MS;
            submit(&house, id, &random);
            tell(&house, (struct sched_event){ .kind = EVENT_PASS });
            if (!pick(&random, 4))
                change_rules(&house, &random);
            for (int i = 0; i < 4; i++)
                end(&house, 1 + pick(&random, id));
            tell(&house, (struct sched_event){ .kind = EVENT_PASS });
        }
        assert_true(house.starts > 5);
        sched_free(house.sched);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_room_is_reserved_only_where_the_job_may_run),
        cmocka_unit_test(test_no_job_starts_against_the_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
