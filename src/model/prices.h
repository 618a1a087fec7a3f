/* prices.h - what an hour of each resource costs, and what a project may spend. */
#pragma once

#include <stdint.h>

struct prices {
    char *currency; /* may be NULL */
};

struct budget {
    int64_t amount;
};
