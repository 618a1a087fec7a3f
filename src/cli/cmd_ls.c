#include <inttypes.h>
#include <unistd.h>

#include "base/signame.h"
#include "cli/jobs.h"
#include "term/table.h"

enum { SCREEN_MARGIN = 3, SCREEN_MIN = 10, SCREEN_MAX = 200 };

static const struct column columns[] = {
    { "ID", COLUMN_RIGHT },        { "STATE", 0 },
    { "TIME", COLUMN_RIGHT },      { "NAME", COLUMN_SHRINKS },
    { "NEEDS", COLUMN_SHRINKS },   { "GPU", COLUMN_OPTIONAL },
    { "COMMAND", COLUMN_SHRINKS },
};

static void add_state(struct table *table, const json_t *job)
{
    const char *state = job_state_name(job_state_of(job));
    const char *code = json_get_string(json_object_get(job, "reason"), "code");
    switch (reason_code_parse(code)) {
    case REASON_NONE:
    case REASON_HELD:
    case REASON_CANCELLED:
        table_cell(table, job_colour(job), "%s", state);
        break;
    case REASON_EXIT_CODE:
        table_cell(table, job_colour(job), "%s (%" PRId64 ")", state,
                   json_get_int(job, "exit_code"));
        break;
    case REASON_SIGNAL:
        table_cell(table, job_colour(job), "%s (%s)", state,
                   format_signal((int)json_get_int(job, "signal")).text);
        break;
    default:
        table_cell(table, job_colour(job), "%s (%s)", state, code);
    }
}

static int add_row(void *table, const json_t *job, struct error *err)
{
    (void)err;
    AUTO_FREE char *name = json_get_text(job, "name");
    AUTO_FREE char *needs = job_needs_text(job);
    AUTO_FREE char *cards = job_cards_text(job);
    AUTO_FREE char *command = job_command_text(job);
    bool never_ran = job_time(job, "ended_at") && !job_time(job, "started_at");
    table_cell(table, COLOUR_NONE, "%" PRId64, json_get_int(job, "id"));
    add_state(table, job);
    table_cell(table, COLOUR_NONE, "%s", never_ran ? "-" : format_span(job_elapsed(job)).text);
    table_cell(table, COLOUR_NONE, "%s", name ?: "");
    table_cell(table, COLOUR_NONE, "%s", needs);
    table_cell(table, COLOUR_NONE, "%s", cards);
    table_cell(table, COLOUR_NONE, "%s", command);
    return 0;
}

static int visit_screenful(struct client *client, bool as_json, job_fn *visit, void *context,
                           int64_t *ret_omitted, struct error *err)
{
    int rows = as_json ? 0 : term_rows(STDOUT_FILENO);
    json_t *params = json_pack("{sb}", "rows", !as_json);
    if (rows)
        json_object_set_new(params, "limit",
                            json_integer(MIN(MAX(rows - SCREEN_MARGIN, SCREEN_MIN), SCREEN_MAX)));
    AUTO_JSON json_t *overview = NULL;
    if (client_call_retrying(client, "overview", params, &overview, err) < 0)
        return error_result(err);
    size_t i;
    const json_t *job;
    json_array_foreach(json_object_get(overview, "jobs"), i, job)
        visit(context, job, err);
    *ret_omitted = json_get_int(overview, "omitted");
    if (!i && !as_json)
        term_say("there are no jobs yet; try `tessel submit sleep 60`");
    return 0;
}

int cmd_ls(const struct args *args, struct error *err)
{
    AUTO_CHOICE struct choice choice = { 0 };
    if (choice_open(args, 0, false, &choice, err) < 0)
        return error_result(err);

    bool as_json = args_has(args, OPT_JSON);
    struct json_list list = { 0 };
    job_fn *visit = as_json ? json_list_add : add_row;
    void *context = as_json ? (void *)&list : table_new(columns, COUNT_OF(columns));
    int64_t omitted = 0;
    int result = selector_is_empty(&choice.selector)
                     ? visit_screenful(choice.client, as_json, visit, context, &omitted, err)
                     : jobs_each(choice.client, &choice.selector, 0, false, visit, context, err);
    if (!as_json)
        table_finish(context);
    else if (result == 0)
        json_list_end(&list);
    if (omitted)
        term_say("%" PRId64 " more unfinished job%s not shown; `tessel ls --all` lists every job",
                 omitted, omitted == 1 ? " is" : "s are");
    return result;
}
