/* outside.h - cards that are used without tessel count as their users' and their projects'.
 *
 * That only makes jobs wait, or go later. Whether such a card is handed out is a matter of drains.
 */
#pragma once

#include "sched/queue/queue.h"

/* For EVENT_OUTSIDE. */
void outside_replace(struct sched *sched, const struct outside_stretches *uses);
/* Adds (+1) or removes (-1) them all in what users and projects have. */
void outside_charge(struct sched *sched, int sign);
