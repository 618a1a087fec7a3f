/* slice.h - a share of the machine, on its way to becoming a node. Owns nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct slice {
    const char *name; /* NULL for the whole pool */
    int64_t cpu_milli, mem;
    size_t first_card, n_cards;
};
