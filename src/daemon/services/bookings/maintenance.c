/* The parts of the machine that people have closed: by maintenance, or by a plain drain. */
#include <string.h>

#include "daemon/services/bookings/private.h"
#include "daemon/services/gpus/gpus.h"

/* All the MIG instances of a card are closed together. */
static bool is_part(const struct daemon *daemon, const struct drain *part, enum drain_kind kind,
                    const char *name)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    if (part->kind != kind || strcasecmp(part->name, name) == 0 || kind != DRAIN_CARD)
        return part->kind == kind && strcasecmp(part->name, name) == 0;
    ssize_t a = machine_find_card(machine, part->name), b = machine_find_card(machine, name);
    return a >= 0 && b >= 0 && machine->cards[a].index == machine->cards[b].index;
}

static const struct booking *find_at(const struct bookings *bookings, enum drain_kind kind,
                                     const char *name, int64_t now)
{
    const struct booking *found = NULL;
    MAP_FOREACH(struct entry, entry, &bookings->entries) {
        const struct booking *it = &entry->stored.booking;
        if (it->maintenance && booking_is_under_way(it, now) &&
            is_part(bookings->daemon, &it->part, kind, name) &&
            (!found || it->first.until > found->first.until))
            found = it;
    }
    return found;
}

const struct booking *maintenance_find(const struct daemon *daemon, enum drain_kind kind,
                                       const char *name)
{
    return find_at(bookings_of(daemon), kind, name, clock_wall_ms());
}

int maintenance_has_begun(const struct daemon *daemon, const char *name, struct error *err)
{
    const struct entry *entry = bookings_find(bookings_of(daemon), name);
    return entry ? booking_is_under_way(&entry->stored.booking, clock_wall_ms())
                 : bookings_refuse_unknown(bookings_of(daemon), name, err);
}

bool maintenance_update(struct bookings *bookings, int64_t now)
{
    const struct machine *machine = sched_machine(daemon_sched(bookings->daemon));
    struct gpus *gpus = gpus_of(bookings->daemon);
    AUTO(drains_free) struct drains old = gpus->maintained;
    struct drains *closed = &gpus->maintained;
    *closed = (struct drains){ 0 };
    if (find_at(bookings, DRAIN_MACHINE, "", now))
        drains_add(closed, DRAIN_MACHINE, "");
    for (size_t i = 0; i < machine->n_cards; i++)
        if (find_at(bookings, DRAIN_CARD, machine->cards[i].uuid, now))
            drains_add(closed, DRAIN_CARD, machine->cards[i].uuid);
    bool ended = false;
    for (size_t i = 0; i < old.count; i++)
        ended |= !drains_find(closed, old.items[i].kind, old.items[i].name);
    if (ended) /* as after `resume`: the driver or the cards may be new */
        gpus_forgive(gpus);
    return ended || closed->count != old.count;
}

char *part_text(const struct daemon *daemon, const struct drain *part)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    if (part->kind != DRAIN_CARD)
        return part->kind == DRAIN_MACHINE ? xstrdup("the machine")
                                           : xasprintf("partition %s", part->name);
    ssize_t card = machine_find_card(machine, part->name);
    return card < 0 ? xasprintf("the card %s", part->name)
                    : xasprintf("GPU %d", machine->cards[card].index);
}

void maintenance_end(struct daemon *daemon, const struct drain *part, json_t *result)
{
    enum { TOLD_MAX = 5 };
    struct bookings *bookings = bookings_of(daemon);
    json_t *ended = json_array(), *coming = json_array();
    AUTO_STRV struct strv warnings = { 0 };
    MAP_FOREACH(struct entry, entry, &bookings->entries) {
        const struct booking *it = &entry->stored.booking;
        if (!it->maintenance ||
            (part->kind != DRAIN_MACHINE && !is_part(daemon, &it->part, part->kind, part->name)))
            continue;
        if (it->first.from <= clock_wall_ms()) {
            json_array_append_new(ended, json_string(it->name));
            bookings_cancel(bookings, entry, NULL);
            continue;
        }
        json_array_append_new(coming, booking_json(daemon, &entry->stored));
        if (warnings.count < TOLD_MAX)
            strv_add_owned(&warnings, xasprintf("maintenance is still planned for %s; `tessel book "
                                                "%s --cancel` removes it",
                                                format_moment(it->first.from).text, it->name));
    }
    json_object_update_new(result, json_pack("{so so so}", "ended", ended, "coming", coming,
                                             "warnings", json_from_strv(&warnings)));
}

static json_t *origin_json(const char *by, const char *reason, int64_t since, int64_t until,
                           const char *booking)
{
    return json_pack("{so so so so so}", "by", json_from_text(by), "reason", json_from_text(reason),
                     "since", json_from_time(since), "until",
                     json_from_time(until == NEVER ? 0 : until), "booking",
                     json_from_text(booking));
}

static void set_note(struct drain *drain, const json_t *origin)
{
    int64_t since;
    const char *reason = json_get_string(origin, "reason");
    free(TAKE(drain->note));
    if (parse_timestamp(json_get_string(origin, "since") ?: "", &since))
        drain->note = xasprintf("by %s since %s%s%s", json_show(origin, "by").text,
                                format_moment(since - since % MINUTE_MS).text, reason ? ": " : "",
                                reason ?: "");
}

void drain_set_origin(const struct request *request, struct drain *drain, const char *reason)
{
    AUTO_FREE char *by = account_name(request->daemon, request->caller.uid);
    json_t *origin = origin_json(by, reason, clock_wall_ms(), NEVER, NULL);
    set_note(drain, origin);
    store_set_drain_origin(daemon_store(request->daemon), drain, origin);
}

void drains_recall_origins(struct daemon *daemon)
{
    struct drains *drains = daemon_drains(daemon);
    for (struct drain *it = drains->items; it != drains->items + drains->count; it++) {
        AUTO_JSON json_t *origin = store_load_drain_origin(daemon_store(daemon), it);
        set_note(it, origin);
        gpus_of(daemon)->drains_changed = true;
    }
}

json_t *drain_json(const struct daemon *daemon, enum drain_kind kind, const char *name)
{
    const struct drain *drain = drains_find(daemon_drains(daemon), kind, name);
    if (drain)
        return store_load_drain_origin(daemon_store(daemon), drain)
                   ?: origin_json(NULL, drain->reason, 0, NEVER, NULL);
    const struct booking *it = maintenance_find(daemon, kind, name);
    return it ? origin_json(it->maker, it->reason, it->first.from, it->first.until, it->name)
              : NULL;
}

/* Takes `sentence`. The instances of a card all give the same. */
static void add_note(json_t *notes, char *sentence)
{
    json_t *note = json_from_text(sentence);
    if (json_equal(note, json_array_get(notes, json_array_size(notes) - 1)))
        json_decref(note);
    else
        json_array_append_new(notes, note);
    free(sentence);
}

void drains_describe(const struct daemon *daemon, json_t *notes)
{
    const struct drains *drains = daemon_drains(daemon);
    for (const struct drain *it = drains->items; it != drains->items + drains->count; it++) {
        AUTO_FREE char *part = part_text(daemon, it);
        if (it->note || it->kind != DRAIN_CARD)
            add_note(notes, xasprintf("%s is drained until `tessel resume`%s%s", part,
                                      it->note ? ", " : "", it->note ?: ""));
    }
    MAP_FOREACH(struct entry, entry, &bookings_of(daemon)->entries) {
        const struct booking *it = &entry->stored.booking;
        if (!it->maintenance || !booking_is_under_way(it, clock_wall_ms()))
            continue;
        AUTO_FREE char *part = part_text(daemon, &it->part);
        add_note(notes, xasprintf("%s is drained for maintenance until %s, by %s%s%s", part,
                                  it->first.until == NEVER ? "`tessel resume`"
                                                           : format_moment(it->first.until).text,
                                  it->maker, it->reason ? ": " : "", it->reason ?: ""));
    }
}
