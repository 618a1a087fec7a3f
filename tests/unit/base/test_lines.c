#include <unistd.h>

#include "base/os/file.h"
#include "base/os/lines.h"
#include "unit.h"

enum { LIMIT = 80 }; /* bytes, and so 10 values */

static const struct line_case {
    const char *name, *text;
    int result;
} cases[] = {
    { "as many values as allowed", "[1,2,3,4,5,6,7]\n", 0 },
    { "one more", "[1,2,3,4,5,6,7,8]\n", -EMSGSIZE },
    { "containers count for more", "[{},{}]\n", -EMSGSIZE },
    { "each line counts afresh", "[1,2,3,4,5,6,7]\n[1,2,3,4,5,6,7]\n", 0 },
    { "text does not count", "[\"[[[\\\"{{{,,,\"]\n", 0 },
    { "an escaped backslash hides nothing", "[\"\\\\\",{},{}]\n", -EMSGSIZE },
    { "nor does a quote on an earlier line", "\"\\\n[{},{}]\n", -EMSGSIZE },
};

static int fill_in_pieces(const char *text, size_t piece)
{
    AUTO(lines_free) struct lines lines = { 0 };
    int ends[2], result = 0;
    assert_int_equal(pipe(ends), 0);
    for (size_t at = 0; result == 0 && at < strlen(text); at += piece) {
        fd_write_all(ends[1], text + at, strnlen(text + at, piece));
        result = lines_fill(&lines, ends[0], LIMIT);
    }
    close(ends[0]);
    close(ends[1]);
    return result;
}

static void test_values_are_bounded(void **state)
{
    const struct line_case *row = *state;
    assert_int_equal(fill_in_pieces(row->text, 1), row->result);
    assert_int_equal(fill_in_pieces(row->text, LIMIT), row->result);
}

int main(void)
{
    int failures = 0;
    RUN_TABLE(failures, test_values_are_bounded, cases);
    return failures != 0;
}
