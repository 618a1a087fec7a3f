/* verdict.h - what a policy script has said. */
#pragma once

#include "sched/state.h"

struct note {
    struct map_entry entry;
    int64_t id;
    bool picked;
    char *reason;
};

/* Starts the picked jobs that fit. One that does not is not remembered as due: by the time it has
 * room the script may think otherwise. It only earns a reservation against later picks. */
void verdict_apply(struct sched *sched, const struct verdict *verdict);

void verdict_forget(struct sched *sched);
