#include "daemon/services/gpus/outsiders.h"

#include "base/clock.h"

enum { LISTED_MAX = 8 };

static bool is_news(const struct occupant *occupant, const json_t *list)
{
    if (!occupant_is_surely_outside(occupant))
        return false;
    JSON_FOREACH(known, list)
        if (json_get_int(known, "pid") == occupant->on_card.pid)
            return false;
    return true;
}

static void tell(struct daemon *daemon, int64_t job, const struct card *card,
                 const struct occupant *occupant, bool last)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    strbuf_printf(&line, "GPU %s is also in use outside tessel, by ", card_number(card).text);
    occupant_describe(occupant, daemon, &line);
    strbuf_puts(&line, "; this job may run slower, or out of GPU memory");
    if (last)
        strbuf_puts(&line, ". Only `tessel status` will name any others");
    daemon_backend(daemon)->ops->say(daemon_backend(daemon), job, line.data);
}

void outsiders_note(struct daemon *daemon, struct attempt_id attempt, const struct card *card,
                    const struct occupancy *occupancy, json_t *list)
{
    for (size_t i = 0; i < occupancy->count && json_array_size(list) < LISTED_MAX; i++) {
        const struct occupant *occupant = &occupancy->items[i];
        if (!is_news(occupant, list))
            continue;
        json_t *json = occupant_to_json(occupant, daemon);
        json_object_set_new(json, "gpu", json_integer(card->index));
        json_object_set_new(json, "seen_at", json_from_time(clock_wall_ms()));
        json_array_append_new(list, json);
        store_set_outsiders(daemon_store(daemon), attempt.job, attempt.number, list);
        tell(daemon, attempt.job, card, occupant, json_array_size(list) == LISTED_MAX);
    }
}
