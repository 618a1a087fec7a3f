/* turns.h - which users have had their turn?
 *
 * Strict turns would put a user's brief job behind everybody else's long ones, merely for another
 * that is running. So users compete by the length of their jobs, until one is ahead: they hold more
 * than the mean of those who wait in their project, and either an equal part of the whole machine
 * or the fruits of a long run of starts. Under lasting contention shares so come out equal. */
#pragma once

#include "sched/state.h"

/* The user's largest part of any one resource. */
double turns_share(const struct sched *sched, const struct user *user);

/* Works out who is ahead. */
void turns_plan(struct sched *sched);

/* Once the job has left the queue. */
void turns_note_start(const struct sched *sched, const struct job *job);
