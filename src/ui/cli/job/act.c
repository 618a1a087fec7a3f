/* cancel, hold, release, retry, signal and edit: one request each, about a choice of jobs. */
#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text/moment.h"
#include "base/text/signame.h"
#include "host/exec/inherit.h"
#include "ui/cli/jobs.h"
#include "ui/cli/submission.h"

struct verb {
    const char *past;
    bool repeatable; /* asking twice, after a broken connection, does no harm */
    bool wants_end;  /* so a job that has already ended is no failure */
};

static int report(const struct args *args, const struct verb *verb, const json_t *result)
{
    const json_t *changed = json_object_get(result, "changed");
    const json_t *skipped = json_object_get(result, "skipped");
    AUTO_FREE char *ids = ranges_text(changed);
    if (args_has(args, OPT_JSON))
        json_print(json_incref((json_t *)result));
    else if (*ids)
        printf("%s job%s %s%s\n", verb->past, plural((int64_t)json_array_size(changed)),
               term_id_prefix(), ids);

    submission_warn(result);
    bool failed = false;
    JSON_FOREACH(job, skipped) {
        failed |= !verb->wants_end || !job_state_is_final(job_state_of(job));
        term_say("job %" PRId64 " is left as it is: %s", json_get_int(job, "id"),
                 json_show(job, "text").text);
    }
    if (!*ids && !json_array_size(skipped))
        term_say("there is no such job to %s", args->command->name);
    return failed ? EXIT_FAILURE : 0;
}

/* Consumes `params`, which may be NULL. */
static int act(const struct args *args, struct verb verb, size_t first_id, json_t *params,
               struct error *err)
{
    AUTO_JSON json_t *request = params ?: json_object();
    AUTO_JSON json_t *result = NULL;
    AUTO_CHOICE struct choice choice = { 0 };
    if (choice_open(args, first_id, true, &choice, err) < 0)
        return error_result(err);
    json_object_set_new(request, "select", selector_to_json(&choice.selector));
    int failure = (verb.repeatable ? client_call_retrying : client_call)(
        choice.client, args->command->name, TAKE(request), &result, err);
    if (failure == -ECONNRESET)
        return error_set(err, EIO, "%s; see with `tessel ls` whether it took effect", err->text);
    return failure < 0 ? failure : report(args, &verb, result);
}

int cmd_cancel(const struct args *args, struct error *err)
{
    return act(args, (struct verb){ "cancelled", true, true }, 0,
               json_pack("{sb}", "force", args_has(args, OPT_FORCE)), err);
}

int cmd_hold(const struct args *args, struct error *err)
{
    return act(args, (struct verb){ "held", true, false }, 0, NULL, err);
}

int cmd_release(const struct args *args, struct error *err)
{
    return act(args, (struct verb){ "released", true, false }, 0, NULL, err);
}

static bool is_signal_name(const char *word)
{
    int signal;
    struct error ignored;
    return isalpha((unsigned char)*word) && parse_signal(word, &signal, &ignored) == 0;
}

int cmd_signal(const struct args *args, struct error *err)
{
    if (!args->n_words)
        return error_set(err, EINVAL, "say which signal and job, as in `tessel signal USR1 42`");
    /* `signal 42 USR1` can mean only one thing, too. */
    char **words = args->words, *last = words[args->n_words - 1];
    if (is_signal_name(last) && !is_signal_name(words[0])) {
        words[args->n_words - 1] = words[0];
        words[0] = last;
    }
    int signal;
    if (parse_signal(words[0], &signal, err) < 0)
        return error_result(err);
    return act(args, (struct verb){ "signalled", false, false }, 1,
               json_pack("{si}", "signal", signal), err);
}

/* For a job whose own environment has been erased. */
static json_t *add_environment(json_t *params)
{
    AUTO(context_free) struct context context = { 0 };
    inherit_capture(&context);
    json_object_set_new(params, "env", json_from_strv(&context.env));
    return params;
}

int cmd_requeue(const struct args *args, struct error *err)
{
    json_t *params = json_pack("{sb}", "hold", args_has(args, OPT_THEN_HOLD));
    return act(args, (struct verb){ "requeued", false, false }, 0, add_environment(params), err);
}

int cmd_retry(const struct args *args, struct error *err)
{
    json_t *params = NULL;
    if (submission_read_changes(args, &params, err) < 0)
        return error_result(err);
    return act(args, (struct verb){ "retried", false, false }, 0, add_environment(params), err);
}

int cmd_edit(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *params = NULL;
    if (submission_read_changes(args, &params, err) < 0)
        return error_result(err);
    const char *begin = args_value(args, OPT_NEW_BEGIN);
    int64_t begin_at;
    if (begin && parse_moment(begin, clock_wall_ms(), LOOKING_AHEAD, &begin_at, err) < 0)
        return error_prefix(err, "--begin");
    if (begin)
        json_object_set_new(params, "begin_at", json_from_time(begin_at));
    if (args_has(args, OPT_NEXT))
        json_object_set_new(params, "next", json_true());
    if (!json_object_size(params))
        return error_set(err, EINVAL, "say what to change, as in `tessel edit 42 -t 12h`");
    return act(args, (struct verb){ "edited", true, false }, 0, TAKE(params), err);
}
