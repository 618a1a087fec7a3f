/* unit.h - cmocka, the headers that it needs first, and a few more assertions. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr((text), (part)))                                                               \
            fail_msg("\"%s\" lacks \"%s\"", (text), (part));                                       \
    } while (0)

/* Runs `function` once for each row of `rows`, as a test named by the row's `name`, so that a
 * failure names its case and hides no other. Adds the number that failed to `failures`. */
#define RUN_TABLE(failures, function, rows)                                                        \
    do {                                                                                           \
        struct CMUnitTest table[COUNT_OF(rows)];                                                   \
        for (size_t row = 0; row < COUNT_OF(rows); row++)                                          \
            table[row] = (struct CMUnitTest){ .name = (rows)[row].name,                            \
                                              .test_func = (function),                             \
                                              .initial_state = (void *)&(rows)[row] };             \
        (failures) += cmocka_run_group_tests_name(#rows, table, NULL, NULL);                       \
    } while (0)

/* Sanitizers make the long random tests ten times slower, so there they do a fraction as much. */
#ifdef __SANITIZE_ADDRESS__
#define ROUNDS(count) ((count) / 6)
#else
#define ROUNDS(count) (count)
#endif
