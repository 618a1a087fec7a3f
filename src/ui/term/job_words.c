#include "ui/term/job_words.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "model/needs.h"
#include "ui/term/term.h"

enum job_state job_state_of(const json_t *job)
{
    enum job_state state = JOB_PENDING;
    struct error ignored;
    job_state_parse(json_get_string(job, "state"), &state, &ignored);
    return state;
}

int64_t job_time(const json_t *job, const char *key)
{
    const char *text = json_get_string(job, key);
    int64_t ms = 0;
    return text && parse_timestamp(text, &ms) ? ms : 0;
}

int64_t job_elapsed(const json_t *job)
{
    int64_t from = job_time(job, "started_at") ?: job_time(job, "submitted_at");
    int64_t to = job_time(job, "ended_at") ?: clock_wall_ms();
    return MAX(0, to - from);
}

static char *present_story(const json_t *job)
{
    AUTO_FREE char *reason = json_get_text(json_object_get(job, "reason"), "text");
    enum job_state state = job_state_of(job);
    if (!reason)
        return state == JOB_DONE ? xstrdup("succeeded") : xasprintf("is %s", job_state_name(state));
    if (state == JOB_FAILED)
        return xasprintf("failed: %s", reason);
    if (state == JOB_CANCELLED &&
        json_member_is(json_object_get(job, "reason"), "code", "cancelled"))
        return xasprintf("was %s", reason);
    return state == JOB_CANCELLED ? xasprintf("was cancelled: %s", reason) : TAKE(reason);
}

static void add_reruns(const json_t *job, struct strbuf *out)
{
    int64_t attempt = json_get_int(job, "attempt"), evictions = 0;
    if (attempt < 2 || job_state_is_waiting(job_state_of(job)))
        return;
    JSON_FOREACH(earlier, json_object_get(job, "attempts"))
        evictions += json_member_is(json_object_get(earlier, "reason"), "code", "preempted");
    strbuf_printf(out, " (attempt %" PRId64, attempt);
    if (evictions)
        strbuf_printf(out, ", after %" PRId64 " preemption%s", evictions, plural(evictions));
    strbuf_puts(out, ")");
}

char *job_story(const json_t *job)
{
    AUTO_FREE char *present = present_story(job);
    AUTO_STRBUF struct strbuf story = { 0 };
    strbuf_puts(&story, present);
    add_reruns(job, &story);
    if (json_get_bool(job, "files_may_be_incomplete"))
        strbuf_puts(
            &story,
            ", but the machine went down just after, so the files that it wrote may be incomplete");
    return term_adapt_hints(strbuf_text(&story));
}

char *job_needs_text(const json_t *job)
{
    AUTO(needs_free) struct needs needs = { 0 };
    struct strbuf text = { 0 };
    struct error err;
    if (needs_from_json(json_object_get(job, "needs"), &needs, &err) == 0)
        needs_describe(&needs, &text);
    return strbuf_take(&text);
}

char *job_command_text(const json_t *job)
{
    AUTO_STRV struct strv words = { 0 };
    json_to_strv(json_object_get(job, "command"), &words);
    return escape_command(&words);
}

char *job_cards_text(const json_t *job)
{
    AUTO_JSON json_t *numbers = json_array();
    JSON_FOREACH(card, json_object_get(json_object_get(job, "granted"), "gpus"))
        json_array_append(numbers, json_object_get(card, "index"));
    return ranges_text(numbers);
}

static int64_t number_at(const json_t *numbers, size_t i)
{
    return json_integer_value(json_array_get(numbers, i));
}

char *ranges_text(const json_t *numbers)
{
    struct strbuf text = { 0 };
    for (size_t first = 0, count = json_array_size(numbers), last; first < count;
         first = last + 1) {
        last = first;
        while (last + 1 < count && number_at(numbers, last + 1) == number_at(numbers, last) + 1)
            last++;
        strbuf_printf(&text, "%s%" PRId64, first ? "," : "", number_at(numbers, first));
        if (last > first)
            strbuf_printf(&text, "-%" PRId64, number_at(numbers, last));
    }
    return strbuf_take(&text);
}
