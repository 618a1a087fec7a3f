/* lane.h - which cards a group may use, and the lane that follows from that. */
#pragma once

#include "sched/state.h"

/* Never fails: a filter that does not compile accepts no card. */
void lane_join(struct sched *sched, struct group *group);
void lane_leave(struct sched *sched, struct group *group);

/* For each card, whether it passes the filter and is in the partition. The caller frees it. */
bool *lane_usable_cards(struct sched *sched, const struct needs *needs);

/* Forgets which cards each filter accepts; for when the machine changes. */
void lane_forget_filters(struct sched *sched);

/* Appends bytes that are equal exactly for equal filters. */
void lane_filter_key(const struct card_filter *filter, struct strbuf *key);
