#include "host/exec/family.h"
#include "unit.h"

/* As from a record with no shim in it. Nothing is signalled here. */
static void test_sessions_0_and_1_are_nobodys_job(void **state)
{
    (void)state;
    for (pid_t session = 0; session <= 1; session++) {
        struct family family = { .cgroup = &(struct cgroup){ 0 },
                                 .mark = xstrdup("TESSEL_JOB_MARK=none"),
                                 .session = session,
                                 .session_is_sure = true };
        family_refresh(&family);
        assert_int_equal(family.members.count, 0);
        family_free(&family);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_sessions_0_and_1_are_nobodys_job) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
