#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "model/resources.h"
#include "ui/cli/jobs.h"
#include "ui/cli/machine/book.h"
#include "ui/cli/row.h"
#include "ui/term/card_words.h"

enum { BAR_WIDTH = 20 };

/* Green says that all of it can be had. */
static void add_gauge(struct table *table, const char *label, double fraction, bool is_free,
                      const char *text)
{
    AUTO_FREE char *bar = term_bar(fraction, BAR_WIDTH);
    table_cell(table, COLOUR_NONE, "%s", label);
    table_cell(table,
               fraction >= 1  ? COLOUR_YELLOW
               : fraction > 0 ? COLOUR_CYAN
               : is_free      ? COLOUR_GREEN
                              : COLOUR_DIM,
               "%s", bar);
    table_cell(table, COLOUR_NONE, "%s", text);
}

static void add_resource(struct table *table, const char *label, const json_t *resource,
                         size_t kind, bool drained)
{
    int64_t scale = resource_scale(kind);
    int64_t total = json_get_scaled(resource, "total", scale);
    int64_t held = json_get_scaled(resource, "allocated", scale);
    int64_t outside = json_get_int(resource, "outside");
    AUTO_FREE char *others =
        outside ? xasprintf(", %s used outside tessel", resource_format(kind, outside).text) : NULL;
    int64_t booked = json_get_scaled(resource, "booked", scale);
    int64_t left = drained || !json_object_get(resource, "free") /* only CPUs and memory have it */
                       ? MAX(0, total - held - outside - booked)
                       : json_get_scaled(resource, "free", scale);
    AUTO_FREE char *text = xasprintf(
        "%s of %s held%s%s, %s %s", resource_format(kind, held).text,
        resource_format(kind, total).text, others ?: "",
        booked ? format_short(", %s booked", resource_format(kind, booked).text).text : "",
        resource_format(kind, left).text, drained ? "drained" : "free");
    add_gauge(table, label, total ? (double)held / (double)total : 0, !drained && !booked, text);
}

/* Returns whether it is a stand-in. */
static bool add_card(struct table *table, const json_t *json)
{
    AUTO(card_free) struct card card;
    card_from_json(json, &card);
    AUTO_FREE char *model = card_model_text(&card);
    AUTO_FREE char *label =
        xasprintf("GPU %s%s %s", card_number(&card).text, card.stand_in ? "*" : "", model);
    AUTO_FREE char *holders = card_holders_text(json);
    add_gauge(table, label, json_get_real(json, "allocated"),
              !json_object_get(json, "state") || json_member_is(json, "state", "free"), holders);
    return card.stand_in;
}

/* A partition's cards are a run of the machine's, from `first_card`. Returns whether any is a
 * stand-in. */
static bool add_partition(struct table *table, const json_t *partition, const json_t *cards,
                          size_t first_card)
{
    AUTO_FREE char *name = json_get_text(partition, "name");
    AUTO_FREE char *cpus = xasprintf("%s%sCPUs", name ?: "", name ? ": " : "");
    AUTO_FREE char *mem = xasprintf("%s%sMemory", name ?: "", name ? ": " : "");
    bool drained = json_is_object(json_object_get(partition, "drain"));
    add_resource(table, cpus, json_object_get(partition, "cpus"), RESOURCE_CPU, drained);
    add_resource(table, mem, json_object_get(partition, "mem"), RESOURCE_MEM, drained);
    bool stand_ins = false;
    for (size_t i = 0; i < json_array_size(json_object_get(partition, "gpus")); i++)
        stand_ins |= add_card(table, json_array_get(cards, first_card + i));
    return stand_ins;
}

static void print_machine(const json_t *status)
{
    static const struct column columns[] = { { NULL, 0 }, { NULL, 0 }, { NULL, COLUMN_SHRINKS } };
    struct table *table = table_new(columns, COUNT_OF(columns));
    const json_t *cards = json_object_get(status, "gpus");
    const json_t *partitions = json_object_get(status, "partitions");
    size_t first_card = 0;
    bool stand_ins = false;
    JSON_FOREACH(item, partitions) {
        stand_ins |= add_partition(table, item, cards, first_card);
        first_card += json_array_size(json_object_get(item, "gpus"));
    }
    if (!json_array_size(partitions))
        stand_ins = add_partition(table, status, cards, 0);
    for (size_t kind = NODE_RESOURCES; kind < RESOURCE_FIRST_COUNTED; kind++) {
        const char *key = resource_kinds[kind].name;
        AUTO_FREE char *label = xasprintf("%c%s", toupper(*key), key + 1);
        if (json_get_real(json_object_get(status, key), "allocated") > 0)
            add_resource(table, label, json_object_get(status, key), kind, false);
    }
    JSON_FOREACH_MEMBER(name, item, json_object_get(status, "resources"))
        add_resource(table, name, item, RESOURCE_FIRST_COUNTED, false);
    table_finish(table);
    if (stand_ins)
        puts("* a stand-in: declared in the configuration, with no hardware behind it");
}

static void print_jobs(const char *heading, const json_t *jobs, int64_t total)
{
    const struct column columns[] = {
        { heading, COLUMN_RIGHT },     { "USER", COLUMN_OPTIONAL }, { "NAME", COLUMN_SHRINKS },
        { "FOR", COLUMN_RIGHT },       { "NEEDS", COLUMN_SHRINKS }, { "GPU", COLUMN_OPTIONAL },
        { "REASON", COLUMN_OPTIONAL },
    };
    static const int fields[] = { ROW_ID,    ROW_USER, ROW_NAME,  ROW_MS,
                                  ROW_NEEDS, ROW_GPUS, ROW_REASON };
    if (!total)
        return;
    putchar('\n');
    struct table *table = table_new(columns, COUNT_OF(columns));
    JSON_FOREACH(job, jobs)
        for (size_t column = 0; column < COUNT_OF(fields); column++)
            row_cell(table, job, fields[column]);
    table_finish(table);
    if (total > (int64_t)json_array_size(jobs))
        printf("and %" PRId64 " more\n", total - (int64_t)json_array_size(jobs));
}

static void describe_shares(const json_t *status, struct strbuf *out)
{
    const char *weakest = json_get_string(json_object_get(status, "enforcement"), "gpu_shares");
    AUTO_STRBUF struct strbuf capped = { 0 };
    JSON_FOREACH(card, json_object_get(status, "gpus"))
        if (json_member_is(card, "shares", "cap"))
            strbuf_printf(&capped, "%s%" PRId64, capped.length ? "," : "",
                          json_get_int(card, "index"));
    if (weakest)
        strbuf_printf(out, ", GPU shares %s", weakest);
    if (weakest && capped.length && strcmp(weakest, "cap") != 0)
        strbuf_printf(out, " but cap on GPU %s", capped.data);
}

static void print_notes(const json_t *status)
{
    const json_t *enforcement = json_object_get(status, "enforcement");
    const char *cores = json_get_string(enforcement, "cores");
    if (json_member_is(enforcement, "cpus", cores ?: "")) /* once is enough */
        cores = NULL;
    AUTO_STRBUF struct strbuf shares = { 0 };
    describe_shares(status, &shares);
    printf("\nEnforcement: %s (CPU %s%s%s, memory %s, GPU %s%s)\n",
           json_get_string(enforcement, "level"), json_get_string(enforcement, "cpus"),
           cores ? ", cores " : "", cores ?: "", json_get_string(enforcement, "mem"),
           json_get_string(enforcement, "gpus"), strbuf_text(&shares));
    if (!json_is_null(json_object_get(enforcement, "shortfall")))
        puts("A job could take more than it was granted; `tessel doctor` says why.");
    JSON_FOREACH(note, json_object_get(status, "notes")) {
        AUTO_FREE char *text = json_to_text(note);
        term_line("Note: %s.", text);
    }
}

static void print_bookings(const json_t *bookings, int64_t total)
{
    if (!total)
        return;
    putchar('\n');
    book_print_list(bookings);
    if (total > (int64_t)json_array_size(bookings))
        printf("and %" PRId64 " more; see `tessel book`\n",
               total - (int64_t)json_array_size(bookings));
}

/* Whether a newcomer would find it as empty as its queue. */
static bool is_all_free(const json_t *status)
{
    JSON_FOREACH(card, json_object_get(status, "gpus"))
        if (!json_member_is(card, "state", "free") && json_object_get(card, "state"))
            return false;
    JSON_FOREACH(partition, json_object_get(status, "partitions"))
        if (json_get_bool(partition, "drained"))
            return false;
    JSON_FOREACH(booking, json_object_get(status, "bookings"))
        if (json_get_bool(booking, "active"))
            return false;
    return !json_get_bool(status, "drained");
}

static void print_status(const json_t *status)
{
    const json_t *counts = json_object_get(status, "counts");
    int64_t running = json_get_int(counts, "running"), paused = json_get_int(counts, "paused");
    int64_t waiting = json_get_int(counts, "pending") + json_get_int(counts, "held");
    struct shown_text host = json_show(status, "host");
    if (running || paused || waiting || !is_all_free(status))
        term_line("%s: %" PRId64 " running, %s%" PRId64 " waiting", host.text, running,
                  paused ? format_short("%" PRId64 " paused, ", paused).text : "", waiting);
    else
        term_line("%s is idle; try `tessel run echo hi`, or `tessel --help`", host.text);
    putchar('\n');
    print_machine(status);
    print_jobs("RUNNING", json_object_get(status, "running"), running + paused);
    print_jobs("WAITING", json_object_get(status, "waiting"), waiting);
    print_bookings(json_object_get(status, "bookings"), json_get_int(status, "bookings_total"));
    print_notes(status);
}

int cmd_status(const struct args *args, struct error *err)
{
    if (args->n_words)
        return error_set(err, EINVAL, "status is about the machine; for a job, `tessel show %.60s`",
                         args->words[0]);
    if (args_has(args, OPT_JSON))
        return daemon_print("status", NULL, err);
    AUTO_JSON json_t *status = NULL;
    if (daemon_ask("status", json_pack("{sb}", "rows", true), &status, err) < 0)
        return error_result(err);
    print_status(status);
    return 0;
}
