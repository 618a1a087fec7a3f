/* private.h - for the files of quota/ alone. */
#pragma once

#include "sched/quota/quota.h"

/* A project's name as jobs give it. It outlasts reloads, and need not be in the tree. */
struct project {
    struct map_entry entry;
    char *name;
    int64_t at;
    double parts[RECENT_KINDS]; /* of the machine, as of then, by attempts that are over */
};

static inline struct quota_state *own(struct sched *sched)
{
    return (struct quota_state *)sched->quota;
}

/* Updates each branch's `recent`, running jobs included, once for each tick and each end. */
void recent_refresh(struct sched *sched);
