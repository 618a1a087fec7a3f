#include "store/bookings.h"

#include "base/os/zone.h"
#include "base/text/moment.h"
#include "store/sql.h"

static int64_t add_days(int64_t at, int days, const char *zone)
{
    (void)zone; /* entered once for all of them, since that reads a file */
    return moment_add_days(at, days);
}

void stored_booking_list_periods(struct stored_booking *stored, int64_t now)
{
    struct booking *booking = &stored->booking;
    char *outer = booking->repeat ? zone_enter(booking->zone) : NULL;
    booking_list_periods(booking, now, add_days);
    if (booking->repeat)
        zone_leave(&outer);
    while (booking->n_periods &&
           booking->periods[booking->n_periods - 1].from >= stored->repeat_until)
        booking->n_periods--;
}

void stored_booking_free(struct stored_booking *stored)
{
    booking_free(&stored->booking);
    ids_free(&stored->numbers);
}

static json_t *body_of(const struct stored_booking *stored)
{
    const struct booking *it = &stored->booking;
    json_t *numbers = json_array();
    for (size_t i = 0; i < stored->numbers.count; i++)
        json_array_append_new(numbers, json_integer(stored->numbers.items[i]));
    return json_pack("{sI sI so so so so so so so sI sI si sI so}", "made_by",
                     (json_int_t)it->made_by, "made_at", (json_int_t)it->made_at, "maker",
                     json_from_text(it->maker), "reason", json_from_text(it->reason), "part",
                     json_from_text(it->maintenance ? drain_kind_name(it->part.kind) : NULL),
                     "part_name", json_from_text(it->part.name), "needs",
                     it->maintenance ? json_null() : needs_to_json(&it->needs), "members",
                     json_from_strv(&it->members), "numbers", numbers, "from",
                     (json_int_t)it->first.from, "until", (json_int_t)it->first.until, "repeat",
                     (int)it->repeat, "repeat_until", (json_int_t)stored->repeat_until, "zone",
                     json_from_text(it->zone));
}

static void read_needs(const json_t *json, struct needs *ret)
{
    struct error ignored;
    if (json_is_object(json))
        needs_from_json(json, ret, &ignored);
}

#define SELECT_BOOKINGS "SELECT id, name, body, cancelled_at FROM bookings "

static bool read_row(struct store *store, sqlite3_stmt *row, struct stored_booking *ret)
{
    if (!sql_row(store, row))
        return false;
    AUTO_JSON json_t *body = sql_json(row, 2);
    if (!body) {
        sql_damaged(store, "a booking cannot be read");
        return false;
    }
    *ret = (struct stored_booking){
        sqlite3_column_int64(row, 0),
        { .name = xstrdup(sql_text(row, 1)),
          .made_by = json_get_int(body, "made_by"),
          .made_at = json_get_int(body, "made_at"),
          .maker = json_get_text(body, "maker"),
          .reason = json_get_text(body, "reason"),
          .maintenance = json_get_string(body, "part"),
          .part.name = json_get_text(body, "part_name"),
          .first = { json_get_int(body, "from"), json_get_int(body, "until") },
          .repeat = (enum booking_repeat)json_get_int(body, "repeat"),
          .zone = json_get_text(body, "zone") },
        json_get_int(body, "repeat_until"),
        .cancelled_at = sqlite3_column_int64(row, 3),
    };
    for (enum drain_kind kind = DRAIN_MACHINE; kind <= DRAIN_CARD; kind++)
        if (json_member_is(body, "part", drain_kind_name(kind)))
            ret->booking.part.kind = kind;
    read_needs(json_object_get(body, "needs"), &ret->booking.needs);
    json_to_strv(json_object_get(body, "members"), &ret->booking.members);
    JSON_FOREACH(number, json_object_get(body, "numbers"))
        APPEND(ret->numbers.items, ret->numbers.count) = json_integer_value(number);
    return true;
}

int64_t store_next_booking_id(struct store *store)
{
    return sql_integer(store, sql_query(store, "SELECT max(id) FROM bookings", "")) + 1;
}

void store_add_booking(struct store *store, const struct stored_booking *stored, const char *key)
{
    const struct booking *it = &stored->booking;
    AUTO_JSON json_t *json = body_of(stored);
    AUTO_STRBUF struct strbuf body = { 0 };
    json_write_compact(&body, json);
    int64_t over_at = !it->repeat ? it->first.until
                      : stored->repeat_until == NEVER
                          ? NEVER
                          : stored->repeat_until + it->first.until - it->first.from;
    sql_write(store, sql_query(store,
                               "INSERT INTO bookings (id, name, body, over_at, cancelled_at, key)"
                               " VALUES (?, ?, ?, ?, 0, ?)",
                               "ittit", stored->id, it->name, body.data, over_at, key));
}

void store_cancel_booking(struct store *store, int64_t id, int64_t now, const char *key)
{
    sql_write(store, sql_query(store,
                               "UPDATE bookings SET over_at = ?1, cancelled_at = ?1,"
                               " cancel_key = ?2 WHERE id = ?3",
                               "iti", now, key, id));
}

bool store_find_booking(struct store *store, const char *key, struct stored_booking *ret)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, SELECT_BOOKINGS "WHERE key = ?1 OR cancel_key = ?1", "t", key);
    return read_row(store, row, ret);
}

void store_each_booking(struct store *store, int64_t since, stored_booking_fn *visit, void *context)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, SELECT_BOOKINGS "WHERE over_at > ? ORDER BY id", "i", since);
    for (struct stored_booking stored; read_row(store, row, &stored);)
        visit(context, &stored);
}

/* Only a name that has been used costs a look at the jobs. */
void store_select_in_booking(struct store *store, const char *name, struct ids *out)
{
    if (!sql_integer(store, sql_query(store, "SELECT id FROM bookings WHERE name = ?", "t", name)))
        return;
    sql_collect(store,
                sql_query(store,
                          "SELECT min(job) FROM (SELECT min(id) AS job, uid, needs FROM jobs"
                          "  WHERE ended_at IS NULL GROUP BY needs, uid)"
                          " JOIN texts ON texts.id = needs"
                          " WHERE instr(lower(body), lower('\"booking\":\"' || ? || '\"'))"
                          " GROUP BY uid",
                          "t", name),
                out);
}

void store_set_drain_origin(struct store *store, const struct drain *drain, json_t *origin)
{
    AUTO_STRBUF struct strbuf body = { 0 };
    if (origin)
        json_write_compact(&body, origin);
    json_decref(origin);
    const char *kind = drain_kind_name(drain->kind);
    sql_write(store, body.data
                         ? sql_query(store, "REPLACE INTO drain_origins VALUES (?, ?, ?)", "ttt",
                                     kind, drain->name, body.data)
                         : sql_query(store, "DELETE FROM drain_origins WHERE kind = ? AND name = ?",
                                     "tt", kind, drain->name));
}

json_t *store_load_drain_origin(struct store *store, const struct drain *drain)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT body FROM drain_origins WHERE kind = ? AND name = ?", "tt",
                  drain_kind_name(drain->kind), drain->name);
    return sql_row(store, row) ? sql_json(row, 0) : NULL;
}
