#include "model/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>

#include "base/text/utf8.h"

static const char *const state_names[JOB_STATE_COUNT] = {
    [JOB_PENDING] = "pending",     [JOB_HELD] = "held", [JOB_RUNNING] = "running",
    [JOB_PAUSED] = "paused",       [JOB_DONE] = "done", [JOB_FAILED] = "failed",
    [JOB_CANCELLED] = "cancelled",
};

static const char *const reason_names[REASON_CODE_COUNT] = {
    [REASON_HELD] = "held",
    [REASON_CPUS] = "cpus",
    [REASON_MEM] = "mem",
    [REASON_GPUS] = "gpus",
    [REASON_RESOURCE] = "resource",
    [REASON_SCRATCH] = "scratch",
    [REASON_RESERVED] = "reserved",
    [REASON_BOOKED] = "booked",
    [REASON_IN_BOOKING] = "in_booking",
    [REASON_HOOK] = "hook",
    [REASON_USER_LIMIT] = "user_limit",
    [REASON_QUOTA] = "quota",
    [REASON_BUDGET] = "budget",
    [REASON_ENGINE] = "engine",
    [REASON_PROJECT_LIMIT] = "project_limit",
    [REASON_BACKOFF] = "backoff",
    [REASON_OWNER_UNKNOWN] = "owner_unknown",
    [REASON_RECLAIMING] = "reclaiming",
    [REASON_PREEMPTING] = "preempting",
    [REASON_PREEMPTED] = "preempted",
    [REASON_IDLE_GPU] = "idle_gpu",
    [REASON_BEGIN_TIME] = "begin_time",
    [REASON_DEPENDENCY] = "dependency",
    [REASON_ARRAY_LIMIT] = "array_limit",
    [REASON_DRAINED] = "drained",
    [REASON_POLICY] = "policy",
    [REASON_POLICY_ERROR] = "policy_error",
    [REASON_DEPENDENCY_FAILED] = "dependency_failed",
    [REASON_CANNOT_FIT] = "cannot_fit",
    [REASON_CLIENT_AWAY] = "client_away",
    [REASON_CANNOT_START] = "cannot_start",
    [REASON_STARTING] = "starting",
    [REASON_STOPPING] = "stopping",
    [REASON_REQUEUEING] = "requeueing",
    [REASON_REQUEUEING_HELD] = "requeueing_held",
    [REASON_REQUEUED] = "requeued",
    [REASON_EXIT_CODE] = "exit_code",
    [REASON_SIGNAL] = "signal",
    [REASON_CANCELLED] = "cancelled",
    [REASON_CLIENT_GONE] = "client_gone",
    [REASON_TIME_LIMIT] = "time_limit",
    [REASON_OUT_OF_MEMORY] = "out_of_memory",
    [REASON_OUT_OF_GPU_MEMORY] = "out_of_gpu_memory",
    [REASON_GPU_FAILED] = "gpu_failed",
    [REASON_START_FAILED] = "start_failed",
    [REASON_DEADLINE] = "deadline",
    [REASON_LOST] = "lost",
};

const char *job_state_name(enum job_state state)
{
    return state_names[state];
}

int job_state_parse(const char *name, enum job_state *ret, struct error *err)
{
    for (enum job_state state = 0; name && state < JOB_STATE_COUNT; state++) {
        if (strcasecmp(name, state_names[state]) == 0) {
            *ret = state;
            return 0;
        }
    }
    return error_set(err, EINVAL,
                     "'%.60s' is not a state; "
                     "use pending, held, running, paused, done, failed or cancelled",
                     name ? name : "");
}

const char *reason_code_name(enum reason_code code)
{
    return reason_names[code];
}

enum reason_code reason_code_parse(const char *name)
{
    for (enum reason_code code = 1; name && code < REASON_CODE_COUNT; code++)
        if (strcmp(name, reason_names[code]) == 0)
            return code;
    return REASON_NONE;
}

void reason_set(struct reason *reason, enum reason_code code, const char *fmt, ...)
{
    char *text = reason->text;
    va_list args;
    va_start(args, fmt);
    int length = vsnprintf(text, sizeof reason->text, fmt, args);
    va_end(args);
    if (length >= (int)sizeof reason->text)
        memcpy(text + utf8_cut(text, sizeof reason->text - sizeof "..."), "...", sizeof "...");
    reason->code = code;
    reason->expected_start = reason->estimated_start = 0;
}

json_t *reason_to_json(const struct reason *reason)
{
    if (reason->code == REASON_NONE)
        return json_null();
    json_t *json = json_pack("{ss so}", "code", reason_code_name(reason->code), "text",
                             json_from_text(reason->text));
    if (reason->expected_start)
        json_object_set_new(json, "expected_start", json_from_time(reason->expected_start));
    if (reason->estimated_start)
        json_object_set_new(json, "estimated_start", json_from_time(reason->estimated_start));
    return json;
}

void reason_from_json(const json_t *json, struct reason *ret)
{
    reason_set(ret, reason_code_parse(json_get_string(json, "code")), "%s",
               json_show(json, "text").text);
}

const char *signal_target_name(enum signal_target target)
{
    static const char *const names[SIGNAL_TARGET_COUNT] = { "all", "first", "steps" };
    return names[target];
}

enum signal_target signal_target_parse(const char *name)
{
    enum signal_target target = SIGNAL_ALL;
    while (name && target < SIGNAL_TARGET_COUNT && strcmp(name, signal_target_name(target)) != 0)
        target++;
    return target;
}

void outcome_set_status(struct outcome *outcome, int wait_status)
{
    outcome->exit_code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
    outcome->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : -1;
}

json_t *outcome_to_json(const struct outcome *outcome)
{
    return json_pack(
        "{sb so so so sI so so so}", "script_changed", outcome->script_changed, "exit_code",
        json_from_figure(outcome->exit_code), "signal", json_from_figure(outcome->signal), "reason",
        reason_to_json(&outcome->reason), "ended_at", (json_int_t)outcome->ended_at, "cpu_ms",
        json_from_figure(outcome->cpu_ms), "mem_peak", json_from_figure(outcome->mem_peak),
        "mem_mean", json_from_figure(outcome->mem_mean));
}

void outcome_from_json(const json_t *json, struct outcome *ret)
{
    ret->exit_code = (int)json_get_figure(json, "exit_code");
    ret->signal = (int)json_get_figure(json, "signal");
    ret->ended_at = json_get_int(json, "ended_at");
    ret->cpu_ms = json_get_figure(json, "cpu_ms");
    ret->mem_peak = json_get_figure(json, "mem_peak");
    ret->mem_mean = json_get_figure(json, "mem_mean");
    ret->script_changed = json_get_bool(json, "script_changed");
    reason_from_json(json_object_get(json, "reason"), &ret->reason);
}
