/* refusal.h - why needs can never be met, with what the machine does have. */
#pragma once

#include "sched/state.h"

/* For a group that cannot fit. Fails with EINVAL if its filter does not compile, else ERANGE. */
int refusal_explain(const struct sched *sched, const struct group *group, struct error *err);
/* Whether it wants more than the machine has, rather than breaking a rule or misnaming a thing. */
bool refusal_is_for_size(const struct sched *sched, const struct group *group);
