/* budgets.h - records the prices in force, and what each project has spent of its budget.
 *
 * Nothing else is stored: the attempts are counted by the same meter as for a report, whole before
 * the daemon's first pass, and in slices after a reload and when a period turns. */
#pragma once

#include "daemon/core/service.h"

extern const struct service budgets_service;

/* Brings the figures up to the moment. Otherwise they are up to a few seconds old. While a count is
 * under way, it does a slice of that, and returns false if more is left. */
bool budgets_refresh(struct daemon *daemon);

/* For a position in the machine's quotas; null if that has no budget. During a count, its `spent`
 * and `left` are null. */
json_t *budget_json(const struct daemon *daemon, size_t node);
