/* tessel-report: started by the daemon in the state folder. It reads a question on stdin, and
 * prints the event that answers it. */
#include <stdio.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/zone.h"
#include "tools/report/report.h"

static int answer(const json_t *order, struct store *store, struct error *err)
{
    AUTO(question_free) struct question question = { 0 };
    const json_t *facts = json_object_get(order, "facts"),
                 *params = json_object_get(order, "params");
    if (question_read(json_is_object(params) ? params : NULL, &question, err) < 0)
        return error_result(err);
    AUTO(zone_leave) char *outer_zone = zone_enter(question.zone ?: getenv("TZ"));
    AUTO_JSON json_t *event =
        json_pack("{sO so}", "event", json_object_get(order, "event"), "result",
                  json_member_is(order, "event", "history")
                      ? history_make(store, question.range.since, json_get_int(facts, "now"))
                  : json_member_is(order, "event", "timeline")
                      ? timeline_make(store, question.range.since, facts)
                      : report_make(store, &question, facts, NULL, NULL));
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
