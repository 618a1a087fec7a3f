/* drain and resume. */
#include <ctype.h>
#include <inttypes.h>

#include "base/text/units.h"
#include "ui/cli/jobs.h"
#include "ui/cli/machine/book.h"
#include "ui/cli/submission.h"

/* A resume, and the end of a lease, are no job's event. */
enum { RECOUNT_MS = 1000 };

struct target {
    json_t *params;
    char *text;
};

static void target_free(struct target *target)
{
    json_decref(target->params);
    free(target->text);
}

static int read_target(const struct args *args, struct target *ret, struct error *err)
{
    const char *partition = args->n_words ? args->words[0] : args_value(args, OPT_DRAIN_PARTITION);
    const char *card = args_value(args, OPT_DRAIN_GPU);
    int64_t index = 0;
    if (args->n_words + args_has(args, OPT_DRAIN_PARTITION) + (card != NULL) > 1)
        return error_set(err, EINVAL, "name one partition or one GPU at a time");
    if (card && parse_integer(card, 0, INT32_MAX, &index, err) < 0)
        return error_prefix(err, "--gpu");
    ret->params = partition ? json_pack("{so}", "partition", json_from_text(partition))
                  : card    ? json_pack("{sI}", "gpu", (json_int_t)index)
                            : json_object();
    ret->text = partition ? xasprintf("partition %s", partition)
                : card    ? xasprintf("GPU %" PRId64, index)
                          : xstrdup("the machine");
    return 0;
}

/* Planned maintenance is awaited by its name, and must also have begun. */
static int await_empty(struct client *client, const struct target *target, json_t *state,
                       struct error *err)
{
    int64_t most = 1;
    bool is_planned = json_object_get(state, "name");
    AUTO_JSON json_t *question = json_copy(target->params);
    json_object_set_new(question, "only_count", json_true());
    if (is_planned)
        json_object_set(question, "name", json_object_get(state, "name"));
    client_be_patient(client);
    for (int64_t running;
         (running = json_get_int(state, "running")) > 0 || !json_get_bool(state, "drained");) {
        most = MAX(most, running);
        term_progress(1 - (double)running / (double)most,
                      json_get_bool(state, "drained")
                          ? format_short("%" PRId64 " still running", running).text
                          : "yet to begin");
        AUTO_JSON json_t *event = NULL;
        AUTO_JSON json_t *news = NULL;
        if (client_is_subscribed(client))
            client_next_event(client, RECOUNT_MS, &event, err); /* the next call finds any fault */
        else if (client_subscribe(client, 1, JOB_ID_MAX, err) < 0)
            return error_result(err);
        term_progress_clear();
        int result = client_call_retrying(client, "drain", json_incref(question), &news, err);
        if (result == -ENOENT && is_planned)
            return error_set(err, EIO, "the maintenance ended or was cancelled before %s was empty",
                             target->text);
        if (result < 0)
            return result;
        if (!is_planned && !json_get_bool(news, "drained"))
            return error_set(err, EIO, "%s was resumed before it was empty", target->text);
        json_object_update(state, news);
    }
    return 0;
}

static void print_state(const struct target *target, const json_t *state)
{
    int64_t running = json_get_int(state, "running");
    if (json_get_bool(state, "drained"))
        term_line("%s is drained, with %" PRId64 " job%s running", target->text, running,
                  plural(running));
    else if (!json_object_get(state, "name"))
        term_line("%s is resumed", target->text);
}

/* The request has the command's name, so this serves `resume` too. */
int cmd_drain(const struct args *args, struct error *err)
{
    AUTO(target_free) struct target target = { 0 };
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *state = NULL;
    if (read_target(args, &target, err) < 0)
        return error_result(err);
    AUTO_JSON json_t *params = json_copy(target.params);
    if (book_read_options(args, params, err) < 0 ||
        client_open(CLIENT_START_DAEMON, &client, err) < 0 ||
        client_call_retrying(client, args->command->name, json_incref(params), &state, err) < 0)
        return error_result(err);
    if (!args_has(args, OPT_JSON) && json_object_get(state, "name"))
        book_print_made(state);
    else
        submission_warn(state);
    if (args_has(args, OPT_WAIT) && await_empty(client, &target, state, err) < 0)
        return error_result(err);
    if (args_has(args, OPT_JSON))
        json_print(TAKE(state));
    else
        print_state(&target, state);
    return 0;
}

int cmd_resume(const struct args *args, struct error *err)
{
    if (args->n_words && isdigit((unsigned char)*args->words[0]))
        return error_set(
            err, EINVAL,
            "resume ends a drain; for a held job use `tessel release`, and for a card --gpu");
    return cmd_drain(args, err);
}
