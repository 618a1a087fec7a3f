/* explain.h - reasons, refusals and the other answers that sched.h offers about the queue.
 *
 * This part has no state. It asks the same functions that decide, so that its words are true. */
#pragma once

#include "sched/calendar/calendar.h"

/* refusal.c */

/* Says why a group can never fit. Fails with EINVAL if its filter does not compile, else ERANGE. */
int refusal_explain(const struct sched *sched, const struct group *group, struct error *err);
/* Whether it wants more than the machine has, rather than breaking a rule or misnaming a thing. */
bool refusal_is_for_size(const struct sched *sched, const struct group *group);

/* estimate.c */

/* When a ready job is likely to start on the node, from history and the jobs before it; NEVER if
 * no job's end makes room, or nothing says when. `behind` is the reservation that keeps it from
 * free room, or NULL. */
int64_t estimate_start(const struct sched *sched, const struct job *job, size_t node,
                       const struct reservation *behind, int64_t now);

/* quotas.c */

/* For a group that quota_ever_allows() rejects. Fails with ERANGE. */
int quota_refuse(const struct sched *sched, const struct group *group, struct error *err);
/* False unless it waits for a project's limit, or for the quota on non-preemptible jobs. */
bool quota_explain_wait(const struct sched *sched, const struct group *group, struct reason *ret);
/* For a waiting job that would now be refused, perhaps only until its project's budget renews. */
void quota_explain_unfit(const struct sched *sched, const struct group *group,
                         const struct error *refusal, struct reason *ret);
void quota_explain_claim(const struct sched *sched, const struct job *job, struct reason *ret);
/* For a job that has started, and may be paused or being stopped. */
void quota_explain_run(const struct job *job, struct reason *ret);
/* A sentence on why a job that lacks room does not preempt, or NULL. The caller frees it. */
char *quota_explain_no_preemption(const struct sched *sched, const struct group *group,
                                  int64_t now);

/* As people read it, and at least a second. */
struct short_text span_until(int64_t at, int64_t now);

/* For a pending job that is early, or not admitted. */
void explain_unadmitted(const struct sched *sched, const struct job *job, int64_t now,
                        struct reason *ret);
