/* memo.h - one thing that the scheduler has learnt or decided, to be given back after a restart. */
#pragma once

#include "base/json/json.h"

/* Only the scheduler reads the value. Its times are relative to `at`, so that moving `at` restates
 * them all after the clock has stepped. */
struct memo {
    const char *key;
    int64_t at;
    json_t *value; /* NULL to forget the key */
};
