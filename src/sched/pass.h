/* pass.h - start every job that fits, in order. */
#pragma once

#include "sched/state.h"

void pass_run(struct sched *sched, int64_t now);
