#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/os/file.h"
#include "host/exec/record.h"

/* As version 1 shims write it; they may still be running under any later daemon. */
#define MARK                                                                                       \
    "\n{\"v\":1,\"mark\":{\"shim\":{\"pid\":10,\"start\":5},\"reaper\":{\"pid\":10,\"start\":5},"  \
    "\"first\":{\"pid\":11,\"start\":6}}}\n"
#define OUTCOME                                                                                    \
    "\n{\"v\":1,\"outcome\":{\"exit_code\":7,\"signal\":null,\"reason\":null,\"ended_at\":99,"     \
    "\"cpu_ms\":1,\"mem_peak\":null}}\n"

static struct record read_fd(int fd)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    struct record record;
    assert_int_equal(record_read(path, &record), 0);
    return record;
}

static void test_a_write_cut_anywhere_counts_as_unwritten(void **state)
{
    static const char whole[] = MARK OUTCOME;
    for (size_t length = 0; length < sizeof whole; length++) {
        AUTO_CLOSE int fd = memfd_create("record", 0);
        assert_int_equal(fd_write_all(fd, whole, length), 0);
        struct record record = read_fd(fd);
        assert_int_equal(record.marked, length >= strlen(MARK));
        assert_int_equal(record.first.pid, record.marked ? 11 : 0);
        assert_int_equal(record.ended, length == strlen(whole));
        assert_int_equal(record.outcome.exit_code, record.ended ? 7 : -1);

        struct outcome again = OUTCOME_UNKNOWN;
        again.signal = 9;
        assert_int_equal(record_write_outcome(fd, &again), 0);
        assert_int_equal(read_fd(fd).outcome.signal, 9);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_write_cut_anywhere_counts_as_unwritten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
