/* away.h - jobs for other engines. They wait here for their dependencies and their turn in an
 * array, and then hold nothing of this machine's. Their states follow the engine's. */
#pragma once

#include "sched/state.h"

void away_send_ready(struct sched *sched);
/* To a job that has been sent. */
int away_apply(struct sched *sched, struct job *job, const struct sched_event *event,
               struct error *err);
void away_explain(const struct job *job, struct reason *ret);
