/* job.h - a job's states, the reasons for them, and how an attempt ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/json/json.h"

#define JOB_ID_MAX (INT64_C(1) << 53)

/* Stored by name. JOB_PENDING must be first, and the final states last. */
enum job_state {
    JOB_PENDING,
    JOB_HELD,
    JOB_RUNNING,
    JOB_PAUSED,
    JOB_DONE,
    JOB_FAILED,
    JOB_CANCELLED,
    JOB_STATE_COUNT,
};

const char *job_state_name(enum job_state state);
/* Ignores letter case; fails with EINVAL and the valid names. */
int job_state_parse(const char *name, enum job_state *ret, struct error *err);

static inline bool job_state_is_final(enum job_state state)
{
    return state >= JOB_DONE;
}

static inline bool job_state_is_waiting(enum job_state state)
{
    return state == JOB_PENDING || state == JOB_HELD;
}

enum reason_code {
    REASON_NONE,
    /* Why a job waits. */
    REASON_HELD,
    REASON_CPUS,
    REASON_MEM,
    REASON_GPUS,
    REASON_RESOURCE,
    REASON_SCRATCH,
    REASON_RESERVED,
    REASON_BOOKED,     /* the room is another's booking, or maintenance */
    REASON_IN_BOOKING, /* its own booking has not begun, or is full */
    REASON_USER_LIMIT,
    REASON_QUOTA,
    REASON_BUDGET,
    REASON_PROJECT_LIMIT,
    REASON_RECLAIMING,
    REASON_BACKOFF,
    REASON_OWNER_UNKNOWN,
    REASON_BEGIN_TIME,
    REASON_DEPENDENCY,
    REASON_ARRAY_LIMIT,
    REASON_DRAINED,
    REASON_POLICY,
    REASON_POLICY_ERROR,
    REASON_CANNOT_FIT,
    REASON_CLIENT_AWAY,
    REASON_CANNOT_START,
    REASON_HOOK,   /* the administrator's command before it has failed */
    REASON_ENGINE, /* also why it is paused there */
    REASON_STARTING,
    /* Why a running job is still there. */
    REASON_STOPPING,
    REASON_PREEMPTING,
    REASON_REQUEUEING,
    REASON_REQUEUEING_HELD,
    /* Why it ended as it did. */
    REASON_EXIT_CODE,
    REASON_SIGNAL,
    REASON_CANCELLED,
    REASON_CLIENT_GONE,
    REASON_DEPENDENCY_FAILED,
    REASON_TIME_LIMIT,
    REASON_OUT_OF_MEMORY,
    REASON_OUT_OF_GPU_MEMORY,
    REASON_GPU_FAILED,
    REASON_IDLE_GPU,  /* also a warning, while it runs */
    REASON_PREEMPTED, /* also why it is paused */
    REASON_REQUEUED,
    REASON_START_FAILED,
    REASON_DEADLINE,
    REASON_LOST,
    REASON_CODE_COUNT,
};

struct reason {
    enum reason_code code;
    char text[512];
    int64_t expected_start, estimated_start; /* wall clock, ms: a promise, and a guess; or 0 */
};

const char *reason_code_name(enum reason_code code);
/* REASON_NONE for NULL, and for a name that this release does not know. */
enum reason_code reason_code_parse(const char *name);
PRINTF_LIKE(3, 4)
void reason_set(struct reason *reason, enum reason_code code, const char *fmt, ...);
/* {"code", "text"}, or null. */
json_t *reason_to_json(const struct reason *reason);
void reason_from_json(const json_t *json, struct reason *ret);

/* Which of a job's processes get a signal: all, the command's own, or the steps that srun began. */
enum signal_target { SIGNAL_ALL, SIGNAL_FIRST, SIGNAL_STEPS, SIGNAL_TARGET_COUNT };

const char *signal_target_name(enum signal_target target);
/* NULL is SIGNAL_ALL, and an unknown name SIGNAL_TARGET_COUNT. */
enum signal_target signal_target_parse(const char *name);

/* How an attempt ended. Negative figures are unknown. */
struct outcome {
    int exit_code, signal; /* at most one is known */
    struct reason reason;  /* set if the command did not simply end by itself */
    int64_t ended_at;      /* wall clock, ms; 0 if unknown */
    int64_t cpu_ms, mem_peak, mem_mean;
    bool script_changed; /* between its submission and this start */
};

#define OUTCOME_UNKNOWN                                                                            \
    ((struct outcome){                                                                             \
        .exit_code = -1, .signal = -1, .cpu_ms = -1, .mem_peak = -1, .mem_mean = -1 })

#define REQUEUED_TEXT "was stopped on request, to be queued again"

/* Whether it went down with the machine or its supervisor, and so left no status. */
static inline bool outcome_is_total_loss(const struct outcome *outcome)
{
    return outcome->reason.code == REASON_LOST && outcome->exit_code < 0 && outcome->signal < 0;
}

/* What preemption has done to an attempt. */
struct interruption {
    int64_t for_job;   /* the latest that it made room for, or 0 */
    int64_t paused_at; /* 0 unless it is paused now */
    int64_t paused_ms; /* in pauses that are over */
};

/* How long an attempt has run by `now`, pauses aside. */
static inline int64_t attempt_run_ms(int64_t started_at, struct interruption interruption,
                                     int64_t now)
{
    return MAX(0, (interruption.paused_at ?: now) - started_at - interruption.paused_ms);
}

/* What an attempt's cards did, from samples at equal intervals. */
struct gpu_use {
    int64_t samples, busy_percents; /* how many had a utilisation, and its sum */
    int64_t mem_peak;               /* over all its cards; -1 if unknown */
};

/* -1 if unknown. */
static inline int64_t gpu_use_permille(struct gpu_use use)
{
    return use.samples ? 10 * use.busy_percents / use.samples : -1;
}

/* Takes the exit code or the signal from a status as wait() gives it. */
void outcome_set_status(struct outcome *outcome, int wait_status);
json_t *outcome_to_json(const struct outcome *outcome);
void outcome_from_json(const json_t *json, struct outcome *ret);
