#include <inttypes.h>
#include <string.h>

#include "api/client.h"
#include "cli/pitfalls.h"
#include "cli/submission.h"
#include "exec/inherit.h"
#include "term/term.h"

static void print_ids(const struct args *args, json_t *result)
{
    int64_t first = json_get_int(result, "id"), last = json_get_int(result, "last_id");
    if (!args_has(args, OPT_JSON)) {
        printf(first == last ? "%" PRId64 "\n" : "%" PRId64 "-%" PRId64 "\n", first, last);
        return;
    }
    json_t *ids = json_array();
    for (int64_t id = first; id <= last; id++)
        json_array_append_new(ids, json_integer(id));
    json_object_set_new(result, "ids", ids);
    json_print(json_incref(result));
}

int cmd_submit(const struct args *args, struct error *err)
{
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *result = NULL;
    if (submission_read(args, &spec, err) < 0 || pitfalls_check(args, &spec, err) < 0)
        return error_result(err);
    if (args_has(args, OPT_DRY_RUN))
        return submission_forecast(args, &spec, err);
    if (client_open(CLIENT_START_DAEMON, &client, err) < 0)
        return error_result(err);
    inherit_capture(&spec.context);
    if (client_call_retrying(client, "submit", spec_to_json(&spec), &result, err) < 0)
        return error_result(err);

    for (size_t i = 0; i < spec.command.count; i++)
        if (strncmp(spec.command.items[i], "/dev/fd/", strlen("/dev/fd/")) == 0)
            term_say(
                "%s will not be there when the job runs; for <(...), use --shell or `tessel run`",
                spec.command.items[i]);
    submission_warn(result);
    print_ids(args, result);
    return 0;
}
