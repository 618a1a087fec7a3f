#include "ui/cli/submission.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/text/escape.h"
#include "host/exec/inherit.h"
#include "submit/code/code.h"
#include "submit/options.h"
#include "ui/cli/jobs.h"

static bool is_option(const struct given_option *given, const char *name)
{
    return given->option == submit_find_option(name);
}

const char *submission_option(const struct args *args, const char *name)
{
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        if (is_option(it, name))
            return it->value;
    return NULL;
}

/* The options that describe a job, and the words. */
static struct submit_input input_of(const struct args *args)
{
    struct submit_value *values = NULL;
    size_t count = 0;
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        if (submit_find_option(it->option->name) == it->option && !is_option(it, "chdir"))
            APPEND(values, count) = (struct submit_value){ it->option->name, it->value };
    if (submission_option(args, "chdir")) /* which is entered by now, and overrules a script's */
        APPEND(values, count) = (struct submit_value){ "chdir", "." };
    return (struct submit_input){ values, count, args->words, args->n_words,
                                  args->command->run == cmd_run ? "tessel run" : "tessel submit" };
}

static void input_free(struct submit_input *input)
{
    free((void *)input->values);
}

static void print_warnings(const struct strv *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        term_say("%s", warnings->items[i]);
}

/* So every relative path is read from there, and `run` starts its command there. */
static int enter_folder(const char *path, struct error *err)
{
    AUTO_FREE char *folder = NULL;
    AUTO(paths_free) struct paths paths = { 0 };
    if (paths_find(&paths, err) < 0) /* which settles a relative TESSEL_HOME */
        return error_result(err);
    if (submit_find_folder(path, &folder, err) < 0)
        return error_prefix(err, "--chdir");
    if (chdir(folder) < 0)
        return error_set(err, EIO, "--chdir: cannot enter %s: %m", folder);
    setenv("PWD", folder, 1);
    return 0;
}

int submission_read(const struct args *args, struct spec *ret, struct error *err)
{
    const char *folder = submission_option(args, "chdir"),
               *array = submission_option(args, "array");
    if (array && strchr(array, '%') && submission_option(args, "max-running"))
        return error_set(err, EINVAL, "--max-running repeats the %% of --array; drop one");
    const char *key = args_value(args, OPT_KEY);
    if (key && (!*key || strlen(key) > SPEC_KEY_MAX_BYTES))
        return error_set(err, EINVAL, "--key takes 1 to %d bytes", SPEC_KEY_MAX_BYTES);
    if (folder && enter_folder(folder, err) < 0)
        return error_result(err);
    AUTO(input_free) struct submit_input input = input_of(args);
    AUTO_STRV struct strv warnings = { 0 };
    int result = submit_read(&input, ret, &warnings, err);
    print_warnings(&warnings);
    if (key) {
        free(ret->key);
        ret->key = xstrdup(key);
    }
    return result;
}

int submission_check_before_sending(const struct args *args, struct error *err)
{
    AUTO(input_free) struct submit_input input = input_of(args);
    /* As for an engine, its program may be one that this machine lacks. */
    struct spec outline = { .command = { args->words, args->n_words },
                            .cwd = ".",
                            .input = (char *)submission_option(args, "input"),
                            .needs.engine = "" };
    return args->n_words ? submit_check_pitfalls(&input, &outline, err) : 0;
}

int submission_read_changes(const struct args *args, json_t **ret, struct error *err)
{
    AUTO(input_free) struct submit_input input = input_of(args);
    return submit_read_changes(&input, ret, err);
}

void submission_warn(const json_t *reply)
{
    AUTO_STRV struct strv warnings = { 0 };
    json_to_strv(json_object_get(reply, "warnings"), &warnings);
    print_warnings(&warnings);
}

void submission_tell_repeat(const struct args *args, const json_t *reply)
{
    if (args_has(args, OPT_KEY) && json_get_bool(reply, "repeated"))
        term_say("job %s%" PRId64 " was already submitted with this key, so nothing new is queued",
                 term_id_prefix(), json_get_int(reply, "id"));
}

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
    AUTO_JSON json_t *forecast = NULL;
    json_t *params = spec_to_json(spec);
    json_object_set_new(params, "dry_run", json_true());
    if (daemon_ask("submit", params, &forecast, err) < 0)
        return error_result(err);
    if (args_has(args, OPT_JSON)) {
        if (term_host())
            json_object_set_new(forecast, "host", json_string(term_host()));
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
    term_line("%s", text.data);
    return 0;
}

static void print_ids(const struct args *args, json_t *result)
{
    int64_t first = json_get_int(result, "id"), last = json_get_int(result, "last_id");
    if (!args_has(args, OPT_JSON)) {
        fputs(term_id_prefix(), stdout);
        printf(first == last ? "%" PRId64 "\n" : "%" PRId64 "-%" PRId64 "\n", first, last);
        return;
    }
    json_t *ids = json_array();
    for (int64_t id = first; id <= last; id++)
        json_array_append_new(ids, json_integer(id));
    json_object_set_new(result, "ids", ids);
    if (term_host()) {
        json_object_set_new(result, "host", json_string(term_host()));
        json_object_set_new(result, "ref",
                            json_sprintf(first == last ? "%s%" PRId64 : "%s%" PRId64 "-%" PRId64,
                                         term_id_prefix(), first, last));
    }
    json_print(json_incref(result));
}

int cmd_submit(const struct args *args, struct error *err)
{
    AUTO(input_free) struct submit_input input = input_of(args);
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *result = NULL;
    if (submission_read(args, &spec, err) < 0 || submit_check_pitfalls(&input, &spec, err) < 0)
        return error_result(err);
    if (args_has(args, OPT_DRY_RUN))
        return submission_forecast(args, &spec, err);
    if (client_open(CLIENT_START_DAEMON, &client, err) < 0)
        return error_result(err);
    if (!spec.slurm) /* whose context its #SBATCH lines have shaped */
        inherit_capture(&spec.context);
    AUTO_STRV struct strv warnings = { 0 };
    if (code_record(&spec, &warnings, err) < 0)
        return error_result(err);
    print_warnings(&warnings);
    if (client_call_retrying(client, "submit", spec_to_json(&spec), &result, err) < 0) {
        code_withdraw(&spec, err);
        return error_result(err);
    }
    submission_warn(result);
    submission_tell_repeat(args, result);
    print_ids(args, result);
    if (!args_has(args, OPT_WAIT_FOR_JOBS))
        return 0;
    fflush(stdout);
    struct id_range ids = { json_get_int(result, "id"), json_get_int(result, "last_id") };
    return jobs_wait(TAKE(client), ids, err);
}
