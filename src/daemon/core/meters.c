#include "daemon/core/meters.h"

#include "base/text/units.h"
#include "model/needs.h"

/* In seconds. */
static const double work_bounds[HISTOGRAM_BOUNDS] = { 0.0001, 0.0003, 0.001, 0.003, 0.01,
                                                      0.03,   0.1,    0.3,   1,     10 };
static const double wait_bounds[HISTOGRAM_BOUNDS] = { 1,    10,    60,    300,   900,
                                                      3600, 14400, 43200, 86400, 345600 };

struct project_meters {
    struct map_entry entry;
    char *name;
    struct histogram waits;
    int64_t evictions, pauses;
};

static void observe(struct histogram *histogram, const double *bounds, double value)
{
    size_t at = 0;
    while (at < HISTOGRAM_BOUNDS && value > bounds[at])
        at++;
    histogram->counts[at]++;
    histogram->sum += value;
}

void meters_time(struct histogram *histogram, double seconds)
{
    observe(histogram, work_bounds, seconds);
}

static struct project_meters *find_project(struct meters *meters, const char *project)
{
    const char *name = project ?: DEFAULT_PROJECT;
    struct project_meters *found = map_find(&meters->projects, name, strlen(name));
    if (!found) {
        found = xcalloc(1, sizeof *found);
        found->name = xstrdup(name);
        map_add(&meters->projects, found, found->name, strlen(name));
    }
    return found;
}

void meters_note_start(struct meters *meters, const char *project, int64_t waited_ms)
{
    observe(&find_project(meters, project)->waits, wait_bounds,
            (double)MAX(waited_ms, 0) / SECOND_MS);
}

void meters_note_preemption(struct meters *meters, const char *project, bool paused)
{
    struct project_meters *found = find_project(meters, project);
    (*(paused ? &found->pauses : &found->evictions))++;
}

static json_t *histogram_json(const struct histogram *histogram, const double *bounds)
{
    json_t *buckets = json_array();
    json_int_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        json_array_append_new(buckets,
                              json_pack("[f I]", bounds[i], count += histogram->counts[i]));
    return json_pack("{so sI sf}", "buckets", buckets, "count",
                     count + histogram->counts[HISTOGRAM_BOUNDS], "sum", histogram->sum);
}

json_t *meters_to_json(const struct meters *meters)
{
    json_t *projects = json_object(), *ended = json_object();
    MAP_FOREACH(struct project_meters, it, &meters->projects)
        json_object_set_new(projects, it->name,
                            json_pack("{so sI sI}", "waits",
                                      histogram_json(&it->waits, wait_bounds), "evictions",
                                      (json_int_t)it->evictions, "pauses", (json_int_t)it->pauses));
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        if (job_state_is_final(state))
            json_object_set_new(ended, job_state_name(state), json_integer(meters->ended[state]));
    return json_pack("{so so so so}", "projects", projects, "ended", ended, "passes",
                     histogram_json(&meters->passes, work_bounds), "commits",
                     histogram_json(&meters->commits, work_bounds));
}

void meters_free(struct meters *meters)
{
    MAP_FOREACH(struct project_meters, it, &meters->projects) {
        map_remove(&meters->projects, it);
        free(it->name);
        free(it);
    }
}
