/* user_limits.h - the most that the running jobs of any one user may hold. 0 means no limit. */
#pragma once

#include "model/machine.h"

struct user_limits {
    int64_t resources[RESOURCE_FIRST_COUNTED + COUNTED_MAX]; /* as the machine numbers them */
    int64_t gpus;                                            /* shares count as their fractions */
    int64_t jobs;
};
