/* What bookings and maintenance do to jobs, one story at a time. */
#include "unit.h"

#include "lab.h"

#define H HOUR_MS

static struct needs timed(struct needs needs, int64_t time_ms)
{
    needs.time_ms = time_ms;
    return needs;
}

static struct needs in_class(struct needs needs)
{
    needs.booking = "Class";
    return needs;
}

static int64_t add_days(int64_t at, int days, const char *zone)
{
    (void)zone;
    return at + days * DAY_MS;
}

static int try_booking(struct lab *lab, struct booking booking, struct error *err)
{
    booking.needs.cpu_milli = booking.needs.cpus_given ? booking.needs.cpu_milli : 0;
    assert_int_equal(booking_complete_needs(&booking.needs, &(struct needs_defaults){ 0 }, err), 0);
    booking_list_periods(&booking, lab->now, add_days);
    int result = lab_apply(lab, (struct sched_event){ EVENT_BOOK, .booking = &booking }, err);
    free(booking.periods);
    lab_settle(lab);
    return result;
}

static struct booking cards(char *name, int64_t count, int64_t from, int64_t until)
{
    return (struct booking){ name, .needs.gpus = count, .first = { from, until } };
}

static struct booking weekly(struct booking booking)
{
    booking.repeat = REPEAT_WEEKLY;
    return booking;
}

static struct booking reboot(int64_t from, int64_t until)
{
    return (struct booking){
        "reboot",        .maker = "root",         .reason = "new driver", .maintenance = true,
        .part.name = "", .first = { from, until }
    };
}

static void book(struct lab *lab, struct booking booking)
{
    assert_int_equal(try_booking(lab, booking, &(struct error){ 0 }), 0);
}

static struct lab open_lab(int64_t cpus, size_t n_cards)
{
    struct lab lab = lab_new(cpus, n_cards);
    lab.settings.grace_ms = 30 * SECOND_MS;
    lab_open(&lab);
    return lab;
}

static struct reason why(const struct lab *lab, int64_t id)
{
    struct reason reason;
    sched_explain(lab->sched, id, lab->now, &reason);
    return reason;
}

#define assert_why(lab, id, part)                                                                  \
    do {                                                                                           \
        struct reason said = why(lab, id);                                                         \
        assert_contains(said.text, part);                                                          \
    } while (0)

static struct booking_view view_of(const struct lab *lab, const char *name)
{
    struct booking_view view;
    assert_true(sched_booking(lab->sched, name, &view));
    return view;
}

static void note_id(void *found, int64_t id, const struct needs *needs, int64_t since)
{
    (void)needs, (void)since;
    *(int64_t *)found = *(int64_t *)found * 100 + id;
}

static void note_name(void *found, const struct booking_view *view)
{
    *(const char **)found = view->booking->name;
}

static void test_jobs_run_right_up_to_it(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 2);
    book(&lab, cards("class", 1, 2 * H, 5 * H));
    int booked = (int)view_of(&lab, "CLASS").cards[0].card;
    int64_t brief = lab_submit(&lab, NULL, 1, timed(GPUS(1), 2 * H - 30 * SECOND_MS));
    assert_int_equal(lab.jobs[brief].first_card, booked);
    int64_t endless = lab_submit(&lab, NULL, 1, GPUS(1));
    assert_int_equal(lab.jobs[endless].state, JOB_RUNNING);
    lab_end(&lab, brief);
    int64_t late = lab_submit(&lab, NULL, 1, timed(GPUS(1), 2 * H));
    assert_int_equal(lab_reason(&lab, late), REASON_BOOKED);
    assert_why(&lab, late,
               "would overlap the booking class, which begins in 2h and lasts 3h. "
               "With a time limit under 1h59m it could go first");
    lab_wait_until(&lab, 5 * H - 1);
    assert_int_equal(lab.jobs[late].state, JOB_PENDING);
    lab_wait_until(&lab, 5 * H);
    assert_int_equal(lab.jobs[late].state, JOB_RUNNING);
}

static void test_what_cannot_be_booked_is_refused(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 4);
    struct error err;
    assert_int_equal(try_booking(&lab, cards("big", 5, H, 2 * H), &err), -ERANGE);
    assert_contains(err.text, "the booking needs 5 GPUs, but there are only 4");
    book(&lab, weekly(cards("class", 3, H, 2 * H)));
    assert_int_equal(try_booking(&lab, cards("demo", 2, 70 * DAY_MS, 71 * DAY_MS), &err), -EBUSY);
    assert_contains(err.text, "the weekly booking class, which begins in 70d1h");
    assert_false(sched_booking(lab.sched, "demo", &(struct booking_view){ 0 }));
    book(&lab, cards("demo", 4, 2 * H, 3 * H));
    assert_int_equal(lab_queue(&lab, NULL, in_class(GPUS(4)), &err), -ERANGE);
    assert_contains(err.text, "the booking class has 3 CPUs, 3 GPUs");
    struct needs needs = { .exclusive_cores = true };
    assert_int_equal(booking_complete_needs(&needs, &(struct needs_defaults){ 0 }, &err), -EINVAL);
}

static void test_cards_are_chosen_clear_of_jobs_and_replaced(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 3);
    lab_submit(&lab, NULL, 1, GPUS(1));
    int64_t longer = lab_submit(&lab, NULL, 1, timed(GPUS(1), 3 * H));
    int64_t brief = lab_submit(&lab, NULL, 1, timed(GPUS(1), H));
    book(&lab, cards("class", 1, 2 * H, 5 * H));
    assert_int_equal(view_of(&lab, "class").cards[0].card, lab.jobs[brief].first_card);

    struct drain all[3];
    for (int i = 0; i < 3; i++)
        all[i] = (struct drain){ .kind = DRAIN_CARD,
                                 .name = lab.machine->cards[lab.jobs[brief - i].first_card].uuid };
    lab_apply(&lab, (struct sched_event){ EVENT_DRAINS, .drains = &(struct drains){ all, 1 } },
              NULL);
    lab_settle(&lab);
    assert_int_equal(view_of(&lab, "class").cards[0].card, lab.jobs[longer].first_card);
    int64_t overrunners = 0;
    sched_each_overrunner(lab.sched, "class", note_id, &overrunners);
    assert_int_equal(overrunners, longer);
    int64_t student = lab_submit(&lab, NULL, 1, in_class(GPUS(1)));
    assert_why(&lab, student, "waits for its booking class, which begins in 2h");
    lab_wait_until(&lab, 2 * H);
    assert_why(&lab, student, "Job 2 started before it, and still holds");

    lab_apply(&lab, (struct sched_event){ EVENT_DRAINS, .drains = &(struct drains){ all, 3 } },
              NULL);
    lab_settle(&lab);
    assert_true(view_of(&lab, "class").is_short);
}

static void test_a_class_needs_no_quota(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = lab_new(16, 4);
    lab_project(&lab, "staff", 0, 4);
    lab_project(&lab, "students", 0, 0);
    lab.settings.per_user.gpus = 1;
    lab_open(&lab);
    book(&lab, cards("class", 4, H, 2 * H));
    struct needs needs = { .cpu_milli = 4000, .mem = 8 * GIB, .gpus = 1, .booking = "class" };
    int64_t last = lab_submit(&lab, "students", 5, needs);
    lab_wait_until(&lab, H);
    assert_int_equal(lab_running(&lab, "students"), 4);
    assert_int_equal(lab_reason(&lab, last), REASON_IN_BOOKING);
    assert_false(sched_is_over_quota(lab.sched, 1));
    lab.user = 1;
    lab_submit(&lab, "staff", 1, GPUS(1));
    lab_wait_until(&lab, 2 * H - 1);
    assert_int_equal(lab.evictions, 0);
    lab_wait_until(&lab, 2 * H);
    assert_int_equal(lab_running(&lab, "staff"), 1);
    assert_why(&lab, last, "Its booking class is over or cancelled");
}

static int lengthen(struct lab *lab, int64_t id, struct needs needs, struct error *err)
{
    struct sched_job job = { id, .user = lab->user, .needs = &needs };
    return lab_apply(lab, (struct sched_event){ EVENT_EDIT, .job = &job }, err);
}

static void test_only_jobs_within_limits_outlast_it(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = lab_new(8, 4);
    struct error err;
    lab.settings.per_user.gpus = 1;
    lab_open(&lab);
    book(&lab, cards("class", 4, 0, 3 * H));
    lab_wait_until(&lab, 2 * H);
    int64_t first = lab_submit(&lab, NULL, 1, in_class(GPUS(1)));
    int64_t second = lab_submit(&lab, NULL, 1, in_class(GPUS(1)));
    assert_int_equal(sched_time_limit(lab.sched, first), 0);
    assert_int_equal(sched_time_limit(lab.sched, second), H);
    assert_why(&lab, second, "cut to 1h, to end with its booking");

    int64_t late = lab_submit(&lab, NULL, 1, in_class(timed(GPUS(1), 2 * H)));
    assert_int_equal(lab_reason(&lab, late), REASON_USER_LIMIT);
    assert_why(&lab, late, "With a time limit under 1h it would end within its booking");
    int64_t brief = lab_submit(&lab, NULL, 1, in_class(timed(GPUS(1), H / 2)));
    assert_int_equal(lengthen(&lab, brief, in_class(timed(GPUS(1), H)), &err), 0);
    assert_int_equal(lengthen(&lab, brief, in_class(timed(GPUS(1), 9 * H)), &err), -EPERM);
    assert_contains(err.text, "outlast its booking");

    lab_end(&lab, brief);
    lab_apply(&lab, (struct sched_event){ EVENT_UNBOOK, .name = "class" }, NULL);
    lab_settle(&lab);
    assert_int_equal(sched_time_limit(lab.sched, second), H);
    lab_end(&lab, first);
    assert_int_equal(sched_time_limit(lab.sched, second), 0);
    assert_int_equal(lab.jobs[late].state, JOB_PENDING);
}

static void test_a_cut_is_named_when_it_stops_a_job(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 1);
    book(&lab, weekly(cards("class", 1, 0, H)));
    struct sched_event end = { EVENT_ENDED, lab_submit(&lab, NULL, 1, in_class(GPUS(1))),
                               .outcome = &(struct outcome){ .reason.code = REASON_TIME_LIMIT } };
    struct actions actions;
    assert_int_equal(sched_apply(lab.sched, &end, lab.now, &actions, &(struct error){ 0 }), 0);
    assert_contains(actions.items[0].outcome->reason.text, "its booking had cut to 6d23h");
}

static void test_a_jobs_grace_counts_as_overrunning(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 1);
    int64_t job = lab_submit(&lab, NULL, 1, timed(GPUS(1), H)), overrunners = 0;
    book(&lab, cards("class", 1, H + SECOND_MS, 2 * H));
    sched_each_overrunner(lab.sched, "class", note_id, &overrunners);
    assert_int_equal(overrunners, job);
}

static void test_a_projects_booking_adds_nothing_to_its_quota(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = lab_new(8, 4);
    lab_node(&lab, lab_project(&lab, "ml", 0, 2))->limit[lab_cards(&lab)] = 3 * WHOLE_CARD;
    lab_project(&lab, "bio", 0, 2);
    lab_open(&lab);
    struct booking booking = cards("class", 2, 0, 3 * H);
    booking.needs.project = "ml";
    book(&lab, booking);
    int64_t outside = lab_submit(&lab, "ml", 2, GPUS(1));
    int64_t inside = lab_submit(&lab, "ml", 2, in_class(timed(GPUS(1), H)));
    assert_int_equal(lab_reason(&lab, inside), REASON_PROJECT_LIMIT);
    assert_true(sched_is_over_quota(lab.sched, outside));
    lab_submit(&lab, "bio", 2, GPUS(1));
    assert_int_equal(lab_running(&lab, "bio"), 2);
    assert_int_equal(lab.jobs[inside].state, JOB_RUNNING);
}

static void test_a_student_with_no_limit_starts(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 2);
    book(&lab, weekly(cards("class", 2, H, 4 * H)));
    lab_wait_until(&lab, 2 * H);
    int64_t student = lab_submit(&lab, NULL, 1, in_class(GPUS(1)));
    assert_int_equal(sched_time_limit(lab.sched, student), 7 * DAY_MS - H - 30 * SECOND_MS);
    assert_why(&lab, student, "cut to 6d22h, to end before the weekly booking class");
    lab_wait_until(&lab, 4 * H);
    int64_t next = lab_submit(&lab, NULL, 1, in_class(GPUS(1)));
    assert_why(&lab, next, "which next begins in 6d21h");
    lab_apply(&lab, (struct sched_event){ EVENT_UNBOOK, .name = "class" }, NULL);
    lab_settle(&lab);
    assert_int_equal(sched_time_limit(lab.sched, student), 0);
    assert_int_equal(lab.jobs[next].state, JOB_RUNNING);
}

static void test_a_job_that_can_never_run_is_told(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 2);
    book(&lab, weekly(cards("class", 1, H, 4 * H)));
    assert_why(&lab, lab_submit(&lab, NULL, 1, GPUS(2)),
               "can never run: the longest limit that fits between bookings is 6d20h");
    int64_t later = lab_submit(&lab, NULL, 1, timed(GPUS(2), 6 * DAY_MS + 20 * H));
    assert_int_equal(why(&lab, later).estimated_start, 4 * H);
}

static void test_maintenance_wins_and_idles_nothing_before_it(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 2);
    book(&lab, cards("class", 1, 49 * H, 52 * H));
    book(&lab, reboot(48 * H, 50 * H));
    const char *hit = "";
    sched_each_hit(lab.sched, "reboot", note_name, &hit);
    assert_string_equal(hit, "class");
    assert_int_equal(try_booking(&lab, cards("demo", 1, 47 * H, 49 * H), &(struct error){ 0 }),
                     -EBUSY);
    int64_t student = lab_submit(&lab, NULL, 1, in_class(GPUS(1)));

    int64_t first = lab_submit(&lab, NULL, 1, timed(CPUS(4), 20 * H));
    int64_t large = lab_submit(&lab, NULL, 1, timed(CPUS(8), 40 * H));
    lab_wait_until(&lab, 7 * H);
    assert_int_equal(lab.jobs[lab_submit(&lab, NULL, 1, timed(CPUS(2), 30 * H))].state,
                     JOB_RUNNING);
    lab_wait_until(&lab, 20 * H);
    lab_end(&lab, first);
    assert_why(&lab, large, "maintenance by root (new driver), which begins in 1d4h and lasts 2h");
    assert_int_equal(lab.jobs[lab_submit(&lab, NULL, 1, timed(CPUS(2), 27 * H))].state,
                     JOB_RUNNING);
    lab_wait_until(&lab, 49 * H);
    assert_why(&lab, student, "kept for maintenance by root (new driver), which ends in 1h");
    lab_wait_until(&lab, 50 * H);
    assert_int_equal(lab.jobs[student].state, JOB_RUNNING);
}

static void test_a_reservation_leaves_booked_cards_to_short_jobs(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 4);
    book(&lab, weekly(cards("class", 2, 3 * DAY_MS, 3 * DAY_MS + H)));
    lab_submit(&lab, NULL, 1, GPUS(1));
    int64_t large = lab_submit(&lab, NULL, 1, GPUS(2)), reserved = 0;
    lab_wait_until(&lab, H);
    sched_each_reservation(lab.sched, note_id, &reserved);
    assert_int_equal(reserved, large);
    assert_false(
        sched_reservation_has_card(lab.sched, large, view_of(&lab, "class").cards[0].card));
    for (int i = 0; i < 2; i++)
        assert_int_equal(lab.jobs[lab_submit(&lab, NULL, 1, timed(GPUS(1), DAY_MS))].first_card,
                         view_of(&lab, "class").cards[i].card);
    assert_int_equal(sched_count(lab.sched, JOB_RUNNING), 3);
}

/* Each long job ends too near the class for the large one to follow it. */
static void test_a_weekly_booking_starves_no_large_job(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = open_lab(8, 2);
    book(&lab, weekly(cards("class", 1, 8 * DAY_MS, 8 * DAY_MS + H)));
    int64_t longer = lab_submit(&lab, NULL, 1, timed(GPUS(1), 7 * DAY_MS));
    lab.user = 1;
    int64_t large = lab_submit(&lab, NULL, 1, timed(GPUS(2), 2 * DAY_MS));
    lab.user = 2;
    lab_wait_until(&lab, 7 * DAY_MS);
    lab_end(&lab, longer);
    int64_t next = lab_submit(&lab, NULL, 1, timed(GPUS(1), 7 * DAY_MS));
    int64_t brief = lab_submit(&lab, NULL, 1, timed(GPUS(1), H));
    assert_int_equal(lab.jobs[brief].state, JOB_RUNNING);
    lab_end(&lab, brief);
    assert_int_equal(lab_reason(&lab, next), REASON_RESERVED);
    lab_wait_until(&lab, 8 * DAY_MS + H);
    assert_int_equal(lab.jobs[large].state, JOB_RUNNING);
}

static void test_a_job_is_not_paused_into_a_booking(void **state)
{
    (void)state;
    AUTO_LAB struct lab lab = lab_new(4, 1);
    lab_node(&lab, lab_project(&lab, "owner", 0, 1))->quota[RESOURCE_CPU] = 4000;
    lab_node(&lab, lab_project(&lab, "guest", 0, 1))->quota[RESOURCE_CPU] = 0;
    lab_open(&lab);
    book(&lab, cards("class", 1, 2 * H, 3 * H));
    lab_submit(&lab, "guest", 1, timed(GPUS(1), H));
    lab_submit(&lab, "owner", 1, timed(CPUS(4), 90 * MINUTE_MS));
    assert_int_equal(lab_running(&lab, "owner"), 1);
    assert_int_equal(lab.pauses, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_jobs_run_right_up_to_it),
        cmocka_unit_test(test_what_cannot_be_booked_is_refused),
        cmocka_unit_test(test_cards_are_chosen_clear_of_jobs_and_replaced),
        cmocka_unit_test(test_a_class_needs_no_quota),
        cmocka_unit_test(test_only_jobs_within_limits_outlast_it),
        cmocka_unit_test(test_a_cut_is_named_when_it_stops_a_job),
        cmocka_unit_test(test_a_jobs_grace_counts_as_overrunning),
        cmocka_unit_test(test_a_projects_booking_adds_nothing_to_its_quota),
        cmocka_unit_test(test_a_student_with_no_limit_starts),
        cmocka_unit_test(test_a_job_that_can_never_run_is_told),
        cmocka_unit_test(test_maintenance_wins_and_idles_nothing_before_it),
        cmocka_unit_test(test_a_reservation_leaves_booked_cards_to_short_jobs),
        cmocka_unit_test(test_a_weekly_booking_starves_no_large_job),
        cmocka_unit_test(test_a_job_is_not_paused_into_a_booking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
