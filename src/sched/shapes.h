/* shapes.h - what jobs with cards have asked for lately, as a guess at what the next will.
 *
 * Jobs of nearly the same size count as one shape, and only so many shapes are kept. So nothing
 * that goes through them costs more for a longer or more varied queue. */
#pragma once

#include "sched/state.h"

enum { SHAPES_MAX = 256 };

/* Counts the arrival of one of the group's jobs. */
void shapes_note(struct sched *sched, const struct group *group);

/* Around a change of machine: drop which cards each accepts, and work it out anew. */
void shapes_unbind(struct sched *sched);
void shapes_bind(struct sched *sched);

void shapes_forget(struct sched *sched);
