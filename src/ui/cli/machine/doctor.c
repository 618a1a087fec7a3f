#include "ui/cli/jobs.h"
#include "ui/term/table.h"

static int examine(json_t **ret, struct error *err)
{
    AUTO_CLIENT struct client *client = NULL;
    if (client_open(CLIENT_START_DAEMON, &client, err) < 0 ||
        client_call_retrying(client, "doctor", NULL, NULL, err) < 0)
        return error_prefix(err, "nothing can be tried without a daemon");
    while (!json_member_is(*ret, "event", "doctor")) {
        json_decref(TAKE(*ret));
        if (client_next_event(client, -1, ret, err) < 0)
            return error_result(err);
    }
    AUTO_FREE char *failure = json_get_text(*ret, "failure");
    if (!json_is_array(json_object_get(*ret, "checks")))
        return error_set(err, EIO, "tessel-doctor %s", failure ?: "printed nothing");
    return 0;
}

static void print_table(const json_t *checks)
{
    static const struct column columns[] = { { NULL, 0 }, { NULL, 0 }, { NULL, COLUMN_SHRINKS } };
    struct table *table = table_new(columns, COUNT_OF(columns));
    JSON_FOREACH(check, checks) {
        bool holds = json_get_bool(check, "holds");
        table_cell(table, holds ? COLOUR_GREEN : COLOUR_RED, "%s", holds ? "ok" : "no");
        table_cell(table, COLOUR_NONE, "%s", json_get_string(check, "name"));
        table_cell(table, COLOUR_NONE, "%s", json_show(check, "text").text);
    }
    table_finish(table);
}

/* Each fix once, with all that it mends and the first cause. */
static void print_fix(const json_t *checks, size_t first)
{
    const json_t *check = json_array_get(checks, first), *other;
    AUTO_STRBUF struct strbuf names = { 0 };
    size_t i;
    json_array_foreach(checks, i, other) {
        if (!json_same_member(check, other, "fix"))
            continue;
        if (i < first)
            return;
        strbuf_separate(&names, ", ");
        strbuf_puts(&names, json_get_string(other, "name"));
    }
    printf("\nFor %s:\n", names.data);
    term_line("  cause: %s", json_show(check, "cause").text);
    term_line("  fix:   %s", json_show(check, "fix").text);
}

int cmd_doctor(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *findings = NULL;
    if (args->n_words)
        return error_set(err, EINVAL, "doctor is about the machine; for a job, `tessel why %.60s`",
                         args->words[0]);
    if (examine(&findings, err) < 0)
        return error_result(err);
    const json_t *checks = json_object_get(findings, "checks");
    const json_t *enforcement = json_object_get(findings, "enforcement");
    if (args_has(args, OPT_JSON)) {
        json_print(json_pack("{sO sO}", "enforcement", enforcement, "checks", checks));
        return 0;
    }
    printf("Enforcement: %s\n\n", json_get_string(enforcement, "level"));
    print_table(checks);
    for (size_t i = 0; i < json_array_size(checks); i++)
        if (!json_get_bool(json_array_get(checks, i), "holds"))
            print_fix(checks, i);
    return 0;
}
