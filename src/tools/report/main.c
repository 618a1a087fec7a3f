/* tessel-report: started by the daemon in the state folder. It reads a question on stdin, and
 * prints the event that answers it. */
#include <stdio.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/zone.h"
#include "tools/report/report.h"
#include "tools/report/search.h"

static int find(const json_t *params, struct store *store, json_t **ret, struct error *err)
{
    AUTO(search_free) struct search search = { 0 };
    if (search_read(params, &search, err) < 0)
        return error_result(err);
    *ret = search_run(store, &search);
    return 0;
}

static int add_up(const json_t *order, const json_t *params, struct store *store, json_t **ret,
                  struct error *err)
{
    AUTO(question_free) struct question question = { 0 };
    const json_t *facts = json_object_get(order, "facts");
    if (question_read(params, &question, err) < 0)
        return error_result(err);
    if (question.zone)
        free(zone_enter(question.zone)); /* for good */
    if (json_member_is(order, "event", "history"))
        *ret = history_make(store, question.range.since, json_get_int(facts, "now"));
    else if (json_member_is(order, "event", "timeline"))
        *ret = timeline_make(store, question.range.since, facts);
    else if (json_member_is(order, "event", "usage"))
        *ret = usage_make(store, &question, facts);
    else
        *ret = report_make(store, &question, facts, NULL, NULL);
    return 0;
}

static int answer(const json_t *order, struct store *store, struct error *err)
{
    const json_t *given = json_object_get(order, "params"),
                 *params = json_is_object(given) ? given : NULL;
    json_t *result = NULL;
    if ((json_member_is(order, "event", "search") ? find(params, store, &result, err)
                                                  : add_up(order, params, store, &result, err)) < 0)
        return error_result(err);
    AUTO_JSON json_t *event =
        json_pack("{sO so}", "event", json_object_get(order, "event"), "result", result);
    AUTO_STRBUF struct strbuf line = { 0 };
    lines_encode(&line, event);
    if (store_commit(store, err) < 0)
        return error_result(err);
    return fd_write_all(STDOUT_FILENO, line.data, line.length) < 0
               ? error_set(err, EIO, "cannot write its answer: %m")
               : 0;
}

int main(void)
{
    AUTO_JSON json_t *order = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    struct store *store = NULL;
    struct error err;
    int result =
        json_get_string(order, "event")
            ? store_open_to_read(DATABASE_FILE, &store, &err)
            : error_set(&err, EINVAL, "tessel-report is not run by hand; use `tessel report`");
    if (result == 0)
        result = answer(order, store, &err);
    store_close(store);
    if (result < 0)
        fprintf(stderr, "%s\n", err.text);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
