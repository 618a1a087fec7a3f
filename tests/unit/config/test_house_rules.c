/* Rules for partitions, projects and named users, and what `config show` makes of them. */
#include <inttypes.h>

#include "fixture.h"
#include "unit.h"

static char *describe_idle_rules(const struct machine *machine)
{
    struct strbuf out = { 0 };
    for (size_t i = 1; i < machine->quotas.n_nodes; i++) {
        const struct quota_node *it = &machine->quotas.nodes[i];
        strbuf_separate(&out, " ");
        strbuf_printf(&out, "%s=%" PRId64 "/%" PRId64 "%s", it->name, it->idle.warn_ms / MINUTE_MS,
                      it->idle.stop_ms / MINUTE_MS, it->idle.of_machine ? "*" : "");
    }
    return strbuf_take(&out);
}

static void test_idle_rules_are_inherited(void **state)
{
    assert_builds_and_round_trips("machine: {idle_gpu: {stop: 1h}}", HOST_THREE_CARDS,
                                  describe_idle_rules, "default=30/60*");
    assert_builds_and_round_trips(
        "machine: {idle_gpu: {warn: 10m, stop: 1h}}\n"
        "departments: {lax: {idle_gpu: off, projects: {a: {}, b: {idle_gpu: {stop: 4m}}}}}\n"
        "projects: {c: {}, d: {idle_gpu: {warn: 5m}}, e: {idle_gpu: OFF}}",
        HOST_THREE_CARDS, describe_idle_rules,
        "lax=0/0 a=0/0 b=2/4 c=10/60* d=5/0 e=0/0 default=10/60*");
}

/* For some users, their cards, licences, running jobs and hours, over usual limits of 2. */
static char *describe_limits(const struct machine *machine)
{
    static char *users[][3] = { { "ann", "@staff" }, { "@students" }, { "@students", "@staff" } };
    struct user_limits usual = {
        .resources[RESOURCE_FIRST_COUNTED] = 2, .gpus = 2, .jobs = 2, .max_time_ms = 2 * HOUR_MS
    };
    struct strbuf out = { 0 };
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        struct user_standing user = { .names = { users[i], users[i][1] ? 2 : 1 } };
        struct user_limits it = machine_user_limits(machine, &user, usual);
        strbuf_separate(&out, ", ");
        strbuf_printf(&out, "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " by %s", it.gpus,
                      it.resources[RESOURCE_FIRST_COUNTED], it.jobs, it.max_time_ms / HOUR_MS,
                      machine_limit_source(machine, &user, USER_LIMIT(gpus)).place);
    }
    return strbuf_take(&out);
}

static void test_named_limits_override_key_by_key(void **state)
{
    assert_builds_and_round_trips(
        "resources: {matlab: 4}\n"
        "limits:\n"
        "  users:\n"
        "    '@staff': {gpus: 6, resources: {matlab: unlimited}, max_time: unlimited}\n"
        "    ann: {gpus: 3}\n"
        "    '@students': {gpus: 1, running_jobs: 1, max_time: 1h}\n",
        HOST_THREE_CARDS, describe_limits,
        "3 0 2 0 by limits.users.ann, 1 2 1 1 by limits.users.@students, "
        "6 0 1 0 by limits.users.@staff");
}

static void test_every_new_section_survives_show(void **state)
{
    AUTO(hardware_free) struct hardware hardware = make_hardware(HOST_THREE_CARDS);
    AUTO(config_freep)
    struct config *config = load_valid(
        "machine: {cpus: 8, mem: 8G, gpus: [{name: T4}], login_gpus: deny, idle_gpu: {stop: 1h}}\n"
        "partitions: {debug: {cpus: 2, max_time: 1h, members: ['007', '@lab']}}\n"
        "limits: {users: {'null': {mem: unlimited, log_space: 1G, scratch: 1G, connections: 5}}}\n"
        "departments: {cs: {max_time: 2d, projects: {a: {budget: {amount: 12.5, per: week}}}}}\n"
        "prices: {currency: EUR, cpu: 0.01, gib: 0, gpus: {T4: 1.2}, since: 2026-01-01}\n"
        "hooks: {before_job: ./check, after_job: [sh, -c, 'a: b'], on_event: [x], timeout: 5s}\n"
        "bookings: {by: members}\n"
        "hosts: [gpu1, ann@gpu2]\n");
    AUTO_FREE char *yaml = yaml_of(config, &hardware);
    AUTO(config_freep) struct config *again = load_valid(yaml);
    AUTO_JSON json_t *before = config_to_json(config, &hardware);
    AUTO_JSON json_t *after = config_to_json(again, &hardware);
    assert_true(json_equal(before, after));
    assert_contains(yaml, "debug: {cpus: 2, max_time: 1h, members: [007, '@lab']}");
}

static const struct mistake_case {
    const char *name, *text, *message;
} mistakes[] = {
    { "zero", "limits: {users: {a: {gpus: 0}}}", "for no limit, write `unlimited`" },
    { "two names", "limits: {users: {'a, b': {gpus: 1}}}", "not one user or '@group'" },
    { "no group", "limits: {users: {'@': {gpus: 1}}}", "not one user or '@group'" },
    { "unknown key", "limits: {users: {a: {gpu: 1}}}", "did you mean 'gpus'" },
    { "members in one text", "partitions: {a: {members: 'u1, u2'}}", "write a list" },
    { "no time", "partitions: {a: {max_time: 0s}}", "more than 0" },
    { "idle_gpu on", "machine: {idle_gpu: on}", "or `off`" },
    { "idle_gpu at the top", "idle_gpu: {warn: 1h}", "under machine" },
};

static void test_mistake(void **state)
{
    const struct mistake_case *it = *state;
    struct config *config = NULL;
    struct error err;
    assert_int_equal(load_bytes(it->text, strlen(it->text), &config, &err), -EINVAL);
    assert_mistake(&err, 1, it->message);
}

static const struct misfit_case misfits[] = {
    { "unknown resource", "limits: {users: {a: {resources: {fpga: 1}}}}", 1,
      "limits.users.a.resources: there is no resource 'fpga'" },
};

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_idle_rules_are_inherited),
        cmocka_unit_test(test_named_limits_override_key_by_key),
        cmocka_unit_test(test_every_new_section_survives_show),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_mistake, mistakes);
    RUN_TABLE(failures, test_misfit, misfits);
    return failures != 0;
}
