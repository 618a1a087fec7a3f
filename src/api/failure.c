#include "api/failure.h"

#include <stdio.h>

#include "api/wire.h"
#include "base/text/escape.h"

char *failure_line(const struct error *err, bool as_json)
{
    if (!as_json) {
        AUTO_FREE char *safe = escape_text(err->text);
        return xasprintf("tessel: %s\n", safe);
    }
    json_t *error = wire_error_to_json(err);
    if (err->code == ETIME)
        json_object_set_new(error, "code", json_string("timeout"));
    if (err->code == EUNREACHED)
        json_object_set_new(error, "code", json_string("unreachable"));
    AUTO_JSON json_t *json = json_pack("{so}", "error", error);
    struct strbuf line = { 0 };
    json_write_line(&line, json);
    strbuf_put(&line, '\n');
    return strbuf_take(&line);
}

void failure_print(const struct error *err, bool as_json)
{
    AUTO_FREE char *line = failure_line(err, as_json);
    fflush(stdout);
    fputs(line, stderr);
}
