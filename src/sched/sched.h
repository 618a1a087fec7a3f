/* sched.h - the state machine: events in, actions out.
 *
 * Pure: it does no I/O and reads no clock, so the same events always give the same actions. Only
 * it changes a job's state. It knows unfinished jobs alone, and forgets each as it ends.
 *
 * A "group" is the jobs with the same owner, priority and needs. */
#pragma once

#include "base/text/units.h"
#include "model/booking.h"
#include "model/grant.h"
#include "model/job.h"
#include "model/memo.h"
#include "model/outside.h"
#include "model/sched_settings.h"
#include "model/spec.h"

struct sched;

/* Offers are numbered from here, far above any job. */
#define FIRST_OFFER_ID INT64_C(1000000000000001)

/* "job 42", or for an offer that room is made for, what that stands for. */
struct short_text sched_job_label(int64_t id);

/* How many times in a row REQUEUE_IF_LOST queues a job again, since it may be the cause itself. */
enum { LOSSES_MAX = 5 };

/* What has already become of the jobs that a condition names. */
struct condition_past {
    int64_t failed;     /* one that has ended without success, or 0 */
    int64_t started_at; /* the latest first start, or end without one. Needed only with a delay */
};

/* A job, as the scheduler is told of it. Everything is copied. */
struct sched_job {
    int64_t id;
    int64_t user;
    int priority;
    const struct needs *needs;
    int64_t submitted_at;
    enum job_state state;
    int attempt;   /* starts so far */
    bool attached; /* can start only while its client is connected */
    bool next;     /* an administrator has put it first */
    bool by_admin; /* an edit that may delay a reservation */

    /* A staged job is checked and added, but stays invisible until EVENT_PUBLISH: it causes no
     * action, cannot start, is awaited by nobody, and counts only in sched_count_waiting().
     * EVENT_CANCEL forgets it, with no action; other events about it fail with ENOENT. All the jobs
     * of a submission are staged, or none. It must be new, with no `offer`, and no other job may
     * have an id between those of a staged submission. */
    bool staged;

    /* What it shares with the other jobs of its submission; NULL if there is nothing. */
    const struct rules *rules;
    int64_t submission;
    bool retried;
    /* A job of rules->after that has already ended badly, or 0. A new job is then cancelled at
     * once. One that is restored or staged, if it waits, is cancelled by a later pass. */
    int64_t doomed_by;

    const struct condition_past *past; /* one for each of rules->conditions */
    /* For CONDITION_SAME_TASK: the jobs that this one alone needs to succeed, or NULL; and one of
     * them that has not, or 0. */
    const struct selector *follows;
    int64_t follows_failed;
    /* For EVENT_RULES: they have changed; and this is the first job of its submission to hear. */
    bool new_dependencies, first_to_change;

    const char *name; /* NULL if no singleton is to wait for it */
    int64_t begin_at;
    enum requeue_rule requeue;

    int64_t offer; /* whose lease it takes over, or 0 */
    /* An offer for work that is known to wait elsewhere ages, reserves and reclaims as a job does.
     * A job may take over an offer that has no lease yet, and then has waited as long as that. */
    bool earnest;

    int excused; /* of its attempts, those that use up no retry */
    /* Jobs with the same likeness, unless that is 0, are expected to use about the same memory. */
    int64_t likeness, expected_mem;

    /* For a job that is restored: */
    const struct grant *grant; /* what it holds, or if it waits, what it has claimed; else NULL */
    int64_t ready_since;       /* as ACTION_READY last gave it, or 0 */
    int64_t started_at;
    struct interruption interruption;
    bool stopping, evicted;
    bool requeueing, to_hold;
    bool preparing; /* its before_job hook has not passed */
    bool rebooted;  /* the machine has restarted since its attempt began */
    bool sent;      /* to its engine */
    int evictions;
    int losses;         /* how many of its last attempts were lost, in a row */
    int64_t evicted_at; /* when its last attempt ended, if that was evicted; else 0 */
};

/* So much of the card at this position in the machine, in the units of card_capacity(). */
struct card_hold {
    size_t card;
    int64_t amount;
};

/* What a policy script says of one job. */
struct pick {
    int64_t id;
    bool picked;
    const char *reason; /* may be NULL */
};

struct verdict {
    const struct pick *picks; /* in the order in which to start them */
    size_t count;
    const char *error; /* if the script failed */
    bool fall_back;    /* then the built-in order applies until it works again */
};

/* The memory that is really in use. */
struct memory_use {
    const struct job_memory {
        int64_t id, bytes;
    } * jobs;
    size_t n_jobs;
    int64_t outside;         /* of the machine's memory, what is used by no job */
    const int64_t *desktops; /* for each card, the bytes that a desktop has of it; or NULL */
};

/* The projects that have spent their budgets. Their quotas count as nothing. */
struct spent_budgets {
    struct spent_budget {
        char project[PROJECT_MAX_BYTES + 1];
        struct short_text renewal; /* when, in words */
    } * items;
    size_t count;
};

enum sched_event_kind {
    EVENT_SUBMIT,  /* `job`: new, or finished and to run again; with an offer's id, for a lease */
    EVENT_RESTORE, /* `job`: as it was stored, in order of id; never refused */
    EVENT_EDIT,    /* `job`: only its id, user, needs, priority, `next` and `by_admin` count */
    EVENT_RULES, /* `job`: its id, and all that follows from its rules; for each of a submission */
    EVENT_MACHINE,  /* `machine` replaces the old one, and is the scheduler's to free */
    EVENT_SETTINGS, /* `settings` */
    EVENT_DRAINS,   /* `drains` replace the old ones */
    /* `booking`, which is copied, and replaces one of the same name. It is refused with ERANGE if
     * it is larger than the machine, and with EBUSY if it clashes; see sched_find_clash(). */
    EVENT_BOOK,
    /* The same, never refused and on the cards that it had: after a restart, or with more periods.
     * It comes after EVENT_RECALL. */
    EVENT_REBOOK,
    EVENT_UNBOOK,  /* `name`; ENOENT if there is none */
    EVENT_BUDGETS, /* `spent` replace the old ones */
    EVENT_RECALL,  /* `memo`: as last remembered; oldest key first, and before any job */
    EVENT_VERDICT, /* `verdict`: starts what was picked */
    EVENT_MEMORY,  /* `memory` */
    EVENT_OUTSIDE, /* `outside`: all the uses that go on, and those that have just ended */
    EVENT_OWNER, /* `unknown`: whether the jobs of the user `id` must wait for the user database */
    /* `suspended`: whether that user's jobs must wait for a moment, keeping their reservations. */
    EVENT_SUSPEND,
    EVENT_STANDING, /* `standing`: of the user `id`, who until then is listed nowhere */
    EVENT_THROTTLE, /* `suspended`: whether they must, as the hook before jobs fails for many */
    EVENT_PASS,     /* start what may start */
    /* Makes the staged jobs of the submission `id` live, in constant time. No ACTION_RECORD comes
     * for them: the caller has stored them in the state that it gave. */
    EVENT_PUBLISH,
    /* The rest are about the job `id`. */
    EVENT_HOLD,
    EVENT_RELEASE,
    EVENT_CANCEL,  /* `force`: with no grace period. Also withdraws an offer */
    EVENT_SIGNAL,  /* `signal`, for `target` */
    EVENT_REQUEUE, /* ends its attempt and queues it again; `hold` */
    EVENT_BEGIN,   /* `time`: its new begin time */
    EVENT_DEFER,   /* `time`: its hook has failed, and it waits until then without losing its age */
    EVENT_RENAME,  /* `name` */
    EVENT_CLIENT_BACK,
    EVENT_CLIENT_GONE,
    EVENT_PREPARED,  /* `time`: when its before_job hook passed */
    EVENT_ENDED,     /* `outcome`: the last process of its attempt is gone */
    EVENT_UNSTARTED, /* its attempt is over, and certainly never ran the command */
    EVENT_NEWS,      /* `state`: an unfinished one, as its engine has it */
};

struct sched_event {
    enum sched_event_kind kind;
    int64_t id;
    union {
        const struct sched_job *job;
        struct machine *machine;
        const struct sched_settings *settings;
        const struct drains *drains;
        const struct booking *booking;
        const struct user_standing *standing;
        const struct memo *memo;
        const struct spent_budgets *spent;
        const struct verdict *verdict;
        const struct outcome *outcome;
        const struct memory_use *memory;
        const struct outside_stretches *outside;
        enum job_state state;
        struct {
            int signal;
            enum signal_target target;
        };
        int64_t time;
        const char *name;
        bool force, unknown, suspended, hold;
    };
};

enum action_kind {
    /* Store and announce the job's `state`, `attempt` and `reason`. Also as ACTION_READY. */
    ACTION_RECORD,
    ACTION_START,    /* store the attempt with its `grant`, then start it; it waited since `time` */
    ACTION_PREPARED, /* store that its before_job hook has passed, and took `time` */
    ACTION_CLOSE_ATTEMPT, /* store its `outcome` */
    ACTION_DROP_ATTEMPT,  /* forget it: it never ran */
    ACTION_STOP,          /* end its processes, at once if `force` */
    ACTION_SIGNAL,        /* send `signal` to those of `target` */
    ACTION_REQUEUE,       /* end them, as it is to be queued again */
    ACTION_LIMIT,         /* its time limit is now `time` */
    ACTION_MOVE,          /* store its `grant`, whose CPUs have changed, and move it there */
    ACTION_CLAIM,    /* store the `grant` that is being cleared for a waiting job; NULL for none */
    ACTION_EVICT,    /* store its `interruption`, then end its processes as preempted */
    ACTION_PAUSE,    /* store its `interruption`, then freeze them */
    ACTION_RESUME,   /* the same, and thaw them */
    ACTION_EXCUSE,   /* store that this attempt used up no retry, and the `needs` of the next */
    ACTION_READY,    /* store that the job has waited for room since `time` */
    ACTION_REMEMBER, /* store `memo` */
    ACTION_SEND,     /* store that its `attempt` is for the engine in its `needs`, then submit it */
    ACTION_LEASE,    /* the offer `id` holds `grant` */
    /* Ends every pass: make another at `time`, unless that is NEVER. No event does work for more
     * than a few thousand jobs; passes do the rest, and `time` is `now` while any is left. */
    ACTION_WAKE,
};

/* Pointers are good until the next event. */
struct action {
    enum action_kind kind;
    int64_t id;
    int attempt;
    enum job_state state;
    const struct reason *reason;
    const struct grant *grant;
    const struct outcome *outcome; /* also with the ACTION_RECORD that ends a job that ran */
    const struct needs *needs;
    struct memo memo;
    struct interruption interruption;
    int64_t time;
    int signal;
    enum signal_target target;
    bool force;
};

struct actions {
    const struct action *items;
    size_t count;
};

/* Takes `machine`. */
struct sched *sched_new(struct machine *machine, const struct sched_settings *settings);
void sched_free(struct sched *sched);

/* The caller must store what the actions record before it carries any of them out. An event that
 * is refused changes nothing: EINVAL for needs that make no sense, ERANGE for ones that can never
 * fit, EPERM for an edit that would delay a reservation, ENOENT for a job that is finished or
 * unknown, EALREADY for one in the wrong state. */
int sched_apply(struct sched *sched, const struct sched_event *event, int64_t now,
                struct actions *ret, struct error *err);

/* Why an unfinished job is as it is; REASON_NONE for one that simply runs. */
void sched_explain(const struct sched *sched, int64_t id, int64_t now, struct reason *ret);

/* Only the code of that, which is far cheaper. */
enum reason_code sched_reason_code(const struct sched *sched, int64_t id, int64_t now);

/* What would become of a job if it were submitted: a refusal, or why it would wait, or
 * REASON_STARTING and its grant, which is the caller's to free. Changes no job. */
int sched_forecast(struct sched *sched, const struct sched_job *job, int64_t now,
                   struct reason *ret_reason, struct grant *ret_grant, struct error *err);
/* Whether it would be refused for wanting more than the machine has. */
bool sched_is_too_big(struct sched *sched, const struct sched_job *job);
/* The longest time limit that the partitions allow it, of those that its owner may use and that are
 * large enough: NEVER if there is no such rule, and 0 if there is no such partition. */
int64_t sched_longest_limit(struct sched *sched, int64_t user, const struct needs *needs);

const struct machine *sched_machine(const struct sched *sched);
/* What a running job holds now; NULL for any other. Good until the next event. */
const struct grant *sched_grant(const struct sched *sched, int64_t id);
/* Whether it has its room, and EVENT_PREPARED is still to come. */
bool sched_is_preparing(const struct sched *sched, int64_t id);
/* Of an unfinished job, likewise. */
const struct needs *sched_needs(const struct sched *sched, int64_t id);
/* How many of its array may run at once; 0 for no limit, or a finished job. */
int64_t sched_max_running(const struct sched *sched, int64_t id);
/* How many times an unfinished job has started; 0 for any other. */
int sched_attempt(const struct sched *sched, int64_t id);

/* How many of a user's jobs are pending or held. */
size_t sched_count_waiting(const struct sched *sched, int64_t user);
/* For unfinished states only. Offers do not count. */
size_t sched_count(const struct sched *sched, enum job_state state);
/* Whether any job or offer waits for room or a pick alone. */
bool sched_has_candidates(const struct sched *sched);
/* On one node, or with -1 over the whole machine; `resource` counts from RESOURCE_CPU. */
int64_t sched_allocated(const struct sched *sched, ssize_t node, size_t resource);
/* The same for the memory that is used outside any job. */
int64_t sched_outside_memory(const struct sched *sched, ssize_t node);
/* How many jobs and leases a drain has to wait for. */
size_t sched_count_within(const struct sched *sched, const struct drain *drain);

/* Whether the job borrows, or would if it started now. */
bool sched_is_over_quota(const struct sched *sched, int64_t id);
/* Whether it may be preempted, and its project's jobs ask for more than their quota in all. */
bool sched_may_borrow(const struct sched *sched, int64_t id);

/* Of a department or a project, in one dimension. */
struct quota_figures {
    int64_t held, waiting, fair_share;
    int64_t outside; /* of what it holds, what its members use without tessel */
};

/* `node` is a position in the machine's quotas, and *ret gets an entry for each dimension. */
void sched_quota_figures(struct sched *sched, size_t node, int64_t now, struct quota_figures *ret);

typedef void holder_fn(void *context, int64_t id, int64_t fraction);
/* Calls `visit` for each job on the card at this position in the machine. */
void sched_card_holders(const struct sched *sched, size_t card, holder_fn *visit, void *context);

/* `since` is when it began to wait, or to run. */
typedef void sched_visit_fn(void *context, int64_t id, const struct needs *needs, int64_t since);
void sched_each_running(const struct sched *sched, sched_visit_fn *visit, void *context);
/* The candidates to show a policy script: the oldest of each group, about `limit` in
 * all. Where there are more groups than that, successive calls rotate through them. */
void sched_each_candidate(struct sched *sched, size_t limit, sched_visit_fn *visit, void *context);
/* The first job of each group, if that has waited for room here since `cutoff`. */
void sched_each_overdue(const struct sched *sched, int64_t cutoff, sched_visit_fn *visit,
                        void *context);

/* A running job that does nothing until these others have ended. */
struct waiter {
    int64_t job;
    const int64_t *awaited;
    size_t n_awaited;
};

/* Finds one whose wait can never end, because of itself and the other waiters. Returns its
 * position and names the cycle, or returns -1. Later waiters are chosen first. Changes nothing. */
ssize_t sched_find_deadlock(struct sched *sched, const struct waiter *waiters, size_t count,
                            struct reason *ret);

/* `more` jobs of its group and name, which are not visited, stand behind this one. */
typedef void sched_line_fn(void *context, int64_t id, size_t more);
/* Up to `limit` of the jobs that wait only for room, in the order that they have now. */
void sched_each_in_line(struct sched *sched, size_t limit, sched_line_fn *visit, void *context);
/* Whether it waits for room, and before all the others of its group. */
bool sched_is_first_in_group(const struct sched *sched, int64_t id);
bool sched_is_in_line(const struct sched *sched, int64_t id);
/* `since` is when the room is due, or NEVER if no time limit says. */
void sched_each_reservation(const struct sched *sched, sched_visit_fn *visit, void *context);
/* Whether the job with this reservation is planned to get that card, which may be held until then.
 */
bool sched_reservation_has_card(const struct sched *sched, int64_t id, size_t card);
/* Each group of jobs that wait here. One has waited for room `since` then, or NEVER. */
typedef void sched_backlog_fn(void *context, const struct needs *needs, size_t count,
                              int64_t since);
void sched_each_backlog(const struct sched *sched, sched_backlog_fn *visit, void *context);

/* A booking as it stands. Pointers are good until the next event. */
struct booking_view {
    const struct booking *booking;
    struct period period; /* under way, or else the next; { NEVER, NEVER } if all are over */
    ssize_t node;         /* -1 for the whole machine, or if its own is gone */
    const struct card_hold *cards; /* for maintenance, all that it takes */
    size_t n_cards;
    bool is_short; /* some of its room is gone or drained, and there is no other to be had */
};

/* Names ignore letter case. False if there is none. */
bool sched_booking(const struct sched *sched, const char *name, struct booking_view *ret);
typedef void sched_booking_fn(void *context, const struct booking_view *view);
/* Those that are not over, in no order. */
void sched_each_booking(const struct sched *sched, sched_booking_fn *visit, void *context);
/* The running jobs that may still hold its room at its next or present period. `since` is when the
 * job's time limit ends it, or NEVER. */
void sched_each_overrunner(const struct sched *sched, const char *name, sched_visit_fn *visit,
                           void *context);
/* The bookings that maintenance takes room from, or the maintenance that takes a booking's. The
 * view's `period` is the first of theirs that is hit. */
void sched_each_hit(const struct sched *sched, const char *name, sched_booking_fn *visit,
                    void *context);
/* After EBUSY: the other booking, with the period of it that clashes first. */
bool sched_find_clash(struct sched *sched, const struct booking *booking, struct booking_view *ret);
/* The waiting job for which a claim or a reservation keeps that card; 0 if there is none. */
int64_t sched_card_kept_for(const struct sched *sched, size_t card);
/* Of a running job, which a booking may have made shorter than its own; 0 for none. */
int64_t sched_time_limit(const struct sched *sched, int64_t id);
/* Whether its booking has done that, or may when it starts. */
bool sched_may_be_cut(const struct sched *sched, int64_t id);
