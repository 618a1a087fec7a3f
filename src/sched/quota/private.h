/* private.h - for the files of quota/ alone. */
#pragma once

#include "sched/quota/quota.h"

/* A project's name as jobs give it. It outlasts reloads, and need not be in the tree. */
struct project {
    struct map_entry entry;
    char *name;
    struct recent_use ended; /* by attempts that are over */
};

static inline struct quota_state *own(struct sched *sched)
{
    return (struct quota_state *)sched->quota;
}

/* Updates each branch's `recent`, running jobs included, unless that was done within a minute. */
void recent_refresh(struct sched *sched);
