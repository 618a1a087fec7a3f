/* Finding jobs, and staged submissions, in a real database. */
#include "unit.h"

#include <stdio.h>
#include <unistd.h>

#include "base/random.h"
#include "store/store.h"

struct rig {
    char folder[32];
    char *file;
    struct store *store;
};

static void reopen(struct rig *rig)
{
    struct error err;
    store_close(TAKE(rig->store));
    assert_int_equal(store_open(rig->file, rig->file, &rig->store, &err), 0);
}

static void commit(const struct rig *rig)
{
    struct error err;
    assert_int_equal(store_commit(rig->store, &err), 0);
}

static int set_up(void **state)
{
    struct rig *rig = *state = xcalloc(1, sizeof *rig);
    snprintf(rig->folder, sizeof rig->folder, "/tmp/tessel-store-XXXXXX");
    rig->file = xasprintf("%s/db", mkdtemp(rig->folder));
    reopen(rig);
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct rig *rig = *state;
    store_close(rig->store);
    unlink(rig->file);
    free(rig->file);
    return rmdir(rig->folder);
}

/* Stores the first `stored` jobs of an array of `count`. */
static struct id_range submit(struct store *store, int64_t uid, const char *name, int64_t count,
                              int64_t stored)
{
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO_JSON json_t *json =
        json_pack("{s[ss] ss ss s[[iIi]] s{s[s]}}", "command", name, "{}", "cwd", "/", "name", name,
                  "array", 1, (json_int_t)count, 1, "context", "env", "A=b");
    struct error err;
    assert_int_equal(spec_from_json(json, &spec, &err), 0);
    struct stored_spec added = store_add_spec(
        store, &spec, &(struct submitter){ uid, "ann", .identity = &(struct identity){ 0 } });
    for (int64_t i = 0; i < stored; i++)
        store_add_job(store, &added, added.id + i, &(struct task){ .number = i + 1 }, JOB_PENDING,
                      1);
    return (struct id_range){ added.id, added.id + count - 1 };
}

static size_t count_all(struct store *store)
{
    AUTO(ids_free) struct ids ids = { 0 };
    store_select(store, &(struct selector){ 0 }, 0, JOB_ID_MAX, &ids);
    return ids.count;
}

static void assert_command(struct store *store, int64_t id, const char *program, const char *word)
{
    AUTO(job_record_free) struct job_record job;
    assert_true(store_load_job(store, id, JOB_FULL, &job));
    assert_string_equal(job.spec.command.items[0], program);
    assert_string_equal(job.spec.command.items[1], word);
}

static void test_each_job_has_its_own_command_in_any_order(void **state)
{
    struct store *store = ((struct rig *)*state)->store;
    submit(store, 1, "a", 2, 2);
    submit(store, 1, "b", 2, 2);
    assert_command(store, 2, "a", "2");
    assert_command(store, 1, "a", "1");
    assert_command(store, 4, "b", "2");
    assert_command(store, 1, "a", "1");
}

static void test_what_is_not_committed_is_gone(void **state)
{
    struct rig *rig = *state;
    submit(rig->store, 1, "a", 3, 3);
    commit(rig);
    submit(rig->store, 1, "b", 2, 2);
    reopen(rig);
    assert_int_equal(count_all(rig->store), 3);
    assert_int_equal(store_next_id(rig->store), 4);
}

static void test_staged_jobs_appear_at_once(void **state)
{
    struct store *store = ((struct rig *)*state)->store;
    submit(store, 1, "before", 1, 1);
    struct id_range ids = submit(store, 1, "many", 10, 10);
    store_stage(store, ids);
    submit(store, 2, "after", 1, 1);
    AUTO(job_record_free) struct job_record job;
    assert_false(store_load_job(store, ids.first, JOB_BRIEF, &job));
    assert_int_equal(count_all(store), 2);
    assert_int_equal(store_last_job(store, 1), 1);
    store_publish(store, ids);
    assert_int_equal(count_all(store), 12);
    assert_int_equal(store_last_job(store, 1), ids.last);
}

static void test_those_left_staged_are_deleted_and_others_keep_their_environment(void **state)
{
    struct rig *rig = *state;
    store_stage(rig->store, submit(rig->store, 1, "half", 10, 4));
    struct id_range kept = submit(rig->store, 1, "whole", 1, 1);
    store_stage(rig->store, submit(rig->store, 1, "half", 10, 10));
    commit(rig);
    reopen(rig);
    store_drop_staged(rig->store);
    assert_int_equal(count_all(rig->store), 1);
    AUTO(job_record_free) struct job_record job;
    assert_true(store_load_job(rig->store, kept.first, JOB_FOR_LAUNCH, &job));
    assert_string_equal(job.spec.context.env.items[0], "A=b");
}

static void test_a_scan_finds_what_a_select_did_when_it_began(void **state)
{
    struct store *store = ((struct rig *)*state)->store;
    uint64_t random = 1;
    for (int round = 0; round < 30; round++) {
        int64_t count = 1 + (int64_t)random_below(&random, 1500);
        struct id_range staged = submit(store, 1, round % 3 ? "a" : "b", count, count);
        store_stage(store, staged);
        submit(store, round % 2, "a", 3, 3);
        int64_t cut = 1 + (int64_t)random_below(&random, (uint64_t)staged.last);
        struct selector selector = { .ranges = (struct id_range[]){ { 1, cut / 2 + 1 },
                                                                    { cut + 2, JOB_ID_MAX } },
                                     .n_ranges = random_below(&random, 3),
                                     .name = random_below(&random, 2) ? "a" : NULL,
                                     .own = random_below(&random, 4) == 0 };
        AUTO(ids_free) struct ids expected = { 0 };
        AUTO(ids_free) struct ids found = { 0 };
        store_select(store, &selector, 0, JOB_ID_MAX, &expected);
        AUTO(scan_free) struct scan scan = store_begin_scan(store, 0);
        store_publish(store, staged);
        submit(store, 0, "a", 1, 1);
        while (store_scan(store, &selector, &scan, 1 + random_below(&random, 700), &found))
            continue;
        assert_int_equal(found.count, expected.count);
        assert_memory_equal(found.items, expected.items, found.count * sizeof *found.items);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_each_job_has_its_own_command_in_any_order),
        TEST(test_what_is_not_committed_is_gone),
        TEST(test_staged_jobs_appear_at_once),
        TEST(test_those_left_staged_are_deleted_and_others_keep_their_environment),
        TEST(test_a_scan_finds_what_a_select_did_when_it_began),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
