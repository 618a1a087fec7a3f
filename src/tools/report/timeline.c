/* The past as the dashboard draws it: the longest attempts by themselves, and the rest merged. */
#include "store/outside.h"
#include "tools/report/report.h"

/* Unless there are few, a bar is at least two slots long, so no merged stretch reaches across it.
 */
enum { BARS_MAX = 300, FEW_BARS = 20, SLOTS = 2 * CURVE_STEPS, WASTERS = 8, NO_CARD = -1 };

/* Where attempts with the same grant and label ran. */
struct site {
    struct map_entry entry;
    struct site_key {
        int64_t granted, label;
    } key;
    struct grant grant;
    bool is_remote;
};

struct bar {
    int64_t job, from, until; /* within the period */
    int attempt;
    const struct site *site;
};

/* The longest so far, until the shorter half is merged. */
struct shortlist {
    struct bar bars[2 * BARS_MAX];
    size_t count;
    int64_t length_to_beat;
};

/* What is merged on one card, or on none. */
struct track {
    struct map_entry entry;
    struct track_key {
        int64_t card, outside;
    } key;
    struct slot {
        int64_t from, until,
            runs; /* `until` is 0 if there is nothing; runs count where they begin */
        double busy_ms;
    } slots[SLOTS];
};

struct timeline {
    struct curves curves;
    int64_t since, now, slot_ms, n_merged;
    const json_t *card_numbers; /* by UUID */
    struct shortlist
        lists[2]; /* with no cards and with some, so that neither crowds out the other */
    struct map sites, tracks;
};

static void add_to_track(struct timeline *timeline, struct track_key key, int64_t from,
                         int64_t until, double share)
{
    struct track *track = map_find(&timeline->tracks, &key, sizeof key);
    if (!track) {
        track = xcalloc(1, sizeof *track);
        track->key = key;
        map_add(&timeline->tracks, track, &track->key, sizeof key);
    }
    for (int64_t at = from, next; at < until; at = next) {
        int64_t number = (at - timeline->since) / timeline->slot_ms;
        struct slot *slot = &track->slots[number];
        next = MIN(timeline->since + (number + 1) * timeline->slot_ms, until);
        slot->from = slot->until ? MIN(slot->from, at) : at;
        slot->until = MAX(slot->until, next);
        slot->runs += at == from;
        slot->busy_ms += share * (double)(next - at);
    }
}

static void merge(struct timeline *timeline, const struct bar *bar)
{
    const struct grant *grant = &bar->site->grant;
    timeline->n_merged++;
    for (size_t i = 0; i < grant->n_cards; i++)
        add_to_track(timeline, (struct track_key){ grant->cards[i].index, false }, bar->from,
                     bar->until, (double)grant->cards[i].fraction / WHOLE_CARD);
    if (!grant->n_cards)
        add_to_track(timeline, (struct track_key){ NO_CARD, false }, bar->from, bar->until, 1);
}

static int64_t length_of(const struct bar *bar)
{
    return bar->until - bar->from;
}

static int compare_bars(const void *left, const void *right)
{
    const struct bar *a = left, *b = right;
    int64_t longer = length_of(b) - length_of(a);
    return longer ? (longer > 0 ? 1 : -1) : (a->job > b->job) - (a->job < b->job);
}

static void keep_longest(struct timeline *timeline, struct shortlist *list)
{
    qsort(list->bars, list->count, sizeof *list->bars, compare_bars);
    if (list->count > FEW_BARS)
        list->length_to_beat = MAX(list->length_to_beat, 2 * timeline->slot_ms);
    if (list->count > BARS_MAX)
        list->length_to_beat = MAX(list->length_to_beat, length_of(&list->bars[BARS_MAX]));
    while (list->count && length_of(&list->bars[list->count - 1]) <= list->length_to_beat)
        merge(timeline, &list->bars[--list->count]);
}

static const struct site *site_of(struct timeline *timeline, struct store *store,
                                  const struct attempt_use *use)
{
    struct site_key key = { use->granted, use->label };
    struct site *site = map_find(&timeline->sites, &key, sizeof key);
    if (site)
        return site;
    AUTO_JSON json_t *label = store_load_label(store, use);
    const char *engine = json_get_string(json_object_get(label, "needs"), "on");
    site = xmalloc(sizeof *site);
    *site =
        (struct site){ .key = key,
                       .is_remote = needs_are_remote(&(struct needs){ .engine = (char *)engine }) };
    store_load_grant(store, use, &site->grant);
    map_add(&timeline->sites, site, &site->key, sizeof key);
    return site;
}

static void add_attempt(void *argument, const struct meter *meter, const struct metered *metered)
{
    struct timeline *timeline = argument;
    const struct attempt_use *use = &metered->use;
    curves_add(&timeline->curves, meter, metered);
    if (!use->ended_at) /* the scene has those, and fresher */
        return;
    struct time_range life = meter_life(meter, metered);
    struct bar bar = { use->job, MAX(life.since, timeline->since), MIN(life.until, timeline->now),
                       use->attempt, site_of(timeline, meter->store, use) };
    struct shortlist *list = &timeline->lists[bar.site->grant.n_cards > 0];
    if (bar.site->is_remote)
        return;
    if (length_of(&bar) > list->length_to_beat)
        list->bars[list->count++] = bar;
    else
        merge(timeline, &bar);
    if (list->count == COUNT_OF(list->bars))
        keep_longest(timeline, list);
}

static void add_outside_use(void *argument, const struct outside_stretch *use)
{
    struct timeline *timeline = argument;
    const json_t *number = json_object_get(timeline->card_numbers, use->card);
    if (number)
        add_to_track(timeline, (struct track_key){ json_integer_value(number), true },
                     MAX(use->started_at, timeline->since), MIN(use->ended_at, timeline->now), 1);
}

static json_t *bar_json(struct store *store, const struct bar *bar)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(store, bar->job, JOB_FULL, &job);
    for (const struct attempt_record *it = job.attempts; it != job.attempts + job.n_attempts;
         it++) {
        if (it->number != bar->attempt)
            continue;
        json_t *granted = grant_to_json(&it->grant);
        json_object_del(granted, "cpus");
        return json_pack("{sI sI so so so ss? so so so}", "id", (json_int_t)job.id, "uid",
                         (json_int_t)job.submitter.uid, "name", json_from_text(job.spec.name),
                         "user", json_from_text(job.submitter.user), "project",
                         json_from_text(job.spec.needs.project ?: DEFAULT_PROJECT), "ended_by",
                         reason_code_name(it->outcome.reason.code), "granted", granted,
                         "started_at", json_from_time(it->started_at), "ended_at",
                         json_from_time(it->outcome.ended_at));
    }
    return NULL;
}

/* A stretch for each row of slots that are not empty. */
static void add_stretches(const struct track *track, json_t *out)
{
    for (const struct slot *it = track->slots, *end = it + SLOTS; it != end;) {
        struct slot sum = *it++;
        for (; sum.until && it != end && it->until; it++)
            sum = (struct slot){ sum.from, it->until, sum.runs + it->runs,
                                 sum.busy_ms + it->busy_ms };
        if (sum.until)
            json_array_append_new(
                out,
                json_pack("{so sb so so sI so}", "gpu", json_from_figure(track->key.card),
                          "outside", (int)track->key.outside, "from", json_from_time(sum.from),
                          "until", json_from_time(sum.until), "runs", (json_int_t)sum.runs, "busy",
                          json_from_scaled((int64_t)MIN(1000, 1000 * sum.busy_ms /
                                                                  (double)(sum.until - sum.from)),
                                           1000)));
    }
}

json_t *timeline_make(struct store *store, int64_t since, const json_t *facts)
{
    AUTO_FREE struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->now = json_get_int(facts, "now");
    curves_begin(&timeline->curves,
                 (struct time_range){ since ?: timeline->now - DAY_MS, timeline->now });
    timeline->since = timeline->curves.since;
    timeline->slot_ms = howmany(timeline->now - timeline->since, SLOTS);
    timeline->card_numbers = json_object_get(facts, "card_numbers");
    struct question question = {
        { BY_JOB }, 1, .range = { timeline->since, NEVER }, .limit = WASTERS
    };
    json_t *json =
        curves_json(&timeline->curves, report_make(store, &question, facts, add_attempt, timeline));
    store_each_outside_use(store, timeline->since, timeline->now, add_outside_use, timeline);

    json_t *bars = json_array(), *merged = json_array();
    for (struct shortlist *it = timeline->lists; it != timeline->lists + COUNT_OF(timeline->lists);
         it++) {
        keep_longest(timeline, it);
        for (size_t i = 0; i < it->count; i++)
            json_array_append_new(bars, bar_json(store, &it->bars[i]));
    }
    MAP_FOREACH(struct track, track, &timeline->tracks) {
        add_stretches(track, merged);
        map_remove(&timeline->tracks, track);
        free(track);
    }
    MAP_FOREACH(struct site, site, &timeline->sites) {
        map_remove(&timeline->sites, site);
        grant_free(&site->grant);
        free(site);
    }
    json_object_update_new(json, json_pack("{so so sI}", "attempts", bars, "merged", merged,
                                           "omitted", (json_int_t)timeline->n_merged));
    return json;
}
