/* Making, listing and removing bookings. */
#include "ui/cli/machine/book.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/os/zone.h"
#include "base/text/moment.h"
#include "base/text/text.h"
#include "ui/cli/jobs.h"
#include "ui/cli/submission.h"
#include "ui/term/table.h"

static int read_times(const struct args *args, json_t *params, struct error *err)
{
    const char *start = args_value(args, OPT_FROM), *span = args_value(args, OPT_FOR),
               *end = args_value(args, OPT_BOOK_UNTIL);
    int64_t now = clock_wall_ms(), from = now, length = 0, until = 0;
    if (span && end && !args_has(args, OPT_EVERY))
        return error_set(err, EINVAL, "--for and --until both say when it ends; drop one");
    if (start && parse_moment(start, now, LOOKING_AHEAD, &from, err) < 0)
        return error_prefix(err, "--from");
    if (span && option_read_positive(parse_span, span, &length, err) < 0)
        return error_prefix(err, "--for");
    if (end && parse_moment_after(end, now, from, &until, err) < 0)
        return error_prefix(err, "--until");
    if (start)
        json_object_set_new(params, "from", json_from_time(from));
    if (span)
        json_object_set_new(params, "seconds", json_from_scaled(length, SECOND_MS));
    if (end)
        json_object_set_new(params, span ? "repeat_until" : "until", json_from_time(MAX(until, 1)));
    return 0;
}

int book_read_options(const struct args *args, json_t *params, struct error *err)
{
    AUTO_FREE char *zone = zone_name();
    AUTO_FREE char *key = NULL;
    bool is_timed = args_has(args, OPT_FROM) || args_has(args, OPT_FOR) ||
                    args_has(args, OPT_BOOK_UNTIL) || args_has(args, OPT_EVERY);
    if (is_timed && ((getenv("TZ") && zone_check(zone, err) < 0) ||
                     read_times(args, params, err) < 0 || submit_make_key(&key, err) < 0))
        return error_result(err);
    const char *every = args_value(args, OPT_EVERY);
    const char *const texts[][2] = { { "every", every },
                                     { "zone", every ? zone : NULL },
                                     { "reason", args_value(args, OPT_REASON) },
                                     { "key", key } };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1])
            json_object_set_new(params, texts[i][0], json_from_text(texts[i][1]));
    return 0;
}

static char *when_text(const json_t *booking)
{
    int64_t from = job_time(booking, "from"), until = job_time(booking, "until");
    return until ? xstrdup(format_period(from, until).text)
                 : xasprintf("%s until `tessel resume`", format_moment(from).text);
}

static char *repeat_text(const json_t *booking)
{
    const char *every = json_get_string(booking, "every");
    int64_t last = job_time(booking, "repeat_until");
    if (!every)
        return NULL;
    return xasprintf("every %s, by the clocks of %s%s%s", every,
                     json_get_string(booking, "zone") ?: "this machine", last ? ", until " : "",
                     last ? format_moment(last).text : "");
}

static char *room_text(const json_t *booking)
{
    const json_t *cards = json_object_get(booking, "gpus");
    AUTO_FREE char *numbers = ranges_text(cards);
    AUTO(needs_free) struct needs needs = { 0 };
    struct error ignored;
    if (json_member_is(booking, "part", "machine"))
        return xstrdup("the whole machine");
    if (json_member_is(booking, "part", "partition"))
        return xasprintf("partition %s", json_show(booking, "partition").text);
    if (json_member_is(booking, "part", "gpu"))
        return xasprintf("GPU %s", numbers);
    needs_from_json(json_object_get(booking, "needs"), &needs, &ignored);
    struct strbuf text = { 0 };
    if (json_array_size(cards))
        strbuf_printf(&text, "%sGPU%s %s, ", needs_share(&needs) ? "part of " : "",
                      plural((int64_t)json_array_size(cards)), numbers);
    needs.gpus = 0;
    free(needs.partition);
    needs.partition = json_get_text(booking, "partition");
    needs_describe(&needs, &text);
    if (json_get_bool(booking, "short"))
        strbuf_puts(&text, " (some is drained or gone)");
    return strbuf_take(&text);
}

static char *users_text(const json_t *booking)
{
    struct strbuf text = { 0 };
    JSON_FOREACH(user, json_object_get(booking, "users")) {
        AUTO_FREE char *name = json_to_text(user);
        strbuf_separate(&text, ",");
        strbuf_puts(&text, name);
    }
    return text.length ? strbuf_take(&text) : xstrdup("nobody");
}

/* Takes `text`, which may be NULL. */
static void print_field(const char *label, char *text)
{
    if (text)
        term_line("  %-8s %s", label, text);
    free(text);
}

static void print_booking(const json_t *booking)
{
    bool is_maintenance = json_member_is(booking, "kind", "maintenance");
    term_line("%s is %s", json_show(booking, "name").text,
              json_get_bool(booking, "active") ? "under way"
              : is_maintenance                 ? "planned"
                                               : "booked");
    print_field("when", when_text(booking));
    print_field("repeats", repeat_text(booking));
    print_field("room", room_text(booking));
    print_field("for", users_text(booking));
    print_field("project", json_get_text(booking, "project"));
    print_field("by", json_get_text(booking, "made_by"));
    print_field("reason", json_get_text(booking, "reason"));
    if (!is_maintenance)
        print_field("to use", xasprintf("tessel %s%s%ssubmit --booking %s ...",
                                        term_host() ? "-H " : "", term_host() ?: "",
                                        term_host() ? " " : "", json_show(booking, "name").text));
}

void book_print_made(const json_t *reply)
{
    print_booking(reply);
    fflush(stdout);
    submission_warn(reply);
}

void book_print_list(const json_t *bookings)
{
    static const struct column columns[] = {
        { "BOOKING", 0 },
        { "WHEN", 0 },
        { "EVERY", COLUMN_OPTIONAL },
        { "ROOM", COLUMN_SHRINKS },
        { "FOR", COLUMN_SHRINKS },
        { "BY", 0 },
        { "REASON", COLUMN_SHRINKS | COLUMN_OPTIONAL },
    };
    struct table *table = table_new(columns, COUNT_OF(columns));
    JSON_FOREACH(booking, bookings) {
        AUTO_FREE char *when = when_text(booking);
        AUTO_FREE char *room = room_text(booking);
        AUTO_FREE char *users = users_text(booking);
        bool is_active = json_get_bool(booking, "active");
        table_cell(table, COLOUR_NONE, "%s", json_show(booking, "name").text);
        table_cell(table, is_active ? COLOUR_YELLOW : COLOUR_NONE, "%s%s", when,
                   is_active ? " (now)" : "");
        table_cell(table, COLOUR_NONE, "%s", json_show(booking, "every").text);
        table_cell(table, COLOUR_NONE, "%s", room);
        table_cell(table, COLOUR_NONE, "%s", users);
        table_cell(table, COLOUR_NONE, "%s", json_show(booking, "made_by").text);
        table_cell(table, COLOUR_NONE, "%s", json_show(booking, "reason").text);
    }
    table_finish(table);
}

static void print_all(const json_t *reply)
{
    const json_t *bookings = json_object_get(reply, "bookings");
    book_print_list(bookings);
    if (!json_array_size(bookings))
        puts("nothing is booked; `tessel book --help` says how to");
    JSON_FOREACH(note, json_object_get(reply, "notes")) {
        AUTO_FREE char *text = json_to_text(note);
        term_line("Note: %s.", text);
    }
}

static void print_cancelled(const json_t *reply)
{
    term_line("%s is cancelled", json_show(reply, "name").text);
    fflush(stdout);
    submission_warn(reply);
}

/* As in "u1,@students" and "u1, @students". */
static json_t *read_users(const struct args *args)
{
    json_t *users = json_array();
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++) {
        AUTO_FREE char *list = it->option == &options[OPT_USERS] ? xstrdup(it->value) : NULL;
        for (char *rest = list, *name; (name = strsep(&rest, ","));)
            json_array_append_new(users, json_from_text(text_trim(name)));
    }
    return users;
}

static int read_booking(const struct args *args, json_t *params, struct error *err)
{
    AUTO_JSON json_t *changes = NULL;
    if (submission_read_changes(args, &changes, err) < 0)
        return error_result(err);
    if (json_object_get(changes, "priority"))
        return error_set(err, EINVAL, "--priority is for a job, not for a booking; leave it out");
    json_object_set(params, "needs", json_object_get(changes, "needs") ?: json_null());
    if (args_has(args, OPT_USERS))
        json_object_set_new(params, "users", read_users(args));
    return book_read_options(args, params, err);
}

static int ask(const struct args *args, const char *op, json_t *params,
               void (*print)(const json_t *), struct error *err)
{
    AUTO_JSON json_t *reply = NULL;
    if (daemon_ask(op, json_incref(params), &reply, err) < 0)
        return error_result(err);
    json_t *list = json_object_get(reply, "bookings");
    json_t *shown = list && args->n_words ? json_array_get(list, 0) : reply;
    if (args_has(args, OPT_JSON))
        json_print(json_incref(list && !args->n_words ? list : shown));
    else
        print(shown);
    return 0;
}

int cmd_book(const struct args *args, struct error *err)
{
    const struct option *describing = NULL;
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        if (it->option != &options[OPT_JSON] && it->option != &options[OPT_CANCEL])
            describing = describing ?: it->option;
    bool cancels = args_has(args, OPT_CANCEL);
    if (args->n_words > 1)
        return error_set(err, EINVAL,
                         "'%.60s' is a word too many; give one name, and quote a time or a reason "
                         "that has spaces, as in --from 'tue 9:00'",
                         args->words[1]);
    if (!args->n_words && (describing || cancels))
        return error_set(err, EINVAL, "name the booking, as in `tessel book class %s`",
                         cancels ? "--cancel" : "-g 4 --from 'tue 9:00' --for 3h");
    if (cancels && describing)
        return error_set(err, EINVAL, "--cancel removes the whole booking; leave out --%s",
                         describing->name);
    AUTO_JSON json_t *params =
        json_pack("{so*}", "name", args->n_words ? json_from_text(args->words[0]) : NULL);
    AUTO_FREE char *key = NULL;
    if (describing)
        return read_booking(args, params, err) ?: ask(args, "book", params, book_print_made, err);
    if (!cancels)
        return ask(args, "bookings", params, args->n_words ? print_booking : print_all, err);
    if (submit_make_key(&key, err) < 0)
        return error_result(err);
    json_object_set_new(params, "key", json_string(key));
    return ask(args, "unbook", params, print_cancelled, err);
}
