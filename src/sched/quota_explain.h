/* quota_explain.h - what quotas mean for a job, in words. */
#pragma once

#include "sched/state.h"

/* For a group that quota_ever_allows() does not. Fails with ERANGE. */
int quota_refuse(const struct sched *sched, const struct group *group, struct error *err);

/* False if neither a limit nor the quota for jobs that cannot be preempted is what it waits for. */
bool quota_explain_wait(const struct sched *sched, const struct group *group, struct reason *ret);

/* For a job with a claim; and for one that runs, though it is paused or being stopped. */
void quota_explain_claim(const struct sched *sched, const struct job *job, struct reason *ret);
void quota_explain_run(const struct job *job, struct reason *ret);

/* A sentence on why a job that lacks room does not take it from others; NULL if none is called for.
 * The caller frees it. */
char *quota_explain_standing(const struct sched *sched, const struct group *group, int64_t now);
