#include "gitlab/common/variables.h"

#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define SPACES " \t\r\n"

void variables_set(json_t *variables, const char *key, const char *value)
{
    json_object_set_new(
        variables, key,
        json_pack("{so sb sb}", "value", json_from_text(value), "public", true, "raw", true));
}

void variables_add(json_t *variables, const json_t *list, const char *folder)
{
    JSON_FOREACH(variable, list) {
        const char *key = json_get_string(variable, "key");
        if (!key || !*key || *key == '.' || strpbrk(key, "=/"))
            continue;
        json_t *copy = json_copy(variable);
        AUTO_FREE char *path =
            json_get_bool(variable, "file") ? xasprintf("%s/%s", folder, key) : NULL;
        json_object_set_new(copy, "path", json_from_text(path));
        json_object_set_new(variables, key, copy);
    }
}

json_t *variables_gather(const json_t *payload, const json_t *runner, json_t *own,
                         const char *folder)
{
    json_t *variables = json_object();
    JSON_FOREACH(item, json_object_get(runner, "environment")) {
        AUTO_FREE char *entry = json_to_text(item);
        char *value = entry, *key = strsep(&value, "=");
        json_object_set_new(variables, key,
                            json_pack("{so sb}", "value", json_from_text(value), "public", true));
    }
    JSON_FOREACH_MEMBER(key, item, own) {
        AUTO_FREE char *value = json_to_text(item);
        variables_set(variables, key, value);
    }
    variables_add(variables, json_object_get(payload, "variables"), folder);
    return variables;
}

static void add_value(struct strbuf *out, const json_t *variables, const char *name, size_t length)
{
    AUTO_FREE char *key = xstrndup(name, length);
    const json_t *variable = json_object_get(variables, key);
    AUTO_FREE char *value = json_get_text(variable, "path") ?: json_get_text(variable, "value");
    strbuf_puts(out, value ?: "");
}

char *variables_expand(const json_t *variables, const char *text)
{
    struct strbuf out = { 0 };
    /* Or each "${" that is never closed would search all the rest. */
    const char *last_brace = text ? strrchr(text, '}') : NULL;
    for (const char *at = text ?: ""; *at && out.length < EXPANDED_MAX_BYTES;) {
        size_t name = *at == '$' ? strspn(at + 1, NAME_CHARACTERS) : 0;
        const char *brace =
            *at == '$' && at[1] == '{' && last_brace && at < last_brace ? strchr(at, '}') : NULL;
        if (brace) {
            add_value(&out, variables, at + 2, (size_t)(brace - at - 2));
            at = brace + 1;
        } else if (name) {
            add_value(&out, variables, at + 1, name);
            at += 1 + name;
        } else {
            strbuf_add(&out, at, 1);
            at += at[0] == '$' && at[1] == '$' ? 2 : 1;
        }
    }
    return strbuf_take(&out);
}

/* `form` is what stands between "${" and "}", or follows a bare "$". */
static int add_parameter(struct strbuf *out, const json_t *variables, const char *form,
                         struct error *err)
{
    AUTO_FREE char *key = xstrndup(form, strspn(form, NAME_CHARACTERS));
    AUTO_FREE char *value =
        variables_get(variables, strcmp(key, "PWD") == 0 ? "CI_PROJECT_DIR" : key);
    const char *rest = form + strlen(key), *dash = rest + (*rest == ':');
    if (!*key || (*rest && (*dash != '-' || strchr(dash, '{'))))
        return error_set(err, EINVAL,
                         "${%.100s} takes a shell; write $NAME, ${NAME} or ${NAME:-DEFAULT}", form);
    bool is_missing = !value || (*rest == ':' && !*value);
    AUTO_FREE char *fallback = variables_expand(variables, *rest ? dash + 1 : "");
    strbuf_puts(out, is_missing ? fallback : value);
    return 0;
}

int variables_expand_path(const json_t *variables, const char *text, char **ret, struct error *err)
{
    AUTO_STRBUF struct strbuf out = { 0 };
    for (const char *at = text ?: ""; *at && out.length < EXPANDED_MAX_BYTES;) {
        bool braced = at[0] == '$' && at[1] == '{';
        size_t length = braced       ? strcspn(at + 2, "}")
                        : *at == '$' ? strspn(at + 1, NAME_CHARACTERS)
                                     : 0;
        if (!braced && !length) {
            strbuf_put(&out, *at);
            at += at[0] == '$' && at[1] == '$' ? 2 : 1;
            continue;
        }
        at += braced ? 2 : 1;
        AUTO_FREE char *form = xstrndup(at, length);
        if (braced && !at[length])
            return error_set(err, EINVAL, "${%.100s is never closed; add the }", form);
        if (add_parameter(&out, variables, form, err) < 0)
            return error_result(err);
        at += length + braced;
    }
    *ret = strbuf_take(&out);
    return 0;
}

char *variables_content(const json_t *variables, const json_t *variable)
{
    AUTO_FREE char *value = json_get_text(variable, "value") ?: xstrdup("");
    return json_get_bool(variable, "raw") ? TAKE(value) : variables_expand(variables, value);
}

char *variables_get(const json_t *variables, const char *key)
{
    const json_t *variable = json_object_get(variables, key);
    return variable ? json_get_text(variable, "path") ?: variables_content(variables, variable)
                    : NULL;
}

char *variables_setting(const json_t *variables, const char *key)
{
    AUTO_FREE char *value = variables_get(variables, key);
    const char *start = value ? value + strspn(value, SPACES) : "";
    size_t length = strlen(start);
    while (length && strchr(SPACES, start[length - 1]))
        length--;
    return length ? xstrndup(start, length) : NULL;
}

bool variables_flag(const json_t *variables, const char *key, bool usual)
{
    AUTO_FREE char *value = variables_setting(variables, key);
    if (value && (strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0))
        return true;
    return usual && !(value && (strcasecmp(value, "false") == 0 || strcmp(value, "0") == 0));
}

static int add_input(struct strbuf *out, const json_t *inputs, const char *expression,
                     size_t length, struct error *err)
{
    static const char prefix[] = "job.inputs.";
    const char *start = expression + strspn(expression, SPACES);
    bool prefixed = strncmp(start, prefix, strlen(prefix)) == 0;
    const char *name = start + (prefixed ? strlen(prefix) : 0),
               *after = name + strspn(name, NAME_CHARACTERS "-");
    AUTO_FREE char *key = xstrndup(name, (size_t)(after - name));
    JSON_FOREACH(input, inputs) {
        const json_t *content =
            json_object_get(json_object_get(input, "value"), "content") ?: json_null();
        if (!prefixed || after + strspn(after, SPACES) != expression + length ||
            !json_member_is(input, "key", key))
            continue;
        AUTO_FREE char *text =
            json_is_string(content)
                ? json_to_text(content)
                : json_dumps(content, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
        strbuf_puts(out, text ?: "");
        return 0;
    }
    return error_set(err, EINVAL,
                     "${{%.*s}} is not one of the job's inputs; this runner knows only the form "
                     "${{ job.inputs.NAME }}",
                     (int)MIN(length, 100), expression);
}

struct inputs {
    const json_t *list;
    size_t added; /* bytes, to the whole payload */
};

static int apply_to_text(json_t *string, struct inputs *inputs, struct error *err)
{
    AUTO_STRBUF struct strbuf out = { 0 };
    const char *rest = json_string_value(string), *open, *close;
    while ((open = strstr(rest, "${{")) && (close = strstr(open, "}}"))) {
        strbuf_add(&out, rest, (size_t)(open - rest));
        size_t before = out.length;
        if (add_input(&out, inputs->list, open + 3, (size_t)(close - open - 3), err) < 0)
            return error_result(err);
        inputs->added += out.length - before;
        if (inputs->added > EXPANDED_MAX_BYTES)
            return error_set(err, EINVAL,
                             "written out wherever they are used, the job's inputs are over %s; "
                             "shorten them, or use them less often",
                             format_size((int64_t)EXPANDED_MAX_BYTES).text);
        rest = close + 2;
    }
    strbuf_puts(&out, rest);
    json_string_set(string, strbuf_text(&out));
    return 0;
}

/* jansson has bounded the depth. */
static int apply_below(json_t *json, struct inputs *inputs, struct error *err)
{
    JSON_FOREACH_MEMBER(key, item, json)
        if (apply_below(item, inputs, err) < 0)
            return error_result(err);
    JSON_FOREACH(item, json)
        if (apply_below(item, inputs, err) < 0)
            return error_result(err);
    return json_is_string(json) ? apply_to_text(json, inputs, err) : 0;
}

int variables_apply_inputs(json_t *payload, struct error *err)
{
    static const char *const members[] = { "steps", "image", "services", "artifacts", "cache" };
    struct inputs inputs = { .list = json_object_get(payload, "inputs") };
    for (size_t i = 0; json_array_size(inputs.list) && i < COUNT_OF(members); i++)
        if (apply_below(json_object_get(payload, members[i]), &inputs, err) < 0)
            return error_result(err);
    return 0;
}
