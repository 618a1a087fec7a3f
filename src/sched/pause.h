/* pause.h - jobs that have given up their CPUs and keep all else. */
#pragma once

#include "sched/state.h"

/* Resumes the first paused job that has room, if there is one. */
bool pause_resume_one(struct sched *sched);

/* Books the CPUs that paused jobs wait for, which new borrowers must leave them. */
void pause_book_awaited(const struct sched *sched, struct ledger *ledger);
/* A paused job on whose account they are kept now; 0 if there is none. */
int64_t pause_find_awaiting(const struct sched *sched);

/* When that next changes by time alone; NEVER if it will not. */
int64_t pause_next_change(const struct sched *sched);

static inline bool pause_is_waiting(const struct run *run)
{
    return run->paused && !run_is_leaving(run);
}
