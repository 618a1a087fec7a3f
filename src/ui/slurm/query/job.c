#include "ui/slurm/query/job.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "model/quotas.h"
#include "submit/slurm/translate.h"

static const char *const states[][2] = {
    [STATE_PENDING] = { "PENDING", "PD" },
    [STATE_RUNNING] = { "RUNNING", "R" },
    [STATE_SUSPENDED] = { "SUSPENDED", "S" },
    [STATE_COMPLETING] = { "COMPLETING", "CG" },
    [STATE_COMPLETED] = { "COMPLETED", "CD" },
    [STATE_CANCELLED] = { "CANCELLED", "CA" },
    [STATE_FAILED] = { "FAILED", "F" },
    [STATE_TIMEOUT] = { "TIMEOUT", "TO" },
    [STATE_NODE_FAIL] = { "NODE_FAIL", "NF" },
    [STATE_PREEMPTED] = { "PREEMPTED", "PR" },
    [STATE_OUT_OF_MEMORY] = { "OUT_OF_MEMORY", "OOM" },
    [STATE_DEADLINE] = { "DEADLINE", "DL" },
    [STATE_REQUEUED] = { "REQUEUED", "RQ" },
    /* These never occur. */
    { "BOOT_FAIL", "BF" },
    { "CONFIGURING", "CF" },
    { "REQUEUE_FED", "RF" },
    { "REQUEUE_HOLD", "RH" },
    { "RESIZING", "RS" },
    { "RESV_DEL_HOLD", "RD" },
    { "REVOKED", "RV" },
    { "SIGNALING", "SI" },
    { "SPECIAL_EXIT", "SE" },
    { "STAGE_OUT", "SO" },
    { "STOPPED", "ST" },
};

const char *state_name(enum slurm_state state)
{
    return states[state][0];
}

const char *state_code(enum slurm_state state)
{
    return states[state][1];
}

bool state_parse(const char *word, unsigned *ret_bits)
{
    *ret_bits = ALL_STATES;
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        if (strcasecmp(word, states[i][0]) == 0 || strcasecmp(word, states[i][1]) == 0) {
            *ret_bits &= STATE_BIT(i);
            return true;
        }
    }
    return strcasecmp(word, "all") == 0;
}

/* Any reason that is not here waits for `Resources`, or has none in Slurm. */
static const struct translation {
    const char *code, *reason;
    enum slurm_state if_running, if_failed; /* 0 for the plain one */
} translations[] = {
    { "held", .reason = "JobHeldUser" },
    { "dependency", .reason = "Dependency" },
    { "array_limit", .reason = "JobArrayTaskLimit" },
    { "begin_time", .reason = "BeginTime" },
    { "backoff", .reason = "BeginTime" },
    { "resource", .reason = "Licenses" },
    { "reserved", .reason = "Priority" },
    { "booked", .reason = "ReqNodeNotAvail, May be reserved for other job" },
    { "in_booking", .reason = "Reservation" },
    { "hook", .reason = "Prolog" },
    { "policy", .reason = "Priority" },
    { "user_limit", .reason = "AssociationResourceLimit" },
    { "budget", .reason = "AssocGrpBillingMinutes" },
    { "quota", .reason = "AssociationResourceLimit" },
    { "project_limit", .reason = "AssociationResourceLimit" },
    { "drained", .reason = "ReqNodeNotAvail" },
    { "cannot_fit", .reason = "BadConstraints" },
    { "owner_unknown", .reason = "InvalidAccount" },
    { "policy_error", .reason = "SystemFailure" },
    { "cannot_start", .reason = "SystemFailure" },
    { "client_away", .reason = "None" },
    { "starting", .reason = "None" },
    { "stopping", "None", .if_running = STATE_COMPLETING },
    { "preempting", "None", .if_running = STATE_COMPLETING },
    { "requeueing", "None", .if_running = STATE_COMPLETING },
    { "requeueing_held", "None", .if_running = STATE_COMPLETING },
    { "exit_code", .reason = "NonZeroExitCode" },
    { "signal", .reason = "JobLaunchFailure" },
    { "start_failed", .reason = "JobLaunchFailure" },
    { "dependency_failed", .reason = "DependencyNeverSatisfied" },
    { "time_limit", "TimeLimit", .if_failed = STATE_TIMEOUT },
    { "deadline", "DeadLine", .if_failed = STATE_DEADLINE },
    { "out_of_memory", "OutOfMemory", .if_failed = STATE_OUT_OF_MEMORY },
    { "out_of_gpu_memory", "OutOfMemory", .if_failed = STATE_OUT_OF_MEMORY },
    { "gpu_failed", "NodeDown", .if_failed = STATE_NODE_FAIL },
    { "lost", "NodeDown", .if_failed = STATE_NODE_FAIL },
    { "preempted", "None", .if_failed = STATE_PREEMPTED },
    { "requeued", "None", .if_failed = STATE_REQUEUED },
};

static struct translation translate(const char *code)
{
    for (size_t i = 0; code && *code && i < COUNT_OF(translations); i++)
        if (*code == *translations[i].code && strcmp(code, translations[i].code) == 0)
            return translations[i];
    return (struct translation){ 0 };
}

enum slurm_state state_from(const char *state, const char *reason)
{
    if (strcmp(state, "pending") == 0 || strcmp(state, "held") == 0)
        return STATE_PENDING;
    if (strcmp(state, "running") == 0)
        return translate(reason).if_running ?: STATE_RUNNING;
    if (strcmp(state, "paused") == 0)
        return translate(reason).if_running ?: STATE_SUSPENDED;
    if (strcmp(state, "failed") == 0)
        return translate(reason).if_failed ?: STATE_FAILED;
    return strcmp(state, "done") == 0 ? STATE_COMPLETED : STATE_CANCELLED;
}

const char *job_reason(const struct job *job)
{
    if (job->held)
        return "JobHeldUser";
    return translate(job->reason).reason
               ?: job->state != STATE_PENDING ? "None"
              : job->first                    ? "Resources"
                                              : "Priority";
}

const char *job_account(const struct job *job)
{
    return json_get_string(job->needs, "project")
               ?: json_get_string(job_slurm(job), "account") ?: DEFAULT_PROJECT;
}

const char *job_qos(const struct job *job)
{
    return json_get_string(job_slurm(job), "qos") ?: "normal";
}

const char *job_node(const struct job *job)
{
    if (!job->granted)
        return NULL;
    const char *engine = json_get_string(job->needs, "on");
    return engine && strcasecmp(engine, LOCAL_ENGINE) != 0 ? engine : slurm_node_name();
}

int64_t job_cpus(const struct job *job)
{
    return (json_get_scaled(job->needs, "cpus", 1000) + 999) / 1000;
}

int64_t job_limit_ms(const struct job *job)
{
    return json_get_scaled(job->needs, "time_seconds", SECOND_MS);
}

struct run {
    int64_t first, last, step;
};

static void write_run(struct run run, bool alone, struct strbuf *out)
{
    if (run.first < run.last && run.step == 1)
        strbuf_printf(out, "%" PRId64 "-%" PRId64 ",", run.first, run.last);
    else if (run.last - run.first > 10 && (run.last - run.first) / run.step >= (alone ? 5 : 1000))
        strbuf_printf(out, "%" PRId64 "-%" PRId64 ":%" PRId64 ",", run.first, run.last, run.step);
    else
        for (int64_t task = run.first; task <= run.last; task += run.step)
            strbuf_printf(out, "%" PRId64 ",", task);
}

/* Takes the first task of `next` into `run`, or all of them if they are in step with it. */
static bool extend_run(struct run *run, struct run *next)
{
    int64_t gap = next->first - run->last;
    if (gap <= 0 || (run->first < run->last && gap != run->step))
        return false;
    if (run->first == run->last && gap > 1 && next->first < next->last && next->step != gap)
        return false;
    *run = (struct run){ run->first, next->step == gap ? next->last : next->first, gap };
    next->first = run->last + next->step;
    return true;
}

/* Neighbours go together, whatever runs they came in: 1, 3, 4 is "1,3-4". */
static void add_run(struct run *run, struct run next, bool *alone, struct strbuf *out)
{
    while (next.first <= next.last) {
        if (extend_run(run, &next))
            continue;
        if (run->first < run->last && next.first == run->last + 1) {
            write_run((struct run){ run->first, run->last - run->step, run->step }, false, out);
            run->first = run->last;
        } else {
            write_run(*run, false, out);
            *run = next;
            next.first = next.last + 1;
        }
        *alone = false;
    }
}

void job_write_tasks(const struct job *job, struct strbuf *out)
{
    struct run run = { 0 };
    bool alone = true;
    JSON_FOREACH(item, job->tasks) {
        struct run next = { json_integer_value(json_array_get(item, 0)),
                            json_integer_value(json_array_get(item, 1)),
                            MAX(1, json_integer_value(json_array_get(item, 2))) };
        if (run.step)
            add_run(&run, next, &alone, out);
        else
            run = next;
    }
    write_run(run, alone, out);
    out->data[--out->length] = '\0'; /* the last comma */
    if (job->max_running > 0)
        strbuf_printf(out, "%%%" PRId64, job->max_running);
}

void job_write_id(const struct job *job, struct strbuf *out)
{
    strbuf_printf(out, "%" PRId64, job->array ?: job->id);
    if (job->tasks) {
        strbuf_puts(out, "_[");
        job_write_tasks(job, out);
        strbuf_put(out, ']');
    } else if (job->array) {
        strbuf_printf(out, "_%" PRId64, job->task);
    }
}

void write_gpu_type(const char *card_name, struct strbuf *out)
{
    static const char *const brands[] = { "NVIDIA ", "GeForce ", "Tesla ", "AMD ", "Instinct " };
    for (size_t i = 0; i < COUNT_OF(brands); i++)
        if (strncasecmp(card_name, brands[i], strlen(brands[i])) == 0)
            card_name += strlen(brands[i]);
    for (const char *at = card_name; isalnum((unsigned char)*at) || (*at && strchr(" -_.", *at));
         at++)
        if (*at != ' ')
            strbuf_put(out, (char)(*at == '-' ? '_' : tolower((unsigned char)*at)));
}
