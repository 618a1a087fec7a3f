#include "tools/report/report.h"

#include <strings.h>

#include "base/map.h"

/* Advice is sought among this many of the most wasteful jobs, and given for a few. */
enum { JOBS_CONSIDERED = 50, JOBS_ADVISED = 3 };

/* A user, a project, a department or a model; or one job. */
struct row {
    struct map_entry entry;
    char *key; /* empty for none */
    struct totals totals;
};

/* What a label says, worked out once for all the attempts that share it. */
struct label_info {
    struct map_entry entry;
    int64_t label;
    bool wanted;
    struct amounts_held held;
    struct destination {
        struct row *row;
        double part;
    } * destinations;
    size_t n_destinations;
};

struct report {
    struct store *store;
    const struct question *question;
    const json_t *facts;
    struct period period;
    struct map labels, rows;
    struct totals total;
    struct totals job; /* the one whose attempts are being read */
    /* The most wasteful jobs so far: up to twice `keep`, before the lesser half is dropped. */
    struct totals *jobs;
    size_t n_jobs, keep;
    double waste_to_beat;
    observer_fn *observe; /* may be NULL */
    void *context;
};

static struct row *find_row(struct report *report, const char *key)
{
    struct row *row = map_find(&report->rows, key, strlen(key));
    if (!row) {
        row = xcalloc(1, sizeof *row);
        row->key = xstrdup(key);
        map_add(&report->rows, row, row->key, strlen(key));
    }
    return row;
}

static const char *department_of(const struct report *report, const char *project)
{
    JSON_FOREACH_MEMBER(name, path, json_object_get(report->facts, "departments"))
        if (strcasecmp(name, project) == 0)
            return json_string_value(path);
    return "";
}

static void add_destination(struct report *report, struct label_info *label_info, const char *key,
                            double part)
{
    struct row *row = find_row(report, key);
    size_t at = 0;
    while (at < label_info->n_destinations && label_info->destinations[at].row != row)
        at++;
    if (at == label_info->n_destinations)
        APPEND(label_info->destinations, label_info->n_destinations) =
            (struct destination){ row, 0 };
    label_info->destinations[at].part += part;
}

/* A job on cards of several models is divided among them. */
static void add_model_destinations(struct report *report, struct label_info *label_info,
                                   const json_t *cards)
{
    JSON_FOREACH(card, cards)
        add_destination(report, label_info,
                        card_name_without_maker(json_get_string(card, "model") ?: "?"),
                        1 / (double)json_array_size(cards));
    if (!json_array_size(cards))
        add_destination(report, label_info, "", 1);
}

static void read_label(struct report *report, const struct attempt_use *use, struct label_info *ret)
{
    const struct question *question = report->question;
    AUTO_JSON json_t *label = store_load_label(report->store, use);
    const json_t *needs = json_object_get(label, "needs"), *cards = json_object_get(label, "cards");
    AUTO_FREE char *user = json_get_text(label, "user");
    const char *project = json_get_string(needs, "project") ?: DEFAULT_PROJECT;
    *ret = (struct label_info){ .label = use->label,
                                .held = { { json_get_real(needs, "cpus"),
                                            (double)json_get_int(needs, "mem") } } };
    JSON_FOREACH(card, cards)
        ret->held.of[KIND_GPU] += json_get_real(card, "share");
    ret->wanted = (!question->user || strcmp(question->user, user ?: "") == 0) &&
                  (!question->project || strcasecmp(question->project, project) == 0);
    if (!ret->wanted || question->by == BY_JOB)
        return;
    if (question->by == BY_MODEL)
        add_model_destinations(report, ret, cards);
    else
        add_destination(report, ret,
                        question->by == BY_USER      ? user ?: ""
                        : question->by == BY_PROJECT ? project
                                                     : department_of(report, project),
                        1);
}

static void free_label(struct report *report, struct label_info *label_info)
{
    map_remove(&report->labels, label_info);
    free(label_info->destinations);
    free(label_info);
}

static const struct label_info *find_label(struct report *report, const struct attempt_use *use)
{
    struct label_info *label_info = map_find_id(&report->labels, use->label);
    if (label_info && use->label)
        return label_info;
    if (label_info)
        free_label(report, label_info);
    label_info = xmalloc(sizeof *label_info);
    read_label(report, use, label_info);
    map_add(&report->labels, label_info, &label_info->label, sizeof label_info->label);
    return label_info;
}

static int compare_totals(const void *left, const void *right)
{
    const struct totals *a = left, *b = right;
    if (a->waste != b->waste)
        return a->waste > b->waste ? -1 : 1;
    return (a->last_job > b->last_job) - (a->last_job < b->last_job);
}

static void sort_jobs(struct report *report)
{
    qsort(report->jobs, report->n_jobs, sizeof *report->jobs, compare_totals);
    report->n_jobs = MIN(report->n_jobs, report->keep);
    if (report->n_jobs == report->keep)
        report->waste_to_beat = report->jobs[report->keep - 1].waste;
}

static void close_job(struct report *report)
{
    if (report->job.jobs && report->job.waste > report->waste_to_beat)
        report->jobs[report->n_jobs++] = report->job;
    if (report->n_jobs == 2 * report->keep)
        sort_jobs(report);
    report->job = (struct totals){ 0 };
}

static void add_attempt(void *argument, const struct attempt_use *stored)
{
    struct report *report = argument;
    struct attempt_use use = *stored;
    const struct label_info *label_info = find_label(report, &use);
    if (!label_info->wanted || report->question->since > json_get_int(report->facts, "now"))
        return;
    if (!use.ended_at)
        question_find_use(json_object_get(report->facts, "running"), &use);
    if (report->observe)
        report->observe(report->context, &use, &label_info->held);
    if (use.job != report->job.last_job)
        close_job(report);
    totals_add(&report->job, &report->period, &use, &label_info->held, 1);
    totals_add(&report->total, &report->period, &use, &label_info->held, 1);
    for (const struct destination *it = label_info->destinations;
         it != label_info->destinations + label_info->n_destinations; it++)
        totals_add(&it->row->totals, &report->period, &use, &label_info->held, it->part);
}

/* Only what any user may see of it. */
static json_t *describe_job(struct store *store, int64_t id)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(store, id, JOB_FULL, &job);
    return json_pack("{sI so so so ss so}", "job", (json_int_t)id, "name",
                     json_from_text(job.spec.name), "user", json_from_text(job.submitter.user),
                     "project", json_from_text(job.spec.needs.project ?: DEFAULT_PROJECT), "state",
                     job_state_name(job.state), "advice", job_record_advice(&job));
}

static json_t *job_rows_json(const struct report *report)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < MIN(report->n_jobs, (size_t)report->question->limit); i++) {
        json_t *row = describe_job(report->store, report->jobs[i].last_job);
        totals_describe(&report->jobs[i], row);
        json_array_append_new(rows, row);
    }
    return rows;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
    return compare_totals(&a->totals, &b->totals) ?: strcmp(a->key, b->key);
}

static json_t *group_rows_json(const struct report *report)
{
    size_t count = 0;
    AUTO_FREE struct row **sorted = xcalloc(map_count(&report->rows), sizeof *sorted);
    MAP_FOREACH(struct row, row, &report->rows)
        sorted[count++] = row;
    qsort(sorted, count, sizeof *sorted, compare_rows);
    json_t *rows = json_array();
    for (size_t i = 0; i < MIN(count, (size_t)report->question->limit); i++) {
        json_t *row = json_pack("{so}", grouping_name(report->question->by),
                                json_from_text(*sorted[i]->key ? sorted[i]->key : NULL));
        totals_describe(&sorted[i]->totals, row);
        json_array_append_new(rows, row);
    }
    return rows;
}

/* Once for each user's name for a job, since a sweep would otherwise fill it. */
static json_t *advice_json(const struct report *report)
{
    json_t *list = json_array();
    for (size_t i = 0;
         i < MIN(report->n_jobs, JOBS_CONSIDERED) && json_array_size(list) < JOBS_ADVISED; i++) {
        AUTO_JSON json_t *job = describe_job(report->store, report->jobs[i].last_job);
        bool wanted = json_is_object(json_object_get(job, "advice"));
        JSON_FOREACH(said, list)
            wanted &= !json_same_member(job, said, "name") || !json_same_member(job, said, "user");
        if (wanted)
            json_array_append(list, job);
    }
    return list;
}

static void report_free(struct report *report)
{
    MAP_FOREACH(struct label_info, label_info, &report->labels)
        free_label(report, label_info);
    MAP_FOREACH(struct row, row, &report->rows) {
        map_remove(&report->rows, row);
        free(row->key);
        free(row);
    }
    free(report->jobs);
}

json_t *report_make(struct store *store, const struct question *question, const json_t *facts,
                    observer_fn *observe, void *context)
{
    bool by_job = question->by == BY_JOB;
    AUTO(report_free)
    struct report report = {
        store,
        question,
        facts,
        { question->since,
          json_get_int(facts, "now"),
          { { (double)json_get_int(facts, "cpu_milli") / 1000, (double)json_get_int(facts, "mem"),
              (double)json_get_int(facts, "cards") } } },
        .keep = (size_t)MAX(by_job ? question->limit : 0, JOBS_CONSIDERED),
        .observe = observe,
        .context = context,
        .waste_to_beat = -1,
    };
    report.jobs = xcalloc(2 * report.keep, sizeof *report.jobs);
    store_each_use(store, question->since, add_attempt, &report);
    close_job(&report);
    sort_jobs(&report);

    json_t *rows = by_job ? job_rows_json(&report) : group_rows_json(&report),
           *total = json_object();
    int64_t count = by_job ? report.total.jobs : (int64_t)map_count(&report.rows);
    totals_describe(&report.total, total);
    return json_pack("{ss so so so sI so so}", "by", grouping_name(question->by), "since",
                     json_from_time(question->since), "until", json_from_time(report.period.now),
                     "rows", rows, "omitted", (json_int_t)(count - (int64_t)json_array_size(rows)),
                     "total", total, "advice", advice_json(&report));
}
