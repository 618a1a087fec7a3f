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

/* Completes the outcome, once the last process is gone and before the cgroup is. */
void usage_conclude(const struct usage *usage, struct shim *shim);
