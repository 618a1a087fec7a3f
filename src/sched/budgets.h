/* budgets.h - what the scheduler has been told by EVENT_BUDGETS. */
#pragma once

struct sched;

/* "the project vision has spent its budget, which renews on ...", or NULL if it has not. The caller
 * frees it. A NULL project is the default one. */
char *sched_explain_budget(const struct sched *sched, const char *project);
