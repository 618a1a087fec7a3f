/* Worked cases of borrowing, fair share and reclaim. Unless said otherwise, a job takes one card,
 * may be preempted, and never ends. */
#include "unit.h"

#include "lab.h"

#define STATE(id) (lab.jobs[id].state)
#define FIRM_GPUS(count)                                                                           \
    ((struct needs){ .cpu_milli = 1000, .gpus = (count), .preemption = PREEMPTION_FORBIDDEN })

static struct lab two_projects(size_t cards, int64_t a, int64_t b)
{
    struct lab lab = lab_new(64, cards);
    lab_project(&lab, "A", 0, a);
    lab_project(&lab, "B", 0, b);
    return lab;
}

static void test_1_borrowing_and_a_limit(void **state)
{
    for (int limited = 0; limited <= 1; limited++) {
        AUTO_LAB struct lab lab = two_projects(8, 4, 4);
        lab_node(&lab, 1)->limit[lab_cards(&lab)] = limited ? 6 * WHOLE_CARD : UNBOUNDED;
        lab_open(&lab);
        lab_submit(&lab, "A", 10, GPUS(1));
        assert_int_equal(lab_running(&lab, "A"), limited ? 6 : 8);
        assert_int_equal(lab_reason(&lab, 10), limited ? REASON_PROJECT_LIMIT : REASON_GPUS);
        assert_false(sched_is_over_quota(lab.sched, 4));
        assert_true(sched_is_over_quota(lab.sched, 5));
    }
}

static void queue(struct lab *lab, const char *project, int count)
{
    while (count--)
        assert_int_equal(lab_queue(lab, project, GPUS(1), NULL), 0);
}

static void test_2_weights(void **state)
{
    for (int variant = 0; variant < 4; variant++) {
        bool modest = variant & 1, late = variant & 2;
        AUTO_LAB struct lab lab = two_projects(16, 4, 2);
        lab_node(&lab, 2)->weight_milli = 4000;
        lab_project(&lab, "C", 0, 2);
        lab_open(&lab);
        queue(&lab, "A", 20);
        if (late)
            lab_settle(&lab);
        lab_submit(&lab, "B", modest ? 5 : 20, GPUS(1));
        assert_int_equal(lab_running(&lab, "A"), modest ? 11 : 6);
        assert_int_equal(lab_running(&lab, "B"), modest ? 5 : 10);
        assert_int_equal(lab.evictions, late ? lab_running(&lab, "B") : 0);
    }
}

static void test_3_rounding(void **state)
{
    for (int late = 0; late <= 1; late++) {
        AUTO_LAB struct lab lab = two_projects(10, 0, 0);
        lab_project(&lab, "C", 0, 0);
        lab_open(&lab);
        for (const char *const *name = (const char *const[]){ "A", "B", "C", NULL }; *name;
             name++) {
            queue(&lab, *name, 10);
            if (late)
                lab_settle(&lab);
        }
        for (int cycle = 0; cycle < 100; cycle++, lab.now += HOUR_MS) {
            lab_settle(&lab);
            assert_int_equal(lab_running(&lab, "A"), 4);
            assert_int_equal(lab_running(&lab, "B"), 3);
            assert_int_equal(lab_running(&lab, "C"), 3);
        }
    }
}

static void test_3_history(void **state)
{
    AUTO_LAB struct lab lab = two_projects(8, 0, 0);
    lab_open(&lab);
    AUTO_JSON json_t *most = json_pack("[f f f]", 0.0, 0.0, 0.75);
    AUTO_JSON json_t *rest = json_pack("[f f f]", 0.0, 0.0, 0.25);
    const struct memo uses[] = { { "project:A", .value = most }, { "project:B", .value = rest } };
    for (size_t i = 0; i < COUNT_OF(uses); i++)
        lab_apply(&lab, (struct sched_event){ EVENT_RECALL, .memo = &uses[i] }, NULL);
    queue(&lab, "A", 10);
    lab_submit(&lab, "B", 10, GPUS(1));
    assert_int_equal(lab_running(&lab, "A"), 2);
    assert_int_equal(lab_running(&lab, "B"), 6);
}

static void test_what_was_held_becomes_history(void **state)
{
    AUTO_LAB struct lab lab = two_projects(8, 0, 0);
    lab_open(&lab);
    lab_submit(&lab, "A", 1, GPUS(8));
    lab_wait_until(&lab, 7 * DAY_MS);
    lab_end(&lab, 1);
    queue(&lab, "A", 10);
    lab_submit(&lab, "B", 10, GPUS(1));
    /* 63% of a week: weights of 0.37 and 1. */
    assert_int_equal(lab_running(&lab, "A"), 2);
}

static void test_4_sibling_reclaim(void **state)
{
    for (int64_t min_runtime = 0; min_runtime <= 600; min_runtime += 600) {
        AUTO_LAB struct lab lab = two_projects(8, 4, 4);
        lab.settings.preemption.min_runtime_ms = min_runtime * SECOND_MS;
        lab_open(&lab);
        lab_submit(&lab, "A", 8, GPUS(1));
        lab_wait_until(&lab, 100 * SECOND_MS);
        int64_t owner = lab_submit(&lab, "B", 1, GPUS(2));
        lab_wait_until(&lab, 599 * SECOND_MS);
        assert_int_equal(lab.evictions, min_runtime ? 0 : 2);
        lab_wait_until(&lab, 600 * SECOND_MS);
        for (int64_t id = 1; id <= owner; id++)
            assert_int_equal(STATE(id), id == 7 || id == 8 ? JOB_PENDING : JOB_RUNNING);
        lab_submit(&lab, "A", 1, GPUS(1));
        lab_end(&lab, owner);
        assert_true(lab.jobs[7].attempt == 2 &&
                    lab.jobs[8].attempt == 2); /* they kept their place */
    }
}

static struct lab two_departments(void)
{
    struct lab lab = lab_new(64, 8);
    size_t first = lab_department(&lab, "D1", 0, 4), second = lab_department(&lab, "D2", 0, 4);
    lab_project(&lab, "A", first, 2);
    lab_project(&lab, "B", first, 2);
    lab_project(&lab, "C", second, 4);
    return lab;
}

static void test_5_across_departments(void **state)
{
    AUTO_LAB struct lab lab = two_departments();
    lab_open(&lab);
    lab_submit(&lab, "A", 6, GPUS(1));
    lab.now += MINUTE_MS;
    lab_submit(&lab, "B", 2, GPUS(1));
    lab_submit(&lab, "C", 4, GPUS(1));
    assert_true(lab_running(&lab, "A") == 2 && lab_running(&lab, "B") == 2 &&
                lab_running(&lab, "C") == 4);
    assert_int_equal(lab.evictions, 4);
}

static void test_6_a_department_shields(void **state)
{
    AUTO_LAB struct lab lab = two_departments();
    lab_open(&lab);
    lab_submit(&lab, "A", 4, GPUS(1));
    lab_submit(&lab, "C", 4, GPUS(1));
    lab_submit(&lab, "C", 2, GPUS(1));
    assert_int_equal(lab.evictions, 0);
    lab_submit(&lab, "B", 2, GPUS(1));
    assert_true(lab_running(&lab, "A") == 2 && lab_running(&lab, "B") == 2 &&
                lab_running(&lab, "C") == 4);
    assert_int_equal(lab.evictions, 2);
}

static void test_siblings_borrow_first(void **state)
{
    AUTO_LAB struct lab lab = two_departments();
    lab_open(&lab);
    lab_submit(&lab, "C", 8, GPUS(1));
    lab_submit(&lab, "A", 8, GPUS(1));
    assert_true(lab_running(&lab, "A") == 4 && lab_running(&lab, "C") == 4);
}

static void test_a_quota_is_reclaimed_under_a_departments_limit(void **state)
{
    AUTO_LAB struct lab lab = two_departments();
    lab_node(&lab, 1)->limit[lab_cards(&lab)] = 5 * WHOLE_CARD;
    lab_open(&lab);
    lab_submit(&lab, "A", 8, GPUS(1));
    lab.slow_to_exit = true;
    int64_t owner = lab_submit(&lab, "B", 1, GPUS(2));
    assert_int_equal(lab_reason(&lab, owner), REASON_RECLAIMING);
    lab.slow_to_exit = false;
    lab_settle(&lab);
    assert_true(lab_running(&lab, "A") == 3 && STATE(owner) == JOB_RUNNING);
}

static void test_7_jobs_that_may_not_be_preempted(void **state)
{
    AUTO_LAB struct lab lab = two_projects(8, 2, 6);
    lab_open(&lab);
    lab_submit(&lab, "A", 3, FIRM_GPUS(1));
    lab_submit(&lab, "A", 1, GPUS(1));
    assert_true(lab_running(&lab, "A") == 3 && STATE(4) == JOB_RUNNING);
    assert_int_equal(lab_reason(&lab, 3), REASON_QUOTA);
    struct error err;
    assert_int_equal(lab_queue(&lab, "A", FIRM_GPUS(3), &err), -ERANGE);
    assert_contains(err.text, "the project A has a quota of 2 GPUs; add --preemptible");
    assert_int_equal(lab_queue(&lab, NULL, FIRM_GPUS(1), &err), -ERANGE);
    assert_contains(err.text, "the project default has a quota of 0 GPUs");
}

static void test_8_priority_stays_home(void **state)
{
    for (int by_priority = 0; by_priority <= 1; by_priority++) {
        AUTO_LAB struct lab lab = two_projects(4, 2, 2);
        lab.settings.preemption.by_priority = by_priority;
        lab_open(&lab);
        lab.priority = 50;
        lab_submit(&lab, "A", 2, GPUS(1));
        lab_submit(&lab, "B", 2, GPUS(1));
        lab.user++;
        lab_submit(&lab, "A", 1, GPUS(1));
        assert_int_equal(lab.evictions, 0);
        lab.priority = 75;
        int64_t urgent = lab_submit(&lab, "A", 1, GPUS(1));
        assert_int_equal(lab.evictions, by_priority);
        assert_int_equal(STATE(by_priority ? 2 : urgent), JOB_PENDING);
        assert_int_equal(STATE(by_priority ? urgent : 2), JOB_RUNNING);
    }
}

static void test_9_no_needless_victims(void **state)
{
    AUTO_LAB struct lab lab = two_projects(8, 5, 3);
    lab_open(&lab);
    for (const int *size = (const int[]){ 4, 3, 1, 0 }; *size; size++, lab.now += MINUTE_MS)
        lab_submit(&lab, "A", 1, GPUS(*size));
    lab_submit(&lab, "B", 1, GPUS(3));
    assert_true(lab.evictions == 1 && STATE(2) == JOB_PENDING && STATE(4) == JOB_RUNNING);
}

static void test_no_futile_eviction(void **state)
{
    AUTO_LAB struct lab lab = lab_new(32, 4);
    lab.machine->nodes[0].name = xstrdup("left");
    add_node(lab.machine, "right", 32, 100 * GIB);
    add_cards(lab.machine, RTX_3090, 4);
    lab_project(&lab, "A", 0, 4);
    lab_project(&lab, "B", 0, 4);
    lab_open(&lab);
    for (size_t node = 0; node < 2; node++) {
        struct needs firm = FIRM_GPUS(1), loose = GPUS(1);
        firm.partition = loose.partition = lab.machine->nodes[node].name;
        lab_submit(&lab, "A", 1, firm);
        lab_submit(&lab, "A", 3, loose);
    }
    lab_submit(&lab, "B", 1, GPUS(4));
    lab_wait_until(&lab, 3 * DAY_MS);
    assert_true(lab.evictions == 0 && lab_running(&lab, "A") == 8);
    assert_int_equal(STATE(lab_submit(&lab, "B", 1, CPUS(1))), JOB_RUNNING);
}

static void test_10_no_ping_pong(void **state)
{
    for (int size = 4; size <= 6; size += 2) {
        AUTO_LAB struct lab lab = two_projects(8, 4, 4);
        lab_open(&lab);
        lab_submit(&lab, "A", 1, GPUS(6));
        lab_submit(&lab, "B", 1, GPUS(size));
        for (int cycle = 0; cycle < 100; cycle++, lab.now += HOUR_MS)
            lab_settle(&lab);
        assert_int_equal(lab.evictions, size == 4);
        assert_int_equal(STATE(size == 4 ? 1 : 2), JOB_PENDING);
    }
}

static void test_11_several_resources(void **state)
{
    AUTO_LAB struct lab lab = lab_new(16, 4);
    lab_node(&lab, lab_project(&lab, "A", 0, 2))->quota[RESOURCE_CPU] = 4000;
    lab_node(&lab, lab_project(&lab, "B", 0, 2))->quota[RESOURCE_CPU] = 8000;
    lab_node(&lab, lab_project(&lab, "C", 0, 0))->quota[RESOURCE_CPU] = 4000;
    lab_open(&lab);
    lab_submit(&lab, "C", 1, GPUS(2));
    lab.now += MINUTE_MS;
    lab_submit(&lab, "A", 1, CPUS(8));
    lab_submit(&lab, "A", 1, GPUS(2));
    lab_submit(&lab, "B", 1, GPUS(2));
    assert_true(STATE(1) == JOB_PENDING && lab_running(&lab, "A") == 2 && STATE(4) == JOB_RUNNING);
    assert_true(lab.evictions == 1 && lab.pauses == 0);
}

static struct lab ten_cards(void)
{
    struct lab lab = lab_new(40, 4);
    add_cards(lab.machine, RTX_2080, 5);
    add_cards(lab.machine, TITAN, 1);
    return lab;
}

static void test_12_by_model(void **state)
{
    for (int choosy = 0; choosy <= 1; choosy++) {
        AUTO_LAB struct lab lab = ten_cards();
        size_t new = lab_model(&lab, "3090"), old = lab_model(&lab, "2080");
        int64_t *a = lab_node(&lab, lab_project(&lab, "A", 0, NONE))->quota;
        a[new] = 3 * WHOLE_CARD, a[old] = WHOLE_CARD;
        int64_t *b = lab_node(&lab, lab_project(&lab, "B", 0, NONE))->quota;
        b[new] = WHOLE_CARD, b[old] = 4 * WHOLE_CARD;
        lab_open(&lab);
        struct needs theirs = GPUS(1), ours = GPUS(2);
        theirs.filter.model = "3090";
        ours.filter.where = choosy ? "capability >= 8.0" : NULL;
        lab_submit(&lab, "B", 4, theirs);
        int64_t id = lab_submit(&lab, "A", 1, ours);
        assert_int_equal(STATE(id), JOB_RUNNING);
        assert_int_equal(lab.evictions, choosy ? 2 : 0);
        assert_int_equal(lab.jobs[id].first_card, choosy ? 2 : 4);
    }
}

static void test_the_right_cards_though_their_jobs_are_oldest(void **state)
{
    AUTO_LAB struct lab lab = ten_cards();
    lab_project(&lab, "A", 0, 8);
    lab_project(&lab, "B", 0, 2);
    lab_open(&lab);
    struct needs new = GPUS(1);
    new.filter.model = "3090";
    lab_submit(&lab, "A", 4, new);
    lab.now += HOUR_MS;
    lab_submit(&lab, "A", 6, GPUS(1));
    new.gpus = 2;
    lab_submit(&lab, "B", 1, new);
    assert_true(lab.evictions == 2 && STATE(3) == JOB_PENDING && STATE(4) == JOB_PENDING);
}

static void test_shares_count_as_fractions(void **state)
{
    AUTO_LAB struct lab lab = two_projects(2, 1, 1);
    lab_open(&lab);
    struct needs quarter = { .cpu_milli = 1000, .gpus = 1, .share_fraction = WHOLE_CARD / 4 };
    lab_submit(&lab, "A", 8, quarter);
    assert_true(!sched_is_over_quota(lab.sched, 4) && sched_is_over_quota(lab.sched, 5));
    lab_submit(&lab, "B", 1, (struct needs){ .cpu_milli = 1000, .gpus = 1, .share_mem = 12 * GIB });
    assert_int_equal(lab.evictions, 2);
    lab_submit(&lab, "B", 4, quarter);
    assert_true(lab_running(&lab, "A") == 4 && lab_running(&lab, "B") == 3);
}

static void test_a_claim_keeps_what_its_victims_free(void **state)
{
    AUTO_LAB struct lab lab = two_projects(4, 0, 2);
    lab_project(&lab, "C", 0, 2);
    lab_open(&lab);
    lab_submit(&lab, "A", 5, GPUS(1));
    lab.slow_to_exit = true;
    int64_t owner = lab_submit(&lab, "B", 1, GPUS(2));
    lab_end(&lab, 4);
    assert_int_equal(lab_reason(&lab, 5), REASON_RESERVED);
    assert_int_equal(lab_reason(&lab, 3), REASON_PREEMPTING);
    lab_apply(&lab, (struct sched_event){ EVENT_HOLD, .id = owner }, NULL);
    lab_settle(&lab);
    assert_true(STATE(5) == JOB_RUNNING && lab.evictions == 2);
}

static struct lab cpu_quotas(void)
{
    struct lab lab = lab_new(4, 1);
    lab_node(&lab, lab_project(&lab, "A", 0, NONE))->quota[RESOURCE_CPU] = 0;
    lab_node(&lab, lab_project(&lab, "B", 0, NONE))->quota[RESOURCE_CPU] = 4000;
    lab_open(&lab);
    return lab;
}

static void test_a_pause_frees_cpus_and_ends_before_new_borrowers_start(void **state)
{
    AUTO_LAB struct lab lab = cpu_quotas();
    lab_submit(&lab, "A", 1, CPUS(4));
    int64_t owner = lab_submit(&lab, "B", 1, CPUS(2)), newcomer = lab_submit(&lab, "A", 1, CPUS(1));
    assert_true(STATE(1) == JOB_PAUSED && STATE(owner) == JOB_RUNNING && lab.evictions == 0);
    assert_int_equal(lab_reason(&lab, newcomer), REASON_RESERVED);
    lab_end(&lab, owner);
    assert_true(STATE(1) == JOB_RUNNING && lab.jobs[1].attempt == 1 &&
                STATE(newcomer) == JOB_PENDING);
}

static void test_a_long_pause_does_not_idle_the_cpus(void **state)
{
    AUTO_LAB struct lab lab = cpu_quotas();
    lab_submit(&lab, "A", 1, CPUS(4));
    lab_submit(&lab, "B", 1, CPUS(2));
    int64_t newcomer = lab_submit(&lab, "A", 1, CPUS(1));
    lab_wait_until(&lab, DEFAULT_MAX_DRAIN_MS);
    assert_int_equal(STATE(newcomer), JOB_RUNNING);
}

static void test_a_paused_job_that_blocks_a_reservation_is_evicted(void **state)
{
    AUTO_LAB struct lab lab = cpu_quotas();
    lab_submit(&lab, "A", 1, (struct needs){ .cpu_milli = 4000, .gpus = 1 });
    lab_submit(&lab, "B", 1, CPUS(2));
    int64_t waiter = lab_submit(&lab, "B", 1, GPUS(1));
    lab_wait_until(&lab, DEFAULT_PATIENCE_MS - 1);
    assert_true(STATE(1) == JOB_PAUSED && STATE(waiter) == JOB_PENDING);
    lab_wait_until(&lab, DEFAULT_PATIENCE_MS);
    assert_true(STATE(1) == JOB_PENDING && STATE(waiter) == JOB_RUNNING);
}

static void test_a_borrowers_reservation_delays_no_job_within_quota(void **state)
{
    AUTO_LAB struct lab lab = two_projects(4, 1, 3);
    lab_open(&lab);
    lab_submit(&lab, "B", 1, GPUS(1));
    lab_submit(&lab, "A", 1, GPUS(4));
    lab_wait_until(&lab, 3 * DAY_MS);
    assert_int_equal(STATE(lab_submit(&lab, "B", 1, GPUS(1))), JOB_RUNNING);
}

static void test_the_borrower_that_also_holds_the_memory_goes(void **state)
{
    for (int own = 0; own <= 1; own++) {
        AUTO_LAB struct lab lab = two_projects(2, own, 2 - own);
        lab_open(&lab);
        lab_submit(&lab, "A", 1, (struct needs){ .cpu_milli = 1000, .gpus = 1, .mem = 80 * GIB });
        lab_wait_until(&lab, HOUR_MS);
        lab_submit(&lab, "A", 1, GPUS(1));
        lab_submit(&lab, "B", 1, (struct needs){ .cpu_milli = 1000, .gpus = 1, .mem = 50 * GIB });
        assert_true(STATE(2) == JOB_RUNNING && STATE(3) == JOB_RUNNING && lab.evictions == 1);
    }
}

static void test_quotas_beyond_the_machine_are_scaled(void **state)
{
    AUTO_LAB struct lab lab = two_projects(8, 12, 4);
    lab_open(&lab);
    assert_contains(lab.machine->quotas.warnings.items[0], "add up to 16 GPUs, but it has 8 GPUs");
    lab_submit(&lab, "A", 8, GPUS(1));
    lab_submit(&lab, "B", 4, GPUS(1));
    assert_true(lab_running(&lab, "A") == 6 && lab_running(&lab, "B") == 2);
}

static void test_an_end_that_is_heard_of_late_counts_as_it_was(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = lab_new(1, 0);
    lab_open(&lab);
    struct needs needs = { .cpu_milli = 1000 };
    struct outcome outcome = { .signal = -1, .ended_at = lab.now + HOUR_MS };
    int64_t id = lab_submit(&lab, NULL, 1, needs);
    lab.now += 3 * DAY_MS;
    lab_apply(&lab, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome }, NULL);
    struct reason reason;
    sched_explain(lab.sched, lab_submit(&lab, NULL, 2, needs), lab.now, &reason);
    assert_in_range(reason.estimated_start - lab.now, HOUR_MS - MINUTE_MS, HOUR_MS + MINUTE_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_end_that_is_heard_of_late_counts_as_it_was),
        cmocka_unit_test(test_1_borrowing_and_a_limit),
        cmocka_unit_test(test_2_weights),
        cmocka_unit_test(test_3_rounding),
        cmocka_unit_test(test_3_history),
        cmocka_unit_test(test_what_was_held_becomes_history),
        cmocka_unit_test(test_4_sibling_reclaim),
        cmocka_unit_test(test_5_across_departments),
        cmocka_unit_test(test_6_a_department_shields),
        cmocka_unit_test(test_siblings_borrow_first),
        cmocka_unit_test(test_a_quota_is_reclaimed_under_a_departments_limit),
        cmocka_unit_test(test_7_jobs_that_may_not_be_preempted),
        cmocka_unit_test(test_8_priority_stays_home),
        cmocka_unit_test(test_9_no_needless_victims),
        cmocka_unit_test(test_no_futile_eviction),
        cmocka_unit_test(test_10_no_ping_pong),
        cmocka_unit_test(test_11_several_resources),
        cmocka_unit_test(test_12_by_model),
        cmocka_unit_test(test_the_right_cards_though_their_jobs_are_oldest),
        cmocka_unit_test(test_shares_count_as_fractions),
        cmocka_unit_test(test_a_claim_keeps_what_its_victims_free),
        cmocka_unit_test(test_a_pause_frees_cpus_and_ends_before_new_borrowers_start),
        cmocka_unit_test(test_a_long_pause_does_not_idle_the_cpus),
        cmocka_unit_test(test_a_paused_job_that_blocks_a_reservation_is_evicted),
        cmocka_unit_test(test_a_borrowers_reservation_delays_no_job_within_quota),
        cmocka_unit_test(test_the_borrower_that_also_holds_the_memory_goes),
        cmocka_unit_test(test_quotas_beyond_the_machine_are_scaled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
