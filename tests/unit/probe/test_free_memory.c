/* Free memory, read from made-up /proc and cgroup trees. */
#include "base/text/units.h"
#include "host/probe/free_memory.h"
#include "scratch.h"
#include "unit.h"

static void test_the_least_that_is_left_counts(void **state)
{
    const char *root = scratch_reset();
    assert_int_equal(free_memory(root), INT64_MAX);
    scratch_write("proc/meminfo",
                  "MemTotal:  8388608 kB\nMemFree:  1 kB\nMemAvailable:    1048576 kB\n");
    assert_int_equal(free_memory(root), GIB);
    scratch_write("proc/spl/kstat/zfs/arcstats",
                  "name  type data\nc_min   4    1000\nc_max   4   9\nsize    4    6000\n");
    assert_int_equal(free_memory(root), GIB + 5000);

    scratch_write("proc/self/cgroup", "0::/a/b\n");
    scratch_write("proc/self/mountinfo", "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
    scratch_write("cg/a/b/memory.max", "max\n");
    scratch_write("cg/a/memory.max", "10000\n");
    scratch_write("cg/a/memory.stat", "anon 3000\nfile 6000\nshmem 1000\n");
    assert_int_equal(free_memory(root), 6000);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_the_least_that_is_left_counts) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
