/* usage.h - what a job uses, and whether that is too much memory. */
#pragma once

#include "shim/shim.h"

struct usage {
    int64_t began_at; /* on the steady clock */
    int64_t sampled_peak;
};

/* Whether a sample needs the family to be refreshed first. */
bool usage_needs_members(const struct shim *shim);

/* Returns false, and why, if the job must be killed for its memory. */
bool usage_sample(struct usage *usage, struct shim *shim, struct reason *ret);

/* Gives the outcome its reason, if it has none and the kernel has killed a process for memory. */
void usage_check_kills(struct shim *shim);

/* Completes the outcome, once the last process is gone and before the cgroup is. */
void usage_conclude(const struct usage *usage, struct shim *shim);
