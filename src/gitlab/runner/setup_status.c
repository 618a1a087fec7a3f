#include <inttypes.h>

#include "api/client.h"
#include "base/clock.h"
#include "gitlab/runner/setup.h"
#include "model/needs.h"
#include "ui/term/table.h"

static void add_row(struct table *table, const json_t *runner)
{
    AUTO(needs_free) struct needs needs = { 0 };
    AUTO_STRBUF struct strbuf size = { 0 };
    AUTO_STRBUF struct strbuf tags = { 0 };
    AUTO_FREE char *note = json_get_text(runner, "note");
    const json_t *json = json_object_get(runner, "needs"), *tag;
    struct error ignored;
    int64_t contacted_at;
    size_t i;
    if (json_is_object(json) && needs_from_json(json, &needs, &ignored) == 0 &&
        needs_complete(&needs, &(struct needs_defaults){ 0 }, &ignored) == 0)
        needs_describe(&needs, &size);
    json_array_foreach(json_object_get(runner, "tags"), i, tag)
        strbuf_printf(&tags, "%s%s", i ? "," : "", json_string_value(tag));
    bool contacted = parse_timestamp(json_get_string(runner, "contacted_at") ?: "", &contacted_at);
    bool failing = !json_is_null(json_object_get(runner, "problem"));
    table_cell(table, COLOUR_NONE, "%s", json_get_string(runner, "name"));
    table_cell(table, COLOUR_NONE, "%s", strbuf_text(&tags));
    table_cell(table, COLOUR_NONE, "%s", strbuf_text(&size));
    table_cell(table, COLOUR_NONE, "%" PRId64, json_get_int(runner, "running"));
    table_cell(table, COLOUR_NONE, "%" PRId64, json_get_int(runner, "waiting"));
    table_cell(
        table, COLOUR_DIM, "%s%s",
        contacted ? format_span(MAX(clock_wall_ms() - contacted_at, 0) / SECOND_MS * SECOND_MS).text
                  : "none",
        contacted ? " ago" : "");
    table_cell(table, failing ? COLOUR_RED : note ? COLOUR_YELLOW : COLOUR_GREEN, "%s", failing ? "failing" : note ?: contacted ? "ready" : "starting");
}

int setup_status(const json_t *asked, struct error *err)
{
    static const struct column columns[] = { { "RUNNER", 0 },
                                             { "TAGS", COLUMN_OPTIONAL },
                                             { "NEEDS", 0 },
                                             { "RUNNING", COLUMN_RIGHT },
                                             { "WAITING", COLUMN_RIGHT },
                                             { "CONTACT", 0 },
                                             { "STATE", COLUMN_SHRINKS } };
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *status = NULL;
    if (client_open(CLIENT_START_DAEMON, &client, err) < 0 ||
        client_call_retrying(client, "gitlab", NULL, &status, err) < 0)
        return error_result(err);
    const json_t *runners = json_object_get(status, "runners");
    if (json_object_get(asked, "json")) {
        json_print(TAKE(status));
        return 0;
    }
    if (!json_array_size(runners))
        puts("No runner is configured; `tessel gitlab register` or `import` adds some.");
    struct table *table = table_new(columns, COUNT_OF(columns));
    JSON_FOREACH(runner, runners)
        add_row(table, runner);
    table_finish(table);
    fflush(stdout);
    JSON_FOREACH(runner, runners) {
        AUTO_FREE char *problem = json_get_text(runner, "problem");
        if (problem)
            term_say("%s: %s", json_get_string(runner, "name"), problem);
    }
    return 0;
}
