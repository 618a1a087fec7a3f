#include "model/spec.h"

#include <limits.h>
#include <string.h>

#include "base/text/units.h"
#include "base/text/utf8.h"
#include "model/code.h"

/* The kernel's own bounds are tighter; these only keep a request finite. */
enum { ARGUMENTS_MAX = 1 << 20, ARGUMENT_MAX_BYTES = 1 << 20, DEFAULT_NAME_MAX_BYTES = 40 };
enum { OBJECT_MAX_BYTES = 1 << 20, SLURM_VARIABLES_MAX = 256 };

json_t *spec_extras_to_json(const struct spec *spec)
{
    json_t *json = rules_to_json(&spec->rules);
    json_object_update_new(json, parts_to_json(&spec->parts));
    if (spec->warn_signal) {
        json_object_set_new(json, "warn_signal", json_integer(spec->warn_signal));
        json_object_set_new(json, "warn_seconds", json_from_scaled(spec->warn_ms, SECOND_MS));
    }
    if (spec->preempt_signal)
        json_object_set_new(json, "preempt_signal", json_integer(spec->preempt_signal));
    if (spec->signal_first)
        json_object_set_new(json, "signal_first", json_true());
    if (spec->terminal)
        json_object_set_new(json, "terminal", json_true());
    if (spec->attach_ms)
        json_object_set_new(json, "attach_seconds", json_from_scaled(spec->attach_ms, SECOND_MS));
    if (spec->ssh_host)
        json_object_set_new(json, "ssh_host", json_from_text(spec->ssh_host));
    if (spec->wants_port)
        json_object_set_new(json, "wants_port", json_true());
    if (spec->notify)
        json_object_set_new(json, "notify", json_from_text(spec->notify));
    if (spec->error_output)
        json_object_set_new(json, "error_output", json_from_text(spec->error_output));
    if (spec->input)
        json_object_set_new(json, "input", json_from_text(spec->input));
    if (spec->append)
        json_object_set_new(json, "append", json_true());
    if (spec->script)
        json_object_set_new(json, "script", json_from_text(spec->script));
    if (spec->code)
        json_object_set(json, "code", spec->code);
    if (spec->slurm)
        json_object_set(json, "slurm", spec->slurm);
    if (spec->placeholders)
        json_object_set(json, "placeholders", spec->placeholders);
    if (spec->gitlab)
        json_object_set(json, "gitlab", spec->gitlab);
    return json;
}

static json_t *get_object(const json_t *json, const char *key)
{
    json_t *member = json_object_get(json, key);
    return json_is_object(member) ? json_incref(member) : NULL;
}

int spec_extras_from_json(const json_t *json, struct spec *ret, struct error *err)
{
    int64_t signal = 0, preempt_signal = 0;
    if (rules_from_json(json, &ret->rules, err) < 0 ||
        parts_from_json(json, &ret->parts, err) < 0 ||
        json_read_int(json, "warn_signal", 1, NSIG - 1, &signal, err) < 0 ||
        json_read_scaled(json, "warn_seconds", SECOND_MS, 0, SPAN_LIMIT_MS, &ret->warn_ms, err) <
            0 ||
        json_read_int(json, "preempt_signal", 1, NSIG - 1, &preempt_signal, err) < 0 ||
        json_read_bool(json, "signal_first", &ret->signal_first, err) < 0 ||
        json_read_bool(json, "terminal", &ret->terminal, err) < 0 ||
        json_read_scaled(json, "attach_seconds", SECOND_MS, 0, SPAN_LIMIT_MS, &ret->attach_ms,
                         err) < 0 ||
        json_read_text(json, "ssh_host", NAME_MAX, &ret->ssh_host, err) < 0 ||
        json_read_bool(json, "wants_port", &ret->wants_port, err) < 0 ||
        json_read_text(json, "error_output", PATH_MAX, &ret->error_output, err) < 0 ||
        json_read_text(json, "input", PATH_MAX, &ret->input, err) < 0 ||
        json_read_bool(json, "append", &ret->append, err) < 0 ||
        json_read_text(json, "script", SCRIPT_MAX_BYTES, &ret->script, err) < 0 ||
        json_read_text(json, "notify", ARGUMENT_MAX_BYTES, &ret->notify, err) < 0)
        return error_result(err);
    ret->warn_signal = (int)signal;
    ret->preempt_signal = (int)preempt_signal;
    ret->code = get_object(json, "code");
    ret->slurm = get_object(json, "slurm");
    ret->placeholders = get_object(json, "placeholders");
    ret->gitlab = get_object(json, "gitlab");
    return 0;
}

json_t *spec_to_json(const struct spec *spec)
{
    json_t *context = spec->attached ? json_null() : context_to_json(&spec->context);
    json_t *json = json_pack(
        "{so so so so so so si sb sb so so}", "key", json_from_text(spec->key), "command",
        json_from_strv(&spec->command), "cwd", json_from_text(spec->cwd), "output",
        json_from_text(spec->output), "name", json_from_text(spec->name), "tags",
        json_from_strv(&spec->tags), "priority", spec->priority, "hold", spec->hold, "attached",
        spec->attached, "needs", needs_to_json(&spec->needs), "context", context);
    json_object_update_new(json, spec_extras_to_json(spec));
    json_object_update_new(json, tasks_to_json(&spec->tasks));
    if (spec->automatic)
        json_object_set_new(json, "auto", json_true());
    return json;
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

bool spec_is_interpreter(const char *path)
{
    const char *program = file_name(path);
    static const char *const names[] = {
        "sh", "bash", "dash", "zsh", "python", "perl", "ruby", "node", "julia", "Rscript",
    };
    size_t length = strcspn(program, "0123456789");
    if (program[length + strspn(program + length, "0123456789.")])
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncmp(names[i], program, length) == 0)
            return true;
    return false;
}

char *spec_default_name(const struct strv *command)
{
    /* Other users see the name, and a word with spaces that is no path may be a whole command line.
     */
    const char *first = command->items[0];
    AUTO_FREE char *program =
        xstrndup(first, strchr("/.", *first) ? strlen(first) : strcspn(first, " \t\n"));
    const char *name = file_name(program);
    if (command->count > 1 && spec_is_interpreter(name) && !strchr("-", command->items[1][0]))
        name = file_name(command->items[1]);
    size_t length = strlen(name);
    return xstrndup(name, utf8_cut(name, MIN(length, DEFAULT_NAME_MAX_BYTES)));
}

static int check_object(const json_t *json, const char *key, struct error *err)
{
    const json_t *member = json_object_get(json, key);
    if (!member || json_is_null(member))
        return 0;
    if (!json_is_object(member) || json_dumpb(member, NULL, 0, JSON_COMPACT) > OBJECT_MAX_BYTES)
        return error_set(err, EINVAL, "\"%s\" must be an object of at most %s", key,
                         format_size(OBJECT_MAX_BYTES).text);
    return 0;
}

/* An attached job has its client's files, and a CI job its executor's. */
static int check_files(const struct spec *spec, struct error *err)
{
    const char *const members[][2] = { { "error_output", spec->error_output },
                                       { "input", spec->input },
                                       { "script", spec->script },
                                       { "append", spec->append ? "true" : NULL } };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const char *key = members[i][0], *value = members[i][1];
        if (value && (spec->attached || spec->gitlab))
            return error_set(err, EINVAL, "%s job can have no \"%s\"",
                             spec->attached ? "an attached" : "a CI", key);
        if (value && !*value)
            return error_set(err, EINVAL, "\"%s\" is empty; leave it out", key);
    }
    return 0;
}

int spec_check_interactive(const struct spec *spec, struct error *err)
{
    if (spec->wants_port && (spec->parts.count > 1 || spec->gitlab))
        return error_set(err, EINVAL,
                         "--port cannot reach a job with --service, which has a network of its "
                         "own; drop one");
    if (spec->attach_ms && !spec->terminal)
        return error_set(err, EINVAL, "\"attach_seconds\" needs \"terminal\"");
    if (spec->terminal && spec->parts.count)
        return error_set(err, EINVAL,
                         "a shell cannot have --image; start tmux yourself, and in it `tessel run "
                         "--image IMAGE bash`");
    if (spec->terminal && (spec->attached || spec->gitlab || spec->output || spec->error_output ||
                           spec->input || spec->rules.retries || tasks_are_many(&spec->tasks)))
        return error_set(err, EINVAL,
                         "a shell is one job on its own terminal, with no files for its streams "
                         "and no retries; to ignore a script's options, add --no-directives");
    return 0;
}

int spec_from_json(const json_t *json, struct spec *ret, struct error *err)
{
    static const char *const keys[] = {
        "key",          "command",      "cwd",      "output",         "name",
        "tags",         "priority",     "hold",     "attached",       "needs",
        "context",      "array",        "items",    "warn_signal",    "warn_seconds",
        "notify",       "offer",        "dry_run",  "image",          "cards",
        "services",     "auto",         "gitlab",   "preempt_signal", "signal_first",
        "error_output", "input",        "append",   "script",         "code",
        "slurm",        "placeholders", "terminal", "attach_seconds", "wants_port",
        "ssh_host",     RULES_KEYS,     NULL,
    };
    int64_t priority = 0;
    if (json_check_keys(json, keys, err) < 0 ||
        json_read_text(json, "key", SPEC_KEY_MAX_BYTES, &ret->key, err) < 0 ||
        json_read_strv(json, "command", ARGUMENTS_MAX, ARGUMENT_MAX_BYTES, &ret->command, err) <
            0 ||
        json_read_text(json, "cwd", ARGUMENT_MAX_BYTES, &ret->cwd, err) < 0 ||
        json_read_text(json, "output", PATH_MAX, &ret->output, err) < 0 ||
        json_read_text(json, "name", NAME_MAX_BYTES, &ret->name, err) < 0 ||
        json_read_strv(json, "tags", TAGS_MAX, TAG_MAX_BYTES, &ret->tags, err) < 0 ||
        json_read_int(json, "priority", -PRIORITY_LIMIT, PRIORITY_LIMIT, &priority, err) < 0 ||
        json_read_bool(json, "hold", &ret->hold, err) < 0 ||
        json_read_bool(json, "auto", &ret->automatic, err) < 0 ||
        json_read_bool(json, "attached", &ret->attached, err) < 0 ||
        spec_extras_from_json(json, ret, err) < 0 || tasks_from_json(json, &ret->tasks, err) < 0 ||
        needs_from_json(json_object_get(json, "needs"), &ret->needs, err) < 0 ||
        context_from_json(json_object_get(json, "context"), &ret->context, err) < 0 ||
        check_object(json, "code", err) < 0 || check_object(json, "slurm", err) < 0 ||
        check_files(ret, err) < 0 || spec_check_interactive(ret, err) < 0 ||
        code_check(ret, err) < 0 || spec_check_placeholders(ret, err) < 0)
        return error_result(err);
    if (json_object_size(json_object_get(ret->slurm, "variables")) > SLURM_VARIABLES_MAX)
        return error_set(err, EINVAL, "\"slurm\" may have at most %d \"variables\"",
                         SLURM_VARIABLES_MAX);
    if (!ret->command.count)
        return error_set(err, EINVAL, "\"command\" is missing or empty");
    if (!ret->cwd || ret->cwd[0] != '/')
        return error_set(err, EINVAL, "\"cwd\" must be an absolute path");
    if (ret->warn_signal && !ret->warn_ms)
        return error_set(err, EINVAL, "\"warn_signal\" needs \"warn_seconds\" above 0");
    if (ret->attached &&
        (ret->output || ret->notify || ret->rules.retries || tasks_are_many(&ret->tasks)))
        return error_set(
            err, EINVAL,
            "an attached job is one job, with no \"output\", \"notify\" or \"retries\"");
    if (ret->parts.count && (!ret->cwd[1] || strchr(ret->cwd, ':') || strstr(ret->cwd, "/../") ||
                             strcmp(strrchr(ret->cwd, '/'), "/..") == 0))
        return error_set(err, EINVAL,
                         "%.200s cannot be mounted in a container; cd to a folder other than /, "
                         "with no ':' in its path",
                         ret->cwd);
    ret->priority = (int)priority;
    if (!ret->name)
        ret->name = spec_default_name(&ret->command);
    return 0;
}

void spec_free(struct spec *spec)
{
    free(spec->key);
    free(spec->cwd);
    free(spec->output);
    free(spec->error_output);
    free(spec->input);
    free(spec->script);
    json_decref(spec->code);
    json_decref(spec->slurm);
    json_decref(spec->placeholders);
    free(spec->name);
    free(spec->notify);
    free(spec->ssh_host);
    json_decref(spec->gitlab);
    tasks_free(&spec->tasks);
    rules_free(&spec->rules);
    parts_free(&spec->parts);
    strv_free(&spec->command);
    strv_free(&spec->tags);
    needs_free(&spec->needs);
    context_free(&spec->context);
    *spec = (struct spec){ 0 };
}
