#include <inttypes.h>
#include <unistd.h>

#include "ui/cli/job/fields.h"
#include "ui/cli/row.h"

enum { SCREEN_MARGIN = 3, SCREEN_MIN = 10, SCREEN_MAX = 200 };

static const struct column columns[] = {
    { "ID", COLUMN_RIGHT },
    { "TASK", COLUMN_OPTIONAL },
    { "USER", COLUMN_OPTIONAL },
    { "PROJECT", COLUMN_OPTIONAL },
    { "STATE", 0 },
    { "TIME", COLUMN_RIGHT },
    { "NAME", COLUMN_SHRINKS },
    { "NEEDS", COLUMN_SHRINKS },
    { "GPU", COLUMN_OPTIONAL },
    { "COMMAND", COLUMN_SHRINKS },
};

static int add_row(void *table, const json_t *row, struct error *err)
{
    static const int fields[] = { ROW_ID, ROW_TASK, ROW_USER,  ROW_PROJECT, ROW_STATE,
                                  ROW_MS, ROW_NAME, ROW_NEEDS, ROW_GPUS,    ROW_COMMAND };
    (void)err;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        row_cell(table, row, fields[i]);
    return 0;
}

static int visit_screenful(struct client *client, bool as_json, enum job_view view, job_fn *visit,
                           void *context, int64_t *ret_omitted, struct error *err)
{
    int rows = as_json ? 0 : term_rows(STDOUT_FILENO);
    json_t *params = json_pack("{sb}", "rows", view == VIEW_ROW);
    if (rows)
        json_object_set_new(params, "limit",
                            json_integer(MIN(MAX(rows - SCREEN_MARGIN, SCREEN_MIN), SCREEN_MAX)));
    AUTO_JSON json_t *overview = NULL;
    if (client_call_retrying(client, "overview", params, &overview, err) < 0)
        return error_result(err);
    const json_t *jobs = json_object_get(overview, "jobs");
    JSON_FOREACH(job, jobs)
        visit(context, job, err);
    *ret_omitted = json_get_int(overview, "omitted");
    if (!json_array_size(jobs) && !as_json)
        term_say("there are no jobs yet; try `tessel submit sleep 60`");
    return 0;
}

int cmd_ls(const struct args *args, struct error *err)
{
    AUTO_CHOICE struct choice choice = { 0 };
    AUTO(fields_free) struct fields fields = { 0 };
    const char *names = args_value(args, OPT_COLUMNS);
    bool as_json = args_has(args, OPT_JSON);
    if (fields_choose_by_args(args, &fields, err) < 0 ||
        choice_open(args, 0, false, &choice, err) < 0)
        return error_result(err);

    struct json_list list = { 0 };
    if (!as_json)
        fields.table =
            names ? table_new(fields.columns, fields.count) : table_new(columns, COUNT_OF(columns));
    enum job_view view = as_json || names ? VIEW_FULL : VIEW_ROW;
    job_fn *visit = as_json ? json_list_add : names ? fields_add_row : add_row;
    void *context = as_json ? (void *)&list : names ? (void *)&fields : fields.table;
    int64_t omitted = 0;
    int result = selector_is_empty(&choice.selector)
                     ? visit_screenful(choice.client, as_json, view, visit, context, &omitted, err)
                     : jobs_each(choice.client, &choice.selector, 0, view, visit, context, err);
    if (!as_json)
        table_finish(fields.table);
    else if (result >= 0)
        json_list_end(&list);
    if (omitted)
        term_say("%" PRId64 " more unfinished job%s not shown; `tessel ls --all` lists every job",
                 omitted, omitted == 1 ? " is" : "s are");
    return MIN(result, 0);
}
