/* Signal 0 only asks, so a guard that fails here harms nothing. */
#include <errno.h>
#include <unistd.h>

#include "base/os/process.h"
#include "unit.h"

static void test_numbers_with_a_wider_meaning_are_refused(void **state)
{
    (void)state;
    const pid_t numbers[] = { 1, 0, -1, -getpid() };
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        assert_int_equal(process_kill(numbers[i], 0), -EINVAL);
        assert_int_equal(process_kill_group(numbers[i], 0), -EINVAL);
    }
}

static void test_a_process_and_a_group_are_reached(void **state)
{
    (void)state;
    setpgid(0, 0);
    assert_int_equal(process_kill(getpid(), 0), 0);
    assert_int_equal(process_kill_group(getpid(), 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_with_a_wider_meaning_are_refused),
        cmocka_unit_test(test_a_process_and_a_group_are_reached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
