/* show and why. */
#include <inttypes.h>
#include <time.h>

#include "base/text/escape.h"
#include "base/text/units.h"
#include "host/exec/port.h"
#include "model/quotas.h"
#include "ui/cli/jobs.h"

/* Leaves out a field with no text. */
static void print_field(const char *label, const char *text)
{
    if (!text || !*text)
        return;
    AUTO_FREE char *safe = escape_text(text);
    printf("  %-10s %s\n", label, safe);
}

static void print_member(const char *label, const json_t *job, const char *key)
{
    AUTO_FREE char *text = json_get_text(job, key);
    print_field(label, text);
}

static void print_time(const char *label, const json_t *job, const char *key, const char *note)
{
    time_t seconds = job_time(job, key) / SECOND_MS;
    char local[64];
    struct tm parts;
    if (!seconds || !strftime(local, sizeof local, "%F %T", localtime_r(&seconds, &parts)))
        return;
    AUTO_FREE char *text = xasprintf("%s%s", local, note);
    print_field(label, text);
}

static void print_times(const json_t *job)
{
    bool ended = job_time(job, "ended_at"), started = job_time(job, "started_at");
    AUTO_FREE char *span =
        xasprintf(ended ? ", after %s" : ", %s ago", format_span(job_elapsed(job)).text);
    print_time("submitted", job, "submitted_at", started || ended ? "" : span);
    print_time("not before", job, "begin_at", "");
    print_time("started", job, "started_at", ended ? "" : span);
    print_time("ended", job, "ended_at", span);
}

static void print_grant(const json_t *grant)
{
    print_member("partition", grant, "partition");
    AUTO_FREE char *cpus = ranges_text(json_object_get(grant, "cpus"));
    print_field(json_get_bool(grant, "exclusive_cores") ? "alone on" : "on CPUs", cpus);
    JSON_FOREACH(card, json_object_get(grant, "gpus")) {
        AUTO_FREE char *name = json_get_text(card, "name");
        AUTO_STRBUF struct strbuf text = { 0 };
        strbuf_printf(&text, "%" PRId64 ", %s", json_get_int(card, "index"), name ?: "");
        double share = json_number_value(json_object_get(card, "share"));
        if (share < 1)
            strbuf_printf(&text, ", %.3g%% of it", 100 * share);
        print_field("on GPU", text.data);
    }
}

static void print_ways_in(const json_t *job)
{
    const json_t *server = json_object_get(job, "server");
    bool ended = job_time(job, "ended_at");
    AUTO_FREE char *attach =
        xasprintf("tessel attach %s%" PRId64, term_id_prefix(), json_get_int(job, "id"));
    if (json_get_bool(job, "terminal"))
        print_field("shell", ended ? "closed" : attach);
    if (json_get_bool(job, "wants_port") && !ended && !json_is_object(server))
        print_field("address", "given when it starts");
    print_member("address", server, "address");
    AUTO_JSON json_t *by_typed_name =
        json_is_object(server) && term_host()
            ? port_describe((int)json_get_int(server, "port"), NULL, term_host())
            : NULL;
    print_member("tunnel", by_typed_name ?: server, "ssh");
}

static void print_outsiders(const json_t *job)
{
    JSON_FOREACH(outsider, json_object_get(job, "outsiders")) {
        AUTO_FREE char *name = json_get_text(outsider, "name");
        AUTO_FREE char *user = json_get_text(outsider, "user");
        AUTO_FREE char *note = xasprintf(
            ", on GPU %" PRId64 ": %s (pid %" PRId64 "%s%s)", json_get_int(outsider, "gpu"),
            name ?: "a process that the daemon cannot see", json_get_int(outsider, "pid"),
            name ? ", user " : "", name ? user ?: "unknown" : "");
        print_time("outsider", outsider, "seen_at", note);
    }
}

static void print_use(const json_t *used)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    if (json_is_number(json_object_get(used, "cpu_seconds")))
        strbuf_printf(&text, "%s of CPU time",
                      format_span(json_get_scaled(used, "cpu_seconds", SECOND_MS)).text);
    if (json_get_figure(used, "mem_peak") >= 0) {
        strbuf_separate(&text, ", ");
        strbuf_printf(&text, "%s of memory at most",
                      format_size(json_get_int(used, "mem_peak")).text);
    }
    if (json_get_figure(used, "mem_mean") >= 0)
        strbuf_printf(&text, " (%s on average)", format_size(json_get_int(used, "mem_mean")).text);
    if (json_is_number(json_object_get(used, "gpu_util"))) {
        strbuf_separate(&text, ", ");
        strbuf_printf(&text, "GPU %" PRId64 "%% busy", json_get_scaled(used, "gpu_util", 100));
    }
    if (json_get_figure(used, "gpu_mem_peak") >= 0) {
        strbuf_separate(&text, ", ");
        strbuf_printf(&text, "%s of GPU memory at most",
                      format_size(json_get_int(used, "gpu_mem_peak")).text);
    }
    print_field("used", text.data);
}

/* Each against what was granted, or its own highest point if that is more. */
static void print_curve(const char *label, const json_t *series, double granted,
                        struct short_text (*format)(double))
{
    enum { POINTS_WORTH_DRAWING = 4 };
    const json_t *values = json_object_get(series, "values");
    AUTO_STRBUF struct strbuf text = { 0 };
    double highest = -1;
    JSON_FOREACH(value, values)
        highest = json_is_number(value) ? MAX(highest, json_number_value(value)) : highest;
    if (json_array_size(values) < POINTS_WORTH_DRAWING || highest < 0)
        return;
    double top = MAX(highest, granted);
    JSON_FOREACH(value, values)
        strbuf_puts(&text, term_spark(!json_is_number(value) ? -1
                                      : top > 0              ? json_number_value(value) / top
                                                             : 0));
    printf("  %-10s %s of %s\n", label, text.data, format(top).text);
}

static struct short_text format_cpus(double cpus)
{
    return format_milli((int64_t)(cpus * 10 + 0.5) * 100);
}

static struct short_text format_bytes(double bytes)
{
    return format_size((int64_t)bytes);
}

static void print_curves(const json_t *job)
{
    const json_t *series = json_object_get(job, "series"), *needs = json_object_get(job, "needs");
    print_curve("CPUs", json_object_get(series, "cpus"),
                json_number_value(json_object_get(needs, "cpus")), format_cpus);
    print_curve("memory", json_object_get(series, "mem"), (double)json_get_int(needs, "mem"),
                format_bytes);
    print_curve("GPU", json_object_get(series, "gpu_util"), 1, format_percent);
    print_curve("GPU memory", json_object_get(series, "gpu_mem"), 0, format_bytes);
}

static void print_project(const json_t *job)
{
    bool over = json_get_bool(job, "over_quota");
    AUTO_FREE char *text = xasprintf("%s%s", json_get_string(job, "project"),
                                     over ? ", over quota: it may be preempted" : "");
    if (over || !json_member_is(job, "project", DEFAULT_PROJECT))
        print_field("project", text);
}

static void print_earlier_attempts(const json_t *job)
{
    const json_t *attempts = json_object_get(job, "attempts");
    size_t earlier = json_array_size(attempts) - (job_time(job, "started_at") != 0);
    for (size_t i = 0; i < earlier; i++) {
        const json_t *attempt = json_array_get(attempts, i);
        AUTO_FREE char *label = xasprintf("attempt %" PRId64, json_get_int(attempt, "attempt"));
        AUTO_FREE char *reason = json_get_text(json_object_get(attempt, "reason"), "text");
        AUTO_FREE char *text =
            xasprintf("%s%s", reason ?: "succeeded",
                      json_get_bool(attempt, "script_changed") ? "; its script had changed" : "");
        print_field(label, text);
    }
}

static void print_parts(const json_t *job)
{
    print_member("engine id", json_object_get(job, "remote"), "id");
    print_member("image", job, "image");
    JSON_FOREACH(service, json_object_get(job, "services")) {
        AUTO_FREE char *text = xasprintf("%s, from %s", json_get_string(service, "alias"),
                                         json_get_string(service, "image"));
        print_field("service", text);
    }
}

static void print_commit(const json_t *git)
{
    if (!json_is_object(git))
        return;
    const json_t *dirty = json_object_get(git, "dirty");
    const char *commit = json_get_string(git, "commit");
    AUTO_FREE char *branch = json_get_text(git, "branch");
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_puts(&text, commit ?: json_is_boolean(dirty) ? "none yet" : "unknown");
    if (branch)
        strbuf_printf(&text, " on %s", branch);
    if (commit)
        strbuf_puts(&text, !json_is_boolean(dirty) ? ", not known whether dirty"
                           : json_is_true(dirty)   ? ", dirty"
                                                   : ", clean");
    print_field("commit", text.data);
}

static void print_code(const json_t *job)
{
    const json_t *code = json_object_get(job, "code"), *scripts = json_object_get(code, "scripts");
    print_commit(json_object_get(code, "git"));
    print_member("snapshot", json_object_get(code, "snapshot"), "path");
    if (json_get_bool(job, "has_script"))
        print_field("script", "a copy, made when it was submitted");
    if (!json_get_bool(job, "script_changed"))
        return;
    AUTO_STRBUF struct strbuf text = { 0 };
    JSON_FOREACH(script, scripts) {
        strbuf_separate(&text, " or ");
        strbuf_puts(&text, json_show(script, "path").text);
    }
    strbuf_printf(&text, "%shad changed since it was submitted", text.length ? " " : "");
    print_field("script", text.data);
}

static int print_job(void *printed, const json_t *job, struct error *err)
{
    (void)err;
    AUTO_FREE char *story = job_story(job);
    AUTO_FREE char *safe_story = escape_text(story);
    printf("%sjob %s%" PRId64 " %s\n", (*(size_t *)printed)++ ? "\n" : "", term_id_prefix(),
           json_get_int(job, "id"), safe_story);

    AUTO_FREE char *command = job_command_text(job);
    AUTO_FREE char *needs = job_needs_text(job);
    AUTO_STRV struct strv tags = { 0 };
    json_to_strv(json_object_get(job, "tags"), &tags);
    AUTO_FREE char *tag_text = escape_command(&tags);
    print_member("state", job, "state");
    print_member("name", job, "name");
    print_member("user", job, "user");
    print_project(job);
    print_field("command", command);
    print_parts(job);
    if (json_get_figure(job, "task") >= 0)
        print_field("task", format_milli(1000 * json_get_int(job, "task")).text);
    if (json_get_int(job, "array_id"))
        print_field("array", format_integer(json_get_int(job, "array_id")).text);
    print_member("item", job, "item");
    print_member("folder", job, "cwd");
    print_code(job);
    print_member("comment", json_object_get(job, "slurm"), "comment");
    print_field("tags", tag_text);
    if (json_get_int(job, "priority"))
        print_field("priority", format_milli(1000 * json_get_int(job, "priority")).text);
    print_field("needs", needs);
    print_grant(json_object_get(job, "granted"));
    print_ways_in(job);
    print_outsiders(job);
    print_use(json_object_get(job, "used"));
    print_curves(job);
    print_times(job);
    print_member("input", job, "input");
    print_member("log", job, "log");
    print_member("stderr", job,
                 json_is_string(json_object_get(job, "error_log")) ? "error_log" : "error_output");
    print_earlier_attempts(job);
    print_member("advice", json_object_get(job, "advice"), "text");
    return 0;
}

int cmd_show(const struct args *args, struct error *err)
{
    size_t printed = 0;
    return choice_print(args, print_job, &printed, json_list_add, err);
}

static int print_story(void *unused, const json_t *job, struct error *err)
{
    (void)unused, (void)err;
    AUTO_FREE char *story = job_story(job);
    AUTO_FREE char *safe = escape_text(story);
    printf("job %s%" PRId64 " %s\n", term_id_prefix(), json_get_int(job, "id"), safe);
    return 0;
}

static int add_reason(void *list, const json_t *job, struct error *err)
{
    AUTO_JSON json_t *brief =
        json_pack("{sO sO sO}", "id", json_object_get(job, "id"), "state",
                  json_object_get(job, "state"), "reason", json_object_get(job, "reason"));
    return json_list_add(list, brief, err);
}

int cmd_why(const struct args *args, struct error *err)
{
    return choice_print(args, print_story, NULL, add_reason, err);
}
