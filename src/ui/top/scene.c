#include "ui/top/scene.h"

#include <inttypes.h>
#include <string.h>

#include "ui/term/job_words.h"

const json_t *scene_jobs(const json_t *scene, enum section section)
{
    static const char *const keys[SECTION_COUNT] = { "running", "waiting", "ended" };
    return json_object_get(scene, keys[section]);
}

const json_t *scene_find(const json_t *scene, int64_t id)
{
    for (enum section section = 0; section < SECTION_COUNT; section++)
        JSON_FOREACH(job, scene_jobs(scene, section))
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

/* By the scene's clock, so that a stale one stands still. */
static char *time_since(const json_t *scene, int64_t then)
{
    int64_t ms = MAX(job_time(scene, "now") - then, 0);
    return xstrdup(format_span(ms - ms % SECOND_MS).text);
}

static char *age(const json_t *job)
{
    const char *key = job_time(job, "started_at") ? "run_seconds" : "waited_seconds";
    return xstrdup(format_span(json_get_scaled(job, key, SECOND_MS) / SECOND_MS * SECOND_MS).text);
}

static char *use_of(const json_t *job, const char *resource)
{
    double used = job_uses(job, resource), held = job_holds(job, resource);
    return xasprintf("%s/%s", used < 0 ? "-" : format_amount(resource, used).text,
                     held > 0 ? format_amount(resource, held).text : "-");
}

static char *cards(const json_t *job)
{
    AUTO_FREE char *numbers = job_cards_text(job);
    double busy = job_uses(job, "gpu_util");
    return busy < 0 ? TAKE(numbers) : xasprintf("%s at %s", numbers, format_percent(busy).text);
}

static char *note(const json_t *job)
{
    char *reason = json_get_text(json_object_get(job, "reason"), "text");
    if (reason)
        return reason;
    struct strbuf text = { 0 };
    strbuf_puts(&text, json_get_bool(job, "over_quota") ? "borrows" : "");
    if (json_get_int(job, "attempt") > 1) {
        strbuf_separate(&text, ", ");
        strbuf_printf(&text, "attempt %lld", (long long)json_get_int(job, "attempt"));
    }
    return strbuf_take(&text);
}

static char *start(const json_t *scene, const json_t *job)
{
    const json_t *reason = json_object_get(job, "reason");
    int64_t promised = job_time(reason, "expected_start");
    int64_t at = promised ?: job_time(reason, "estimated_start");
    int64_t ms = MAX(at - job_time(scene, "now"), SECOND_MS);
    return at ? xasprintf(promised ? "in %s" : "~%s", format_span(ms).text) : xstrdup("");
}

/* Under a heading that says so already. */
static char *why(const json_t *job)
{
    static const char obvious[] = "waits ";
    AUTO_FREE char *story = job_story(job);
    return xstrdup(story + (strncmp(story, obvious, strlen(obvious)) == 0 ? strlen(obvious) : 0));
}

char *cell_text(enum cell cell, const json_t *scene, const json_t *job)
{
    static const char *const members[CELL_COUNT] = { [CELL_NAME] = "name",
                                                     [CELL_USER] = "user",
                                                     [CELL_PROJECT] = "project",
                                                     [CELL_NEEDS] = "needs_text" };
    if (members[cell])
        return xstrdup(json_show(job, members[cell]).text);
    int64_t more = json_get_int(job, "more");
    switch (cell) {
    case CELL_ID:
        return xasprintf("%" PRId64, json_get_int(job, "id"));
    case CELL_AGE:
        return age(job);
    case CELL_CPUS:
        return use_of(job, "cpus");
    case CELL_MEM:
        return use_of(job, "mem");
    case CELL_CARDS:
        return cards(job);
    case CELL_NOTE:
        return note(job);
    case CELL_MORE:
        return more ? xasprintf("+%" PRId64, more) : xstrdup("");
    case CELL_START:
        return start(scene, job);
    case CELL_WHY:
        return why(job);
    case CELL_AGO:
        return time_since(scene, job_time(job, "ended_at"));
    default:
        return job_story(job);
    }
}
