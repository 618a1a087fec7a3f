#include "ui/term/card_words.h"

#include <inttypes.h>
#include <string.h>

#include "base/text/moment.h"
#include "ui/term/job_words.h"

char *card_model_text(const struct card *card)
{
    static const char *const brands[] = { "GeForce ", "AMD ", "Instinct " };
    const char *name = card_short_name(card);
    for (size_t i = 0; i < COUNT_OF(brands); i++)
        name += strncmp(name, brands[i], strlen(brands[i])) == 0 ? strlen(brands[i]) : 0;
    return xasprintf("%s %s", name, card->mem ? format_size(card_nominal_mem(card)).text : "");
}

char *card_holders_text(const json_t *json)
{
    struct strbuf text = { 0 };
    JSON_FOREACH(job, json_object_get(json, "jobs")) {
        double share = json_get_real(job, "share");
        strbuf_separate(&text, ", ");
        strbuf_printf(&text, "%" PRId64 " %s", json_get_int(job, "id"),
                      json_show(job, "name").text);
        if (share < 1)
            strbuf_printf(&text, " %.0f%%", 100 * share);
    }
    const json_t *outside = json_object_get(json, "outside");
    bool problem = json_is_string(json_object_get(json, "problem"));
    JSON_FOREACH(job, outside) {
        AUTO_FREE char *name = json_get_text(job, "name");
        AUTO_FREE char *user = json_get_text(job, "user");
        strbuf_separate(&text, ", ");
        strbuf_printf(&text, "outside: %s of %s", name ?: "a process", user ?: "somebody");
    }
    bool drained = json_get_bool(json, "drained") || json_is_object(json_object_get(json, "drain"));
    const json_t *booked = json_object_get(json, "booked"), *next = json_object_get(json, "next");
    if (drained || (problem && !json_array_size(outside))) {
        strbuf_separate(&text, "; ");
        strbuf_puts(&text, !drained ? "unavailable" : problem ? "failed, drained" : "drained");
    } else if (json_is_object(booked)) {
        strbuf_separate(&text, "; ");
        strbuf_printf(&text, "booked for %s", json_show(booked, "name").text);
    } else if (json_member_is(json, "state", "reserved")) {
        strbuf_puts(&text, "reserved for a waiting job");
    }
    if (!text.length)
        strbuf_puts(&text, "free");
    else if (json_is_number(json_object_get(json, "util")) &&
             json_get_figure(json, "mem_used") >= 0)
        strbuf_printf(&text, " (%.0f%% busy, %s used)", 100 * json_get_real(json, "util"),
                      format_size(json_get_int(json, "mem_used")).text);
    if (json_is_object(next))
        strbuf_printf(&text, "; %s from %s", json_show(next, "name").text,
                      format_moment(job_time(next, "from")).text);
    return strbuf_take(&text);
}
