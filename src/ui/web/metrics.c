#include "ui/web/web.h"

#include <string.h>

#include "base/text/escape.h"

/* What a metric has a sample for. */
enum subject { MACHINE, PROJECTS, CARDS, HOLDERS, STATES, ENDINGS, RESOURCES, BRANCHES };

enum form {
    MEASURED, /* left out where it is unknown */
    COUNTED,  /* 0 where it is missing */
    PRESENT,  /* 1 if there is anything */
    HISTOGRAM,
};

static const struct metric { /* NOLINT(clang-analyzer-optin.performance.Padding): reads best so */
    const char *name;
    enum subject subject;
    const char *path[2]; /* to its value, in the subject */
    enum form form;
    const char *help;
} metrics[] = {
    { "start_time_seconds", MACHINE, { "started" }, MEASURED, "When the daemon started." },
    { "drained", MACHINE, { "drained" }, PRESENT, "Whether the machine is drained." },
    { "bookings", MACHINE, { "bookings_total" }, MEASURED, "Bookings that are not over." },
    { "needs_attention", MACHINE, { "notes" }, PRESENT, "Whether `tessel status` has a note." },
    { "cpus", MACHINE, { "cpus", "total" }, MEASURED, "CPUs for jobs." },
    { "cpus_allocated", MACHINE, { "cpus", "allocated" }, MEASURED, "CPUs granted." },
    { "memory_bytes", MACHINE, { "mem", "total" }, MEASURED, "Memory for jobs." },
    { "memory_allocated_bytes", MACHINE, { "mem", "allocated" }, MEASURED, "Memory granted." },
    { "resource", RESOURCES, { "total" }, MEASURED, "A counted resource's amount." },
    { "resource_allocated", RESOURCES, { "allocated" }, MEASURED, "How much of it is granted." },
    { "jobs", STATES, { NULL }, MEASURED, "Unfinished jobs." },
    { "jobs_ended_total", ENDINGS, { NULL }, MEASURED, "Jobs that have ended." },

    { "project_jobs_running", PROJECTS, { "running" }, COUNTED, "Jobs that run here." },
    { "project_jobs_paused", PROJECTS, { "paused" }, COUNTED, "Jobs that are paused here." },
    { "project_jobs_waiting", PROJECTS, { "waiting" }, COUNTED, "Jobs pending or held here." },
    { "project_longest_wait_seconds",
      PROJECTS,
      { "longest_wait" },
      COUNTED,
      "The longest present wait for room." },
    { "project_cpus_allocated", PROJECTS, { "cpus" }, COUNTED, "CPUs granted." },
    { "project_cpus_used", PROJECTS, { "cpus_used" }, MEASURED, "CPUs busy." },
    { "project_memory_allocated_bytes", PROJECTS, { "mem" }, COUNTED, "Memory granted." },
    { "project_memory_used_bytes", PROJECTS, { "mem_used" }, MEASURED, "Memory in use." },
    { "project_gpus_allocated", PROJECTS, { "gpus" }, COUNTED, "Cards granted." },
    { "project_gpus_used", PROJECTS, { "gpus_used" }, MEASURED, "Those, times how busy they are." },
    { "project_evictions_total",
      PROJECTS,
      { "evictions" },
      COUNTED,
      "Preemptions that ended an attempt." },
    { "project_pauses_total", PROJECTS, { "pauses" }, COUNTED, "Preemptions that paused one." },
    { "project_wait_seconds", PROJECTS, { "waits" }, HISTOGRAM, "From ready to started." },

    { "quota_cpus", BRANCHES, { "cpus", "quota" }, MEASURED, "CPUs promised." },
    { "quota_memory_bytes", BRANCHES, { "mem", "quota" }, MEASURED, "Memory promised." },
    { "quota_gpus", BRANCHES, { "gpus", "quota" }, MEASURED, "Cards promised." },
    { "quota_cpus_borrowed", BRANCHES, { "cpus", "borrowed" }, MEASURED, "CPUs held beyond that." },
    { "quota_memory_borrowed_bytes",
      BRANCHES,
      { "mem", "borrowed" },
      MEASURED,
      "Memory held beyond that." },
    { "quota_gpus_borrowed",
      BRANCHES,
      { "gpus", "borrowed" },
      MEASURED,
      "Cards held beyond that." },

    { "gpu_allocated_ratio", CARDS, { "allocated" }, MEASURED, "The part of a card granted." },
    { "gpu_busy_ratio", CARDS, { "util" }, MEASURED, "The part of the time that it is busy." },
    { "gpu_memory_bytes", CARDS, { "mem" }, MEASURED, "Its memory." },
    { "gpu_memory_used_bytes", CARDS, { "mem_used" }, MEASURED, "Its memory in use." },
    { "gpu_drained", CARDS, { "drained" }, PRESENT, "Whether it is drained." },
    { "gpu_booked", CARDS, { "booked", "name" }, PRESENT, "Whether it is booked now." },
    { "gpu_problem", CARDS, { "problem" }, PRESENT, "Whether it is sick, silent or used outside." },
    { "gpu_job_ratio", HOLDERS, { "share" }, MEASURED, "A job's part of a card." },

    { "scheduler_pass_seconds", MACHINE, { "passes" }, HISTOGRAM, "The scheduler's passes." },
    { "commit_seconds", MACHINE, { "commits" }, HISTOGRAM, "Commits that start or end jobs." },
};

/* As a terminal would be shown it, since people look at metrics with curl. */
static void add_label(struct strbuf *labels, const char *name, const char *text)
{
    AUTO_FREE char *plain = escape_text(text ?: "");
    strbuf_separate(labels, ",");
    strbuf_printf(labels, "%s=\"", name);
    for (const char *at = plain; *at; at++)
        strbuf_printf(labels, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    strbuf_puts(labels, "\"");
}

static void add_member(struct strbuf *labels, const char *name, const json_t *of, const char *key)
{
    const json_t *value = json_object_get(of, key);
    AUTO_FREE char *text =
        json_is_integer(value) ? xasprintf("%lld", json_integer_value(value)) : json_to_text(value);
    add_label(labels, name, text);
}

static void write_line(struct strbuf *out, const char *name, const char *suffix, const char *labels,
                       double value)
{
    strbuf_printf(out, "tessel_%s%s%s%s%s %.15g\n", name, suffix, *labels ? "{" : "", labels,
                  *labels ? "}" : "", value);
}

static void write_bucket(struct strbuf *out, const char *name, const char *labels,
                         const char *bound, const json_t *count)
{
    AUTO_FREE char *all = xasprintf("%s%sle=\"%s\"", labels, *labels ? "," : "", bound);
    write_line(out, name, "_bucket", all, json_number_value(count));
}

static void write_histogram(struct strbuf *out, const char *name, const char *labels,
                            const json_t *histogram)
{
    const json_t *count = json_object_get(histogram, "count");
    JSON_FOREACH(bucket, json_object_get(histogram, "buckets")) {
        AUTO_FREE char *bound = xasprintf("%g", json_number_value(json_array_get(bucket, 0)));
        write_bucket(out, name, labels, bound, json_array_get(bucket, 1));
    }
    write_bucket(out, name, labels, "+Inf", count);
    write_line(out, name, "_sum", labels, json_get_real(histogram, "sum"));
    write_line(out, name, "_count", labels, json_number_value(count));
}

/* Frees `labels`. */
static void write_sample(struct strbuf *out, const struct metric *metric, struct strbuf *labels,
                         const json_t *value)
{
    const char *text = strbuf_text(labels);
    for (size_t i = 0; i < COUNT_OF(metric->path) && metric->path[i]; i++)
        value = json_object_get(value, metric->path[i]);
    if (metric->form == HISTOGRAM && value)
        write_histogram(out, metric->name, text, value);
    else if (metric->form == PRESENT)
        write_line(out, metric->name, "", text,
                   json_is_true(value) || json_is_string(value) || json_array_size(value));
    else if (metric->form == COUNTED || json_is_number(value))
        write_line(out, metric->name, "", text, json_number_value(value));
    strbuf_free(labels);
}

static void write_by_key(struct strbuf *out, const struct metric *metric, const char *label,
                         json_t *members)
{
    JSON_FOREACH_MEMBER(key, member, members) {
        struct strbuf labels = { 0 };
        add_label(&labels, label, key);
        write_sample(out, metric, &labels, member);
    }
}

static void label_card(struct strbuf *labels, const json_t *card)
{
    add_member(labels, "gpu", card, "index");
    add_member(labels, "uuid", card, "uuid");
    add_member(labels, "model", card, "name");
}

static void write_holders(struct strbuf *out, const struct metric *metric, const json_t *card)
{
    JSON_FOREACH(job, json_object_get(card, "jobs")) {
        struct strbuf labels = { 0 };
        label_card(&labels, card);
        add_member(&labels, "job_id", job, "id");
        add_member(&labels, "name", job, "name");
        add_member(&labels, "user", job, "user");
        write_sample(out, metric, &labels, job);
    }
}

static void write_by_item(struct strbuf *out, const struct metric *metric, const json_t *items)
{
    JSON_FOREACH(item, items) {
        struct strbuf labels = { 0 };
        if (metric->subject == HOLDERS) {
            write_holders(out, metric, item);
            continue;
        }
        if (metric->subject == CARDS) {
            label_card(&labels, item);
        } else {
            add_member(&labels, "kind", item, "kind");
            add_member(&labels, "name", item, "name");
            add_member(&labels, "department", item, "department");
        }
        write_sample(out, metric, &labels, item);
    }
}

static void write_samples(struct strbuf *out, const struct metric *metric, const json_t *figures)
{
    static const struct {
        const char *member, *label;
    } subjects[] = {
        [PROJECTS] = { "projects", "project" },
        [STATES] = { "counts", "state" },
        [ENDINGS] = { "ended", "state" },
        [RESOURCES] = { "resources", "resource" },
        [CARDS] = { "gpus", NULL },
        [HOLDERS] = { "gpus", NULL },
        [BRANCHES] = { "quota", NULL },
    };
    const char *member = subjects[metric->subject].member, *label = subjects[metric->subject].label;
    if (!member)
        write_sample(out, metric, &(struct strbuf){ 0 }, figures);
    else if (label)
        write_by_key(out, metric, label, json_object_get(figures, member));
    else
        write_by_item(out, metric, json_object_get(figures, member));
}

void metrics_write(struct strbuf *out, const json_t *figures)
{
    for (const struct metric *it = metrics; it != metrics + COUNT_OF(metrics); it++) {
        const char *type = it->form == HISTOGRAM        ? "histogram"
                           : strstr(it->name, "_total") ? "counter"
                                                        : "gauge";
        strbuf_printf(out, "# HELP tessel_%s %s\n# TYPE tessel_%s %s\n", it->name, it->help,
                      it->name, type);
        write_samples(out, it, figures);
    }
}
