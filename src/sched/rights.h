/* rights.h - who may take room from whom. */
#pragma once

#include "sched/state.h"

/* What a job asks of others. */
struct plea {
    const struct group *group;
    enum right right;
    int64_t wants[DIMENSIONS_MAX];
};

/* Lowers `fence` to what a job of the project can take by that right. */
void rights_fence(const struct sched *sched, const struct branch *project, enum right right,
                  int64_t *fence);

/* Whether the right could ever reach the run, for some job of the project. It is quick, and needs
 * share_plan(). */
bool rights_may_reach(const struct sched *sched, const struct branch *project, enum right right,
                      const struct run *run);

/* Whether a run that it may reach has to give up this dimension, as the tallies stand. */
bool rights_prevail(const struct sched *sched, const struct plea *plea, const struct run *run,
                    size_t dimension);

/* Whether the run's project has more of it than its fair share, so that it will not claim it back.
 */
bool rights_over_share(const struct run *run, size_t dimension);

/* When time alone next brings a run within reach; NEVER if it will not. */
int64_t rights_next_change(const struct sched *sched);
