#include "model/spec.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/utf8.h"
#include "model/selector.h"

/* The kernel's own bounds are tighter; these only keep a request finite. */
enum { ARGUMENTS_MAX = 1 << 20, ARGUMENT_MAX_BYTES = 1 << 20, DEFAULT_NAME_MAX_BYTES = 40 };

json_t *spec_to_json(const struct spec *spec)
{
    json_t *context = spec->attached ? json_null() : context_to_json(&spec->context);
    return json_pack("{so so so so so so si sb sb so so}", "key", json_from_text(spec->key),
                     "command", json_from_strv(&spec->command), "cwd", json_from_text(spec->cwd),
                     "output", json_from_text(spec->output), "name", json_from_text(spec->name),
                     "tags", json_from_strv(&spec->tags), "priority", spec->priority, "hold",
                     spec->hold, "attached", spec->attached, "needs", needs_to_json(&spec->needs),
                     "context", context);
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static bool is_interpreter(const char *program)
{
    static const char *const names[] = {
        "sh", "bash", "dash", "zsh", "python", "perl", "ruby", "node", "julia", "Rscript",
    };
    size_t length = strcspn(program, "0123456789");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncmp(names[i], program, length) == 0)
            return true;
    return false;
}

char *spec_default_name(const struct strv *command)
{
    const char *name = file_name(command->items[0]);
    if (command->count > 1 && is_interpreter(name) && !strchr("-", command->items[1][0]))
        name = file_name(command->items[1]);
    size_t length = strlen(name);
    return xstrndup(name, utf8_cut(name, MIN(length, DEFAULT_NAME_MAX_BYTES)));
}

int spec_from_json(const json_t *json, struct spec *ret, struct error *err)
{
    static const char *const keys[] = {
        "key",      "command", "cwd",      "output", "name",    "tags",
        "priority", "hold",    "attached", "needs",  "context", NULL,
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
        json_read_bool(json, "attached", &ret->attached, err) < 0 ||
        needs_from_json(json_object_get(json, "needs"), &ret->needs, err) < 0 ||
        context_from_json(json_object_get(json, "context"), &ret->context, err) < 0)
        return error_result(err);
    if (!ret->command.count)
        return error_set(err, EINVAL, "\"command\" is missing or empty");
    if (!ret->cwd || ret->cwd[0] != '/')
        return error_set(err, EINVAL, "\"cwd\" must be an absolute path");
    if (ret->attached && ret->output)
        return error_set(err, EINVAL, "an attached job has no \"output\"");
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
    strv_free(&spec->command);
    strv_free(&spec->tags);
    needs_free(&spec->needs);
    context_free(&spec->context);
    *spec = (struct spec){ 0 };
}

char *spec_output_path(const char *output, const char *cwd, int64_t id)
{
    static const char id_field[] = "{id}";
    struct strbuf path = { 0 };
    if (output[0] != '/')
        strbuf_printf(&path, "%s/", strcmp(cwd, "/") == 0 ? "" : cwd);
    for (const char *field; (field = strstr(output, id_field));) {
        strbuf_printf(&path, "%.*s%" PRId64, (int)(field - output), output, id);
        output = field + strlen(id_field);
    }
    strbuf_puts(&path, output);
    return strbuf_take(&path);
}
