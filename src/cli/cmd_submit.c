#include <inttypes.h>
#include <string.h>

#include "api/client.h"
#include "cli/submission.h"
#include "exec/inherit.h"
#include "term/term.h"

int cmd_submit(const struct args *args, struct error *err)
{
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *result = NULL;
    if (submission_read(args, &spec, err) < 0 || client_open(CLIENT_START_DAEMON, &client, err) < 0)
        return error_result(err);
    inherit_capture(&spec.context);
    if (client_call_retrying(client, "submit", spec_to_json(&spec), &result, err) < 0)
        return error_result(err);

    AUTO_STRV struct strv warnings = { 0 };
    json_to_strv(json_object_get(result, "warnings"), &warnings);
    for (size_t i = 0; i < spec.command.count; i++)
        if (strncmp(spec.command.items[i], "/dev/fd/", strlen("/dev/fd/")) == 0)
            term_say(
                "%s will not be there when the job runs; for <(...), use --shell or `tessel run`",
                spec.command.items[i]);
    for (size_t i = 0; i < warnings.count; i++)
        term_say("%s", warnings.items[i]);
    if (args_has(args, OPT_JSON))
        json_print(json_incref(result));
    else
        printf("%" PRId64 "\n", json_get_int(result, "id"));
    return 0;
}
