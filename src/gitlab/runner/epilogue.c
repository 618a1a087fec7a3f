#include "gitlab/runner/epilogue.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

/* Of its only real attempt: one that follows a preemption ends at once. */
static const json_t *attempt_of(const json_t *job)
{
    return json_array_get(json_object_get(job, "attempts"), 0) ?: job;
}

/* tessel's word counts where it stopped the job, or where tessel-ci left none. */
static json_t *decide(const struct journal *journal, const json_t *job)
{
    const json_t *own = journal_get(journal, "result"),
                 *reason = json_object_get(attempt_of(job), "reason");
    const char *code = json_get_string(reason, "code") ?: "";
    AUTO_FREE char *text = xasprintf(
        "it %s%s", strcmp(code, "cancelled") == 0 || strcmp(code, "signal") == 0 ? "was " : "",
        json_get_string(reason, "text") ?: "was killed, or its machine restarted");
    /* A script may pass though one of its processes was killed for memory. */
    bool passed = !json_get_string(own, "failure") && strcmp(code, "out_of_memory") != 0;
    if (own && (passed || !journal_get(journal, "started")))
        return json_deep_copy(own);
    if (strncmp(code, "out_of_", strlen("out_of_")) == 0) {
        AUTO_FREE char *cause = xstrndup(text, strcspn(text, ";")); /* the rest is about options */
        AUTO_FREE char *advice =
            xasprintf("%s; ask for more by its tags or its KUBERNETES_ variables", cause);
        return journal_result(FAILURE_SCRIPT, EXIT_KILLED, advice);
    }
    if (own && (!*code || strcmp(code, "exit_code") == 0 ||
                json_member_is(own, "failure", FAILURE_TIMEOUT)))
        return json_deep_copy(own);
    if (strcmp(code, "time_limit") == 0 || clock_wall_ms() >= journal_deadline(journal))
        return journal_result(FAILURE_TIMEOUT, -1, "it reached its time limit");
    return journal_result(FAILURE_SYSTEM, -1,
                          strcmp(code, "start_failed") == 0 ? json_get_string(reason, "text")
                                                            : text);
}

static int64_t run_ms_of(const json_t *job)
{
    int64_t started = 0, ended = 0;
    parse_timestamp(json_get_string(attempt_of(job), "started_at") ?: "", &started);
    parse_timestamp(json_get_string(attempt_of(job), "ended_at") ?: "", &ended);
    return MAX(ended - started - json_get_scaled(attempt_of(job), "paused_seconds", SECOND_MS), 1);
}

static void describe_use(const json_t *job, struct strbuf *out)
{
    const json_t *needs = json_object_get(job, "needs"), *used = json_object_get(job, "used");
    const json_t *cpu = json_object_get(used, "cpu_seconds"),
                 *busy = json_object_get(used, "gpu_util");
    int64_t peak = json_get_figure(used, "mem_peak"), mem = json_get_int(needs, "mem"),
            gpus = json_get_int(needs, "gpus");
    int64_t cpu_milli = json_get_scaled(used, "cpu_seconds", SECOND_MS) * 100 / run_ms_of(job) * 10;
    strbuf_printf(out, "In %s, allocated / used: CPUs %s / %s", format_span(run_ms_of(job)).text,
                  format_milli(json_get_scaled(needs, "cpus", 1000)).text,
                  json_is_number(cpu) ? format_milli(cpu_milli).text : "-");
    strbuf_printf(out, ", memory %s / %s", mem ? format_size(mem).text : "none",
                  peak < 0 ? "-" : format_size(peak).text);
    if (gpus)
        strbuf_printf(out, ", GPUs %" PRId64 " / %s", gpus,
                      json_is_number(busy) ? format_percent(json_number_value(busy)).text : "-");
    if (gpus && json_get_figure(used, "gpu_mem_peak") >= 0)
        strbuf_printf(out, " and %s", format_size(json_get_figure(used, "gpu_mem_peak")).text);
}

void epilogue_write(struct journal *journal, const json_t *variables, const json_t *job)
{
    struct trace trace = trace_open(journal, variables, -1);
    json_t *result = decide(journal, job);
    AUTO_FREE char *text = json_get_text(result, "text");
    AUTO_STRBUF struct strbuf use = { 0 };
    trace_section(&trace, NULL, NULL);
    if (json_get_string(result, "failure"))
        trace_say(&trace, TONE_ERROR, "ERROR: Job failed: %s", text ?: "");
    else
        trace_say(&trace, TONE_GOOD, "Job succeeded");
    if (job)
        describe_use(job, &use);
    if (journal_get(journal, "started"))
        trace_say(&trace, TONE_PLAIN, "%s",
                  job ? use.data : "What it used is not known yet: see `tessel report`");
    trace_close(&trace);
    journal_note_firmly(journal, "closed", result);
}
