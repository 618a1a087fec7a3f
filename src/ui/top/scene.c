#include "ui/top/scene.h"

#include <string.h>

static bool read_alike(const json_t *a, const json_t *b)
{
    static const char *const keys[] = { "name", "user", "needs", "reason" };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!json_equal(json_object_get(a, keys[i]), json_object_get(b, keys[i])))
            return false;
    return true;
}

void scene_fold_sweeps(json_t *scene)
{
    json_t *queue = json_object_get(scene, "waiting");
    for (size_t i = json_array_size(queue); i-- > 1;) {
        json_t *job = json_array_get(queue, i), *ahead = json_array_get(queue, i - 1);
        int64_t more = json_get_int(job, "more");
        if (more && read_alike(ahead, job)) {
            json_object_set_new(ahead, "more",
                                json_integer(json_get_int(ahead, "more") + 1 + more));
            json_array_remove(queue, i);
        }
    }
}

const json_t *scene_jobs(const json_t *scene, enum section section)
{
    static const char *const keys[SECTION_COUNT] = { "running", "waiting", "ended" };
    return json_object_get(scene, keys[section]);
}

const json_t *scene_find(const json_t *scene, int64_t id)
{
    size_t i;
    const json_t *job;
    for (enum section section = 0; section < SECTION_COUNT; section++)
        json_array_foreach(scene_jobs(scene, section), i, job)
            if (json_get_int(job, "id") == id)
                return job;
    return NULL;
}

int64_t scene_count_running(const json_t *scene)
{
    const json_t *counts = json_object_get(scene, "counts");
    return json_get_int(counts, "running") + json_get_int(counts, "paused");
}

int64_t scene_count_waiting(const json_t *scene)
{
    const json_t *counts = json_object_get(scene, "counts");
    return json_get_int(counts, "pending") + json_get_int(counts, "held");
}

double scene_figure(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : -1;
}

static bool is_cpus(const char *resource)
{
    return strcmp(resource, "cpus") == 0;
}

double job_holds(const json_t *job, const char *resource)
{
    const json_t *needs = json_object_get(job, "needs");
    bool elsewhere = json_get_string(needs, "on") && !json_member_is(needs, "on", "local");
    bool given_up = is_cpus(resource) && json_member_is(job, "state", "paused");
    return elsewhere || given_up ? 0 : MAX(scene_figure(needs, resource), 0);
}

double job_uses(const json_t *job, const char *resource)
{
    return scene_figure(json_object_get(job, "using"), resource);
}

struct short_text format_amount(const char *resource, double amount)
{
    return is_cpus(resource) ? format_milli((int64_t)(amount * 10 + 0.5) * 100)
                             : format_size((int64_t)amount);
}
