#include "tools/report/report.h"

#include <strings.h>

#include "base/os/zone.h"
#include "store/outside.h"

/* Advice is sought among this many of the most wasteful jobs, and given for a few. */
enum { JOBS_CONSIDERED = 50, JOBS_ADVISED = 3 };

/* The keys of a row, but for its job and its time. One that is not asked for is empty. */
struct group {
    struct map_entry entry;
    struct strbuf key;
    char *names[BY_TIME];
};

struct row {
    struct map_entry entry;
    struct row_key {
        const struct group *group;
        int64_t time; /* when its day or month begins */
    } key;
    struct totals totals;
};

/* The rows that come first so far: up to twice `keep`, before the later half is dropped. */
struct ranking {
    int (*compare)(const void *left, const void *right, void *question);
    size_t keep;
    struct row *rows;
    size_t count;
    int64_t offered;
    bool is_full; /* so rows[keep - 1] is the one to beat */
};

struct report {
    const struct question *question;
    const json_t *facts;
    struct meter meter;
    struct map groups, rows;
    struct time_range *slots; /* the days or months that have been met, in order */
    size_t n_slots;
    struct totals total;
    struct strv unpriced;
    /* The job whose attempts are being read, and its rows if it has any of its own. */
    struct row job, *job_rows;
    size_t n_job_rows;
    struct ranking shown, wasters;
    observer_fn *observe; /* may be NULL */
    void *context;
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_by_keys(const void *left, const void *right, void *argument)
{
    const struct row *a = left, *b = right;
    const struct question *question = argument;
    int order = ORDER(a->key.time, b->key.time);
    for (const enum grouping *it = question->keys;
         !order && it != question->keys + question->n_keys; it++)
        if (*it != BY_TIME)
            order = *it == BY_JOB ? ORDER(a->totals.last_job, b->totals.last_job)
                                  : strcmp(a->key.group->names[*it], b->key.group->names[*it]);
    return order;
}

static int compare_by_waste(const void *left, const void *right, void *question)
{
    const struct totals *a = &((const struct row *)left)->totals,
                        *b = &((const struct row *)right)->totals;
    return ORDER(b->sums.of[FIGURE_WASTE], a->sums.of[FIGURE_WASTE])
        ?: ORDER(a->last_job ?: INT64_MAX, b->last_job ?: INT64_MAX) ?: compare_by_keys(left, right, question);
}

static void ranking_cut(struct ranking *ranking, const struct question *question)
{
    if (ranking->count)
        qsort_r(ranking->rows, ranking->count, sizeof *ranking->rows, ranking->compare,
                (void *)question);
    ranking->count = MIN(ranking->count, ranking->keep);
    ranking->is_full = ranking->count == ranking->keep;
}

static void ranking_offer(struct ranking *ranking, const struct question *question,
                          const struct row *row)
{
    ranking->offered++;
    if (ranking->is_full &&
        ranking->compare(row, &ranking->rows[ranking->keep - 1], (void *)question) >= 0)
        return;
    APPEND(ranking->rows, ranking->count) = *row;
    if (ranking->count == 2 * ranking->keep)
        ranking_cut(ranking, question);
}

static const char *department_of(const struct report *report, const char *project)
{
    JSON_FOREACH_MEMBER(name, path, json_object_get(report->facts, "departments"))
        if (strcasecmp(name, project) == 0)
            return json_string_value(path);
    return "";
}

static void group_free(struct group *group)
{
    for (enum grouping key = 0; key < BY_TIME; key++)
        free(group->names[key]);
    strbuf_free(&group->key);
    free(group);
}

static struct group *find_group(struct report *report, const struct holding *holding,
                                const struct portion *portion)
{
    const char *names[BY_TIME] = { "", holding->user, holding->project,
                                   department_of(report, holding->project), portion->model };
    struct group *group = xcalloc(1, sizeof *group);
    for (enum grouping key = 0; key < BY_TIME; key++) {
        /* Use outside tessel has no job, so among jobs it is told apart by whose it is. */
        bool counts = question_is_by(report->question, key) ||
                      ((key == BY_USER || key == BY_PROJECT) &&
                       question_is_by(report->question, BY_JOB) && holding->key);
        group->names[key] = xstrdup(counts ? names[key] : "");
        strbuf_add(&group->key, group->names[key], strlen(group->names[key]) + 1);
    }
    struct group *known = map_find(&report->groups, group->key.data, group->key.length);
    if (known)
        group_free(group);
    else
        map_add(&report->groups, group, group->key.data, group->key.length);
    return known ?: group;
}

static struct time_range find_slot(struct report *report, int64_t at)
{
    size_t low = 0, high = report->n_slots;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (report->slots[middle].until <= at)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == report->n_slots || report->slots[low].since > at) {
        APPEND(report->slots, report->n_slots) = (struct time_range){ 0 };
        memmove(&report->slots[low + 1], &report->slots[low],
                (report->n_slots - 1 - low) * sizeof *report->slots);
        report->slots[low] = time_unit_around(report->question->unit, at);
    }
    return report->slots[low];
}

static struct row *find_job_row(struct report *report, struct row_key key)
{
    for (size_t i = report->n_job_rows; i--;)
        if (memcmp(&report->job_rows[i].key, &key, sizeof key) == 0)
            return &report->job_rows[i];
    APPEND(report->job_rows, report->n_job_rows) = (struct row){ .key = key };
    return &report->job_rows[report->n_job_rows - 1];
}

static struct row *find_row(struct report *report, int64_t job, struct row_key key)
{
    if (job && question_is_by(report->question, BY_JOB))
        return find_job_row(report, key);
    struct row *row = map_find(&report->rows, &key, sizeof key);
    if (!row) {
        row = xmalloc(sizeof *row);
        *row = (struct row){ .key = key };
        map_add(&report->rows, row, &row->key, sizeof key);
    }
    return row;
}

static void close_job(struct report *report)
{
    for (size_t i = 0; i < report->n_job_rows; i++)
        ranking_offer(&report->shown, report->question, &report->job_rows[i]);
    report->n_job_rows = 0;
    if (report->job.totals.jobs)
        ranking_offer(&report->wasters, report->question, &report->job);
    report->job.totals = (struct totals){ 0 };
}

static void add_portion(struct report *report, const struct metered *metered,
                        struct portion *portion, struct time_range range)
{
    portion->note = portion->note ?: find_group(report, metered->holding, portion);
    if (portion->unpriced_since < range.until && !strv_has(&report->unpriced, portion->model))
        strv_add(&report->unpriced, portion->model);
    for (int64_t at = range.since; at < range.until;) {
        struct time_range slot = question_is_by(report->question, BY_TIME)
                                     ? find_slot(report, at)
                                     : (struct time_range){ 0, NEVER };
        struct figures figures;
        meter_read(&report->meter, metered, portion,
                   (struct time_range){ at, MIN(slot.until, range.until) }, &figures);
        struct row *row =
            find_row(report, metered->use.job, (struct row_key){ portion->note, slot.since });
        totals_add(&row->totals, metered, portion, &figures);
        totals_add(&report->job.totals, metered, portion, &figures);
        totals_add(&report->total, metered, portion, &figures);
        at = slot.until;
    }
}

/* Returns whether it counts. */
static bool add_metered(struct report *report, const struct metered *metered)
{
    const struct question *question = report->question;
    const struct holding *holding = metered->holding;
    struct time_range life = meter_life(&report->meter, metered),
                      range = { MAX(life.since, question->range.since),
                                MIN(life.until, question->range.until) };
    if (range.since >= range.until ||
        (question->user && strcmp(question->user, holding->user) != 0) ||
        (question->project && strcasecmp(question->project, holding->project) != 0))
        return false;
    if (metered->use.job != report->job.totals.last_job)
        close_job(report);
    for (size_t i = 0; i < holding->n_portions; i++)
        add_portion(report, metered, &holding->portions[i], range);
    return true;
}

static void add_attempt(void *argument, const struct attempt_use *use)
{
    struct report *report = argument;
    if (use->started_at >= report->question->range.until)
        return;
    AUTO(metered_free) struct metered metered = meter_attempt(&report->meter, use);
    if (!use->ended_at)
        question_find_use(json_object_get(report->facts, "running"), &metered.use);
    if (add_metered(report, &metered) && report->observe)
        report->observe(report->context, &report->meter, &metered);
}

static void add_outside_use(void *argument, const struct outside_stretch *stretch)
{
    struct report *report = argument;
    AUTO(metered_free) struct metered metered = meter_outside_use(&report->meter, stretch);
    add_metered(report, &metered);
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

static json_t *name_json(const struct row *row, enum grouping key)
{
    const char *name = row->key.group->names[key];
    return json_from_text(*name ? name : NULL);
}

static json_t *describe_outside_use(const struct row *row)
{
    return json_pack("{sn ss so so ss sn}", "job", "name", "(outside tessel)", "user",
                     name_json(row, BY_USER), "project", name_json(row, BY_PROJECT), "state",
                     "outside", "advice");
}

static json_t *row_json(const struct report *report, const struct row *row, bool has_prices)
{
    const struct question *question = report->question;
    json_t *json = !question_is_by(question, BY_JOB) ? json_object()
                   : row->totals.last_job ? describe_job(report->meter.store, row->totals.last_job)
                                          : describe_outside_use(row);
    for (const enum grouping *it = question->keys; it != question->keys + question->n_keys; it++)
        if (*it != BY_JOB)
            json_object_set_new(
                json, question_key_name(question, *it),
                *it == BY_TIME ? json_string(time_unit_label(question->unit, row->key.time).text)
                               : name_json(row, *it));
    totals_describe(&row->totals, has_prices, json);
    return json;
}

/* Once for each user's name for a job, since a sweep would otherwise fill it. */
static json_t *advice_json(const struct report *report)
{
    json_t *list = json_array();
    for (size_t i = 0; i < report->wasters.count && json_array_size(list) < JOBS_ADVISED; i++) {
        AUTO_JSON json_t *job =
            describe_job(report->meter.store, report->wasters.rows[i].totals.last_job);
        bool wanted = json_is_object(json_object_get(job, "advice"));
        JSON_FOREACH(said, list)
            wanted &= !json_same_member(job, said, "name") || !json_same_member(job, said, "user");
        if (wanted)
            json_array_append(list, job);
    }
    return list;
}

static json_t *report_json(const struct report *report)
{
    const struct question *question = report->question;
    const json_t *prices = json_object_get(report->facts, "prices");
    json_t *rows = json_array(), *total = json_object();
    for (size_t i = 0; i < report->shown.count; i++)
        json_array_append_new(rows,
                              row_json(report, &report->shown.rows[i], json_is_object(prices)));
    totals_describe(&report->total, json_is_object(prices), total);
    AUTO_FREE char *zone = zone_name();
    AUTO_STRBUF struct strbuf by = { 0 };
    for (size_t i = 0; i < question->n_keys; i++)
        strbuf_printf(&by, "%s%s", i ? "," : "", question_key_name(question, question->keys[i]));
    return json_pack("{ss so so ss? sO? so so sI so so}", "by", by.data, "since",
                     json_from_time(question->range.since), "until",
                     json_from_time(MIN(question->range.until, report->meter.now)), "zone", zone,
                     "currency", json_object_get(prices, "currency"), "unpriced",
                     json_from_strv(&report->unpriced), "rows", rows, "omitted",
                     (json_int_t)(report->shown.offered - (int64_t)report->shown.count), "total",
                     total, "advice", advice_json(report));
}

static void report_free(struct report *report)
{
    MAP_FOREACH(struct row, row, &report->rows) {
        map_remove(&report->rows, row);
        free(row);
    }
    MAP_FOREACH(struct group, group, &report->groups) {
        map_remove(&report->groups, group);
        group_free(group);
    }
    meter_free(&report->meter);
    strv_free(&report->unpriced);
    free(report->slots);
    free(report->job_rows);
    free(report->shown.rows);
    free(report->wasters.rows);
}

json_t *report_make(struct store *store, const struct question *question, const json_t *facts,
                    observer_fn *observe, void *context)
{
    bool by_waste = question->n_keys == 1 && !question_is_by(question, BY_TIME);
    AUTO(report_free)
    struct report report = {
        question,
        facts,
        { store, json_get_int(facts, "now"),
          .machine = { (double)json_get_int(facts, "cpu_milli") / 1000,
                       (double)json_get_int(facts, "mem"), (double)json_get_int(facts, "cards") } },
        .shown = { by_waste ? compare_by_waste : compare_by_keys, .keep = (size_t)question->limit },
        .wasters = { compare_by_waste, .keep = JOBS_CONSIDERED },
        .observe = observe,
        .context = context,
    };
    if (json_is_object(json_object_get(facts, "prices")))
        meter_load_prices(&report.meter);
    store_each_use(store, question->range.since, add_attempt, &report);
    close_job(&report);
    store_each_outside_use(store, question->range.since, report.meter.now, add_outside_use,
                           &report);
    MAP_FOREACH(struct row, row, &report.rows)
        ranking_offer(&report.shown, question, row);
    ranking_cut(&report.shown, question);
    ranking_cut(&report.wasters, question);
    return report_json(&report);
}
