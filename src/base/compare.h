/* compare.h - ascending order, for qsort() and bsearch(). */
#pragma once

#include <stdint.h>

static inline int compare_int64s(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static inline int compare_ints(const void *left, const void *right)
{
    const int *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}
