/* sched.h - the state machine: events in, actions out.
 *
 * Pure: it does no I/O and reads no clock, so the same events always give the same actions. Only
 * it changes a job's state. It knows unfinished jobs alone, and forgets each as it ends. */
#pragma once

#include "model/grant.h"
#include "model/job.h"
#include "model/needs.h"

struct sched;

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
    /* For a running job that is restored: */
    const struct grant *grant;
    int64_t started_at;
    bool stopping;
};

enum sched_event_kind {
    EVENT_SUBMIT,  /* `job`: new, or finished and to run again */
    EVENT_RESTORE, /* `job`: as it was stored; never refused, and its client is away */
    EVENT_MACHINE, /* `machine` replaces the old one, and is the scheduler's to free */
    EVENT_PASS,    /* start whatever fits; nothing starts on any other event */
    /* The rest are about the job `id`. */
    EVENT_HOLD,
    EVENT_RELEASE,
    EVENT_CANCEL, /* `force`: with no grace period */
    EVENT_SIGNAL, /* `signal` */
    EVENT_CLIENT_BACK,
    EVENT_CLIENT_GONE,
    EVENT_ENDED,     /* `outcome`: the last process of its attempt is gone */
    EVENT_UNSTARTED, /* its attempt is over, and certainly never ran the command */
};

struct sched_event {
    enum sched_event_kind kind;
    int64_t id;
    union {
        const struct sched_job *job;
        struct machine *machine;
        const struct outcome *outcome;
        int signal;
        bool force;
    };
};

enum action_kind {
    ACTION_RECORD,        /* store and announce the job's `state`, `attempt` and `reason` */
    ACTION_START,         /* store the attempt with its `grant`, then start it */
    ACTION_CLOSE_ATTEMPT, /* store its `outcome` */
    ACTION_DROP_ATTEMPT,  /* forget it: it never ran */
    ACTION_STOP,          /* end its processes, at once if `force` */
    ACTION_SIGNAL,        /* send them `signal` */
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
    int signal;
    bool force;
};

struct actions {
    const struct action *items;
    size_t count;
};

/* Takes `machine`. */
struct sched *sched_new(struct machine *machine);
void sched_free(struct sched *sched);

/* The caller must store what the actions record before it carries any of them out. An event that
 * is refused changes nothing: EINVAL for needs that make no sense, ERANGE for ones that can never
 * fit, ENOENT for a job that is finished or unknown, EALREADY for one in the wrong state. */
int sched_apply(struct sched *sched, const struct sched_event *event, int64_t now,
                struct actions *ret, struct error *err);

/* Why an unfinished job is as it is; REASON_NONE for one that simply runs. */
void sched_explain(const struct sched *sched, int64_t id, struct reason *ret);

const struct machine *sched_machine(const struct sched *sched);
/* For unfinished states only. */
size_t sched_count(const struct sched *sched, enum job_state state);
/* Over the whole machine; `resource` counts from RESOURCE_CPU. */
int64_t sched_allocated(const struct sched *sched, size_t resource);

typedef void holder_fn(void *context, int64_t id, int64_t fraction);
/* Calls `visit` for each job on the card at this position in the machine. */
void sched_card_holders(const struct sched *sched, size_t card, holder_fn *visit, void *context);
