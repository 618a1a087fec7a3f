/* What cards that are used without tessel count against. */
#include "unit.h"

#include "lab.h"

enum { ANN = 1, BOB };

static struct lab two_projects(size_t cards, int64_t a, int64_t b)
{
    struct lab lab = lab_new(64, cards);
    lab_project(&lab, "A", 0, a);
    lab_project(&lab, "B", 0, b);
    lab.user = ANN;
    return lab;
}

/* Ann, of project A, on the first card since the time 0. */
static void tell(struct lab *lab, bool going_on)
{
    struct outside_stretch use = { .uid = ANN,
                                   .user = "ann",
                                   .project = "A",
                                   .fraction = WHOLE_CARD,
                                   .ended_at = lab->now,
                                   .going_on = going_on,
                                   .pid = 812,
                                   .process = "python" };
    memcpy(use.card, sched_machine(lab->sched)->cards[0].uuid, sizeof use.card);
    lab_apply(
        lab,
        (struct sched_event){ EVENT_OUTSIDE, .outside = &(struct outside_stretches){ &use, 1 } },
        NULL);
    lab_settle(lab);
}

static void test_limits_hold_until_it_ends(void **state)
{
    for (int of_project = 0; of_project <= 1; of_project++) {
        AUTO_LAB struct lab lab = two_projects(4, 2, 2);
        lab_node(&lab, 1)->limit[lab_cards(&lab)] = of_project ? 2 * WHOLE_CARD : UNBOUNDED;
        lab.settings.per_user.gpus = of_project ? 0 : 2;
        lab_open(&lab);
        tell(&lab, true);
        lab_apply(&lab, (struct sched_event){ EVENT_SETTINGS, .settings = &lab.settings }, NULL);
        int64_t last = lab_submit(&lab, "A", 2, GPUS(1));
        struct reason reason;
        sched_explain(lab.sched, last, lab.now, &reason);
        assert_int_equal(reason.code, of_project ? REASON_PROJECT_LIMIT : REASON_USER_LIMIT);
        assert_non_null(strstr(reason.text, "python (pid 812, user ann) on GPU 0"));

        struct quota_figures figures[DIMENSIONS_MAX];
        sched_quota_figures(lab.sched, 1, lab.now, figures);
        assert_int_equal(figures[dimension_of_cards(sched_machine(lab.sched))].held,
                         2 * WHOLE_CARD);
        assert_int_equal(figures[dimension_of_cards(sched_machine(lab.sched))].outside, WHOLE_CARD);
        tell(&lab, false);
        assert_int_equal(lab_running(&lab, "A"), 2);
    }
}

static void test_nothing_is_preempted_for_it(void **state)
{
    AUTO_LAB struct lab lab = two_projects(4, 2, 2);
    lab_open(&lab);
    lab_submit(&lab, "A", 2, GPUS(1));
    tell(&lab, true);
    struct drains drains = { &(struct drain){ .kind = DRAIN_CARD }, 1 };
    drains.items->name = (char *)sched_machine(lab.sched)->cards[3].uuid;
    lab_apply(&lab, (struct sched_event){ EVENT_DRAINS, .drains = &drains }, NULL);
    lab_submit(&lab, "B", 2, GPUS(1));
    lab_wait_until(&lab, DAY_MS);
    assert_int_equal(lab_running(&lab, "B"), 1);
    assert_int_equal(lab.evictions, 0);
}

/* While it goes on and afterwards; between users of one project, and between projects. */
static void test_others_go_first(void **state)
{
    for (int variant = 0; variant < 8; variant++) {
        bool used = variant & 1, going_on = variant & 2, same_project = variant & 4;
        AUTO_LAB struct lab lab = two_projects(1, 0, 0);
        lab_open(&lab);
        lab.user = BOB + 1;
        int64_t holder = lab_submit(&lab, "default", 1, CPUS(64));
        lab.now = 3 * DAY_MS;
        if (used)
            tell(&lab, going_on);
        lab.user = ANN;
        int64_t anns = lab_submit(&lab, "A", 1, GPUS(1));
        lab.user = BOB;
        int64_t bobs = lab_submit(&lab, same_project ? "A" : "B", 1, GPUS(1));
        lab_end(&lab, holder);
        assert_int_equal(lab.jobs[used ? bobs : anns].state, JOB_RUNNING);
    }
}

static void test_waiting_for_it_to_end_is_no_deadlock(void **state)
{
    AUTO_LAB struct lab lab = two_projects(4, 2, 2);
    lab.settings.per_user.gpus = 1;
    lab_open(&lab);
    tell(&lab, true);
    int64_t waiter = lab_submit(&lab, "A", 1, CPUS(1)), awaited = lab_submit(&lab, "A", 1, GPUS(1));
    struct reason reason;
    assert_int_equal(
        sched_find_deadlock(lab.sched, &(struct waiter){ waiter, &awaited, 1 }, 1, &reason), -1);
    assert_int_equal(lab_reason(&lab, awaited), REASON_USER_LIMIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_limits_hold_until_it_ends),
        cmocka_unit_test(test_nothing_is_preempted_for_it),
        cmocka_unit_test(test_others_go_first),
        cmocka_unit_test(test_waiting_for_it_to_end_is_no_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
