#include "ui/slurm/control/reservation.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "submit/slurm/translate.h"
#include "submit/slurm/values.h"
#include "ui/slurm/query/listing.h"

static int64_t time_of(const json_t *booking, const char *key)
{
    int64_t wall_ms = 0;
    parse_timestamp(json_get_string(booking, key) ?: "", &wall_ms);
    return wall_ms;
}

static void name(const void *booking, struct cell *cell)
{
    cell_text(cell, json_get_string(booking, "name"));
}

static void state(const void *booking, struct cell *cell)
{
    cell_text(cell, json_get_bool(booking, "active") ? "ACTIVE" : "INACTIVE");
}

static void start(const void *booking, struct cell *cell)
{
    cell_date(cell, time_of(booking, "from"));
}

static void end(const void *booking, struct cell *cell)
{
    cell_date(cell, time_of(booking, "until"));
}

/* Even squeue's dialect has the hours here. */
static void duration(const void *booking, struct cell *cell)
{
    enum dialect dialect = cell->dialect;
    int64_t until = time_of(booking, "until");
    cell->dialect = AS_SCONTROL;
    cell_limit(cell, until ? until - time_of(booking, "from") : 0);
    cell->dialect = dialect;
}

static void node(const void *booking, struct cell *cell)
{
    (void)booking;
    cell_text(cell, slurm_node_name());
}

static void partition(const void *booking, struct cell *cell)
{
    cell_text(cell, json_get_string(booking, "partition"));
}

static void flags(const void *booking, struct cell *cell)
{
    cell_text(cell, json_member_is(booking, "kind", "maintenance") ? "MAINT"
                    : json_member_is(booking, "every", "week")     ? "WEEKLY"
                    : json_member_is(booking, "every", "day")      ? "DAILY"
                                                                   : "");
}

static void tres(const void *booking, struct cell *cell)
{
    int64_t cpus = howmany(json_get_scaled(json_object_get(booking, "needs"), "cpus", 1000), 1000);
    size_t cards = json_array_size(json_object_get(booking, "gpus"));
    if (cpus)
        strbuf_printf(&cell->text, "cpu=%" PRId64 "%s", cpus, cards ? "," : "");
    if (cards)
        strbuf_printf(&cell->text, "gres/gpu=%zu", cards);
}

static void write_members(const json_t *members, bool groups, struct cell *cell)
{
    JSON_FOREACH(member, members) {
        const char *text = json_string_value(member) ?: "";
        if ((*text == '@') == groups) {
            strbuf_separate(&cell->text, ",");
            cell_text(cell, text + groups);
        }
    }
    if (!cell->text.length)
        cell_text(cell, NULL);
}

static void users(const void *booking, struct cell *cell)
{
    write_members(json_object_get(booking, "users"), false, cell);
}

static void groups(const void *booking, struct cell *cell)
{
    write_members(json_object_get(booking, "users"), true, cell);
}

const struct field reservation_fields[] = {
    { name, .names = "name", .header = "RESV_NAME" },
    { state, .names = "state", .header = "STATE" },
    { start, .names = "start", .header = "START_TIME" },
    { end, .names = "end", .header = "END_TIME" },
    { duration, .names = "duration", .header = "DURATION" },
    { node, .names = "node", .header = "NODELIST" },
    { partition, .names = "partition" },
    { flags, .names = "flags" },
    { tres, .names = "tres" },
    { users, .names = "users" },
    { groups, .names = "groups" },
    { 0 },
};

int reservations_fetch(json_t **ret, struct error *err)
{
    AUTO_LISTING struct listing listing = { 0 };
    AUTO_JSON json_t *answer = NULL;
    if (listing_ask(&listing, "bookings", json_object(), &answer, err) < 0)
        return error_result(err);
    *ret = json_incref(json_object_get(answer, "bookings"));
    return 0;
}

int reservations_print(bool with_header, struct error *err)
{
    AUTO_JSON json_t *bookings = NULL;
    if (reservations_fetch(&bookings, err) < 0)
        return error_result(err);
    size_t width = strlen("RESV_NAME");
    JSON_FOREACH(booking, bookings)
        width = MAX(width, strlen(json_get_string(booking, "name") ?: ""));
    AUTO_FREE char *format =
        xasprintf("name:%zu,state:.10,start:.21,end:.21,duration:.13  ,node:0", width);
    AUTO_LAYOUT struct layout layout = { 0 };
    if (layout_add_names(&layout, reservation_fields, "reservation", format, err) < 0)
        return error_result(err);
    if (!json_array_size(bookings))
        puts(NO_RESERVATIONS);
    else if (with_header)
        layout_print_header(&layout);
    JSON_FOREACH(booking, bookings)
        layout_print(&layout, booking);
    return 0;
}
