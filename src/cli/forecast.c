#include <inttypes.h>

#include "base/escape.h"
#include "cli/jobs.h"
#include "cli/submission.h"

static void describe_start(const json_t *forecast, struct strbuf *out)
{
    AUTO_FREE char *partition = json_get_text(json_object_get(forecast, "granted"), "partition");
    AUTO_FREE char *cards = job_cards_text(forecast);
    strbuf_puts(out, "starts at once");
    if (partition)
        strbuf_printf(out, ", in partition %s", partition);
    if (*cards)
        strbuf_printf(out, ", on GPU %s", cards);
}

int submission_forecast(const struct args *args, const struct spec *spec, struct error *err)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *forecast = NULL;
    if (client_open(CLIENT_START_DAEMON, &client, err) < 0)
        return error_result(err);
    json_t *params = spec_to_json(spec);
    json_object_set_new(params, "dry_run", json_true());
    if (client_call_retrying(client, "submit", params, &forecast, err) < 0)
        return error_result(err);
    if (args_has(args, OPT_JSON)) {
        json_print(TAKE(forecast));
        return 0;
    }
    if (json_object_get(forecast, "manifest")) {
        json_print(json_incref(json_object_get(forecast, "manifest")));
        return 0;
    }
    AUTO_STRV struct strv words = { 0 };
    if (json_to_strv(json_object_get(forecast, "command"), &words)) {
        AUTO_FREE char *line = escape_command(&words);
        puts(line);
        return 0;
    }
    AUTO_FREE char *needs = job_needs_text(forecast);
    AUTO_FREE char *reason = json_get_text(json_object_get(forecast, "reason"), "text");
    AUTO_STRBUF struct strbuf text = { 0 };
    int64_t count = json_get_int(forecast, "count");
    if (count > 1)
        strbuf_printf(&text, "if submitted, the first of %" PRId64 " jobs (%s) ", count, needs);
    else
        strbuf_printf(&text, "if submitted, the job (%s) ", needs);
    if (reason)
        strbuf_puts(&text, reason);
    else
        describe_start(forecast, &text);
    AUTO_FREE char *safe = escape_text(text.data);
    puts(safe);
    return 0;
}
