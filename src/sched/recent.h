/* recent.h - how much of the machine each project has held lately. */
#pragma once

#include "sched/state.h"

/* Finds or makes it; NULL is the default one. */
struct project *recent_find_project(struct sched *sched, const char *name);
void recent_forget_projects(struct sched *sched);

void recent_restore(struct sched *sched, const struct recent_use *use);
/* Before the run is closed. */
void recent_note_end(struct sched *sched, const struct run *run);

/* Brings each branch's `recent` up to date, running jobs included, unless that was done just now.
 */
void recent_refresh(struct sched *sched);
