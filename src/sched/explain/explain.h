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

/* bookings.c */

struct booking_view booking_view_at(const struct sched *sched, const struct room *room, int64_t at);
/* "the booking class, which begins in 2h and lasts 3h", of its period at that time; and the same
 * for the booking that is in the group's way at a step. The caller frees them. */
char *booking_describe(const struct room *room, int64_t at, int64_t now);
char *booking_describe_step(const struct sched *sched, const struct group *group,
                            const struct step *step, int64_t now);
void booking_explain_shut_out(const struct sched *sched, const struct group *group, int64_t now,
                              struct reason *ret);
/* For a group that fits in what is free. False unless bookings keep it from that. */
bool booking_explain_wait(const struct sched *sched, const struct group *group, int64_t now,
                          bool brief, struct reason *ret);
/* For a group that has a room; and for a run whose limit was cut. */
void booking_explain_inside(const struct sched *sched, const struct group *group, int64_t now,
                            bool brief, struct reason *ret);
void booking_explain_cut(const struct sched *sched, const struct run *run, int64_t now,
                         struct reason *ret);
/* For a group that its room can never hold. Fails with ERANGE. */
int booking_refuse(const struct sched *sched, const struct group *group, struct error *err);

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

/* Adds a sentence. */
PRINTF_LIKE(2, 3) void reason_add(struct reason *reason, const char *fmt, ...);
/* As people read it, and at least a second. */
struct short_text span_until(int64_t at, int64_t now);

/* For a pending job that is early, or not admitted. */
void explain_unadmitted(const struct sched *sched, const struct job *job, int64_t now,
                        struct reason *ret);
