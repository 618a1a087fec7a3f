#include "model/spec.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/text/units.h"
#include "base/text/utf8.h"

static void set_ids(json_t *json, const char *key, const struct selector *selector)
{
    if (!selector_has_ids(selector))
        return;
    AUTO_JSON json_t *whole = selector_to_json(selector);
    json_t *ids = json_pack("{sO}", "ids", json_object_get(whole, "ids"));
    if (selector->last)
        json_object_set_new(ids, "last", json_true());
    json_object_set_new(json, key, ids);
}

/* An object with only the members that are set. */
static json_t *rules_to_json(const struct rules *rules)
{
    json_t *json = json_object();
    set_ids(json, "after", &rules->after);
    set_ids(json, "after_any", &rules->after_any);
    if (rules->max_running)
        json_object_set_new(json, "max_running", json_integer(rules->max_running));
    if (rules->retries)
        json_object_set_new(json, "retries", json_integer(rules->retries));
    return json;
}

static int read_ids(const json_t *json, const char *key, struct selector *ret, struct error *err)
{
    static const char *const keys[] = { "ids", "last", NULL };
    const json_t *ids = json_object_get(json, key);
    if (json_check_keys(ids, keys, err) < 0 || selector_from_json(ids, ret, err) < 0)
        return error_prefix(err, "%s", key);
    return 0;
}

/* Ignores other members. *ret starts as { 0 }, and is the caller's to free even on failure. */
static int rules_from_json(const json_t *json, struct rules *ret, struct error *err)
{
    int64_t retries = 0;
    if (read_ids(json, "after", &ret->after, err) < 0 ||
        read_ids(json, "after_any", &ret->after_any, err) < 0 ||
        json_read_int(json, "max_running", 0, TASKS_MAX, &ret->max_running, err) < 0 ||
        json_read_int(json, "retries", 0, RETRIES_MAX, &retries, err) < 0)
        return error_result(err);
    ret->retries = (int)retries;
    return 0;
}

/* The kernel's own bounds are tighter; these only keep a request finite. */
enum { ARGUMENTS_MAX = 1 << 20, ARGUMENT_MAX_BYTES = 1 << 20, DEFAULT_NAME_MAX_BYTES = 40 };
#define FILLED_MAX_BYTES (8 * MIB)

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
    if (spec->notify)
        json_object_set_new(json, "notify", json_from_text(spec->notify));
    if (spec->gitlab)
        json_object_set(json, "gitlab", spec->gitlab);
    return json;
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
        json_read_text(json, "notify", ARGUMENT_MAX_BYTES, &ret->notify, err) < 0)
        return error_result(err);
    ret->warn_signal = (int)signal;
    ret->preempt_signal = (int)preempt_signal;
    if (json_is_object(json_object_get(json, "gitlab")))
        ret->gitlab = json_incref(json_object_get(json, "gitlab"));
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

/* Many {} and a long line multiply, and it is the daemon that fills them in. */
static int check_filled_size(const struct spec *spec, struct error *err)
{
    int64_t fields = 0, longest = 0;
    for (size_t i = 0; i < spec->tasks.items.count; i++)
        longest = MAX(longest, (int64_t)strlen(spec->tasks.items.items[i]));
    if (spec->tasks.n_runs)
        longest = snprintf(NULL, 0, "%" PRId64, TASK_NUMBER_MAX);
    for (size_t i = 0; longest && i < spec->command.count; i++)
        for (const char *at = spec->command.items[i]; *at; at++)
            fields += at[0] == '{' && at[1] == '}';
    if (fields * longest > FILLED_MAX_BYTES)
        return error_set(err, EINVAL,
                         "filling in each {} would add over %s to the command; write fewer, or "
                         "use $TESSEL_ITEM and $TESSEL_TASK",
                         format_size(FILLED_MAX_BYTES).text);
    return 0;
}

int spec_from_json(const json_t *json, struct spec *ret, struct error *err)
{
    static const char *const keys[] = {
        "key",          "command",     "cwd",      "output",         "name",         "tags",
        "priority",     "hold",        "attached", "needs",          "context",      "array",
        "items",        "max_running", "after",    "after_any",      "retries",      "warn_signal",
        "warn_seconds", "notify",      "offer",    "dry_run",        "image",        "cards",
        "services",     "auto",        "gitlab",   "preempt_signal", "signal_first", NULL,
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
        check_filled_size(ret, err) < 0)
        return error_result(err);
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
    free(spec->name);
    free(spec->notify);
    json_decref(spec->gitlab);
    tasks_free(&spec->tasks);
    selector_free(&spec->rules.after);
    selector_free(&spec->rules.after_any);
    parts_free(&spec->parts);
    strv_free(&spec->command);
    strv_free(&spec->tags);
    needs_free(&spec->needs);
    context_free(&spec->context);
    *spec = (struct spec){ 0 };
}

/* Appends `text` with each of the fields replaced; a value is never searched for fields itself. */
static void add_replacing(struct strbuf *out, const char *text, const char *const fields[][2],
                          size_t count)
{
    while (*text) {
        size_t i = 0;
        while (i < count && strncmp(text, fields[i][0], strlen(fields[i][0])) != 0)
            i++;
        if (i < count)
            strbuf_puts(out, fields[i][1]);
        else
            strbuf_add(out, text, 1);
        text += i < count ? strlen(fields[i][0]) : 1;
    }
}

void spec_bind_task(struct spec *spec, const struct task *task)
{
    AUTO_FREE char *number = xasprintf("%" PRId64, task->number);
    const char *const fields[][2] = { { "{}", task->item ?: number } };
    for (size_t i = 0; task->number >= 0 && i < spec->command.count; i++) {
        if (!strstr(spec->command.items[i], "{}"))
            continue;
        struct strbuf word = { 0 };
        add_replacing(&word, spec->command.items[i], fields, COUNT_OF(fields));
        free(spec->command.items[i]);
        spec->command.items[i] = strbuf_take(&word);
    }
}

char *spec_output_path(const struct spec *spec, int64_t id, const struct task *task)
{
    struct short_text id_text = format_integer(id),
                      task_text = format_integer(MAX(task->number, 0));
    const char *const fields[][2] = { { "{id}", id_text.text }, { "{task}", task_text.text } };
    struct strbuf path = { 0 };
    if (spec->output[0] != '/')
        strbuf_printf(&path, "%s/", strcmp(spec->cwd, "/") == 0 ? "" : spec->cwd);
    add_replacing(&path, spec->output, fields, COUNT_OF(fields));
    return strbuf_take(&path);
}
