#include "gitlab/common/mask.h"

#include <ctype.h>
#include <string.h>

#include "gitlab/common/variables.h"

enum needle_kind { SECRET, TOKEN_PREFIX, PARAMETER };

struct needle {
    char *text;
    size_t length;
    enum needle_kind kind;
};

static void add_needle(struct mask *mask, const char *text, enum needle_kind kind)
{
    if (!text || !*text)
        return;
    APPEND(mask->needles, mask->n_needles) = (struct needle){ xstrdup(text), strlen(text), kind };
    mask->starts[(unsigned char)*text] = true;
}

void mask_add_secret(struct mask *mask, const char *secret)
{
    add_needle(mask, secret, SECRET);
}

static void add_members(struct mask *mask, const json_t *list, const char *key)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        mask_add_secret(mask, json_get_string(json_array_get(list, i), key));
}

static void add_masked(struct mask *mask, const json_t *list, const json_t *variables)
{
    JSON_FOREACH(variable, list) {
        if (!json_get_bool(variable, "masked"))
            continue;
        const char *value = json_get_string(variable, "value") ?: "";
        AUTO_FREE char *expanded = variables_content(variables, variable);
        mask_add_secret(mask, value);
        if (strcmp(value, expanded) != 0)
            mask_add_secret(mask, expanded);
    }
}

void mask_add_job(struct mask *mask, const json_t *payload, const json_t *variables)
{
    static const char *const prefixes[] = { "glpat-", "glrt-",           "glcbt-",  "gldt-",
                                            "glptt-", "glrtr-",          "gloas-",  "glft-",
                                            "glimt-", "glagent-",        "glsoat-", "glffct-",
                                            "gltok-", "_gitlab_session=" };
    static const char *const parameters[] = { "private_token",    "authenticity_token",
                                              "rss_token",        "x-amz-signature",
                                              "x-amz-credential", "x-amz-security-token" };
    size_t i;
    const json_t *item;
    for (i = 0; i < COUNT_OF(prefixes); i++)
        add_needle(mask, prefixes[i], TOKEN_PREFIX);
    json_array_foreach(json_object_get(json_object_get(payload, "features"), "token_mask_prefixes"),
                       i, item)
        add_needle(mask, json_string_value(item), TOKEN_PREFIX);
    for (i = 0; i < 2 * COUNT_OF(parameters); i++) {
        AUTO_FREE char *text = xasprintf("%c%s=", "?&"[i % 2], parameters[i / 2]);
        add_needle(mask, text, PARAMETER);
    }
    mask_add_secret(mask, json_get_string(payload, "token"));
    add_members(mask, json_object_get(payload, "dependencies"), "token");
    add_members(mask, json_object_get(payload, "credentials"), "password");
    add_masked(mask, json_object_get(payload, "variables"), variables);
    json_array_foreach(json_object_get(payload, "services"), i, item)
        add_masked(mask, json_object_get(item, "variables"), variables);
}

static bool continues_token(const struct needle *prefix, unsigned char byte)
{
    if (prefix->kind == PARAMETER)
        return byte > ' ' && !strchr("&\"'", byte);
    return byte && byte < 0x80 && (isalnum(byte) || strchr("._=-", byte));
}

/* Notes the secrets and prefixes that start here. False if more input is needed to tell. */
static bool look_at(struct mask *mask, const char *at, size_t left, bool is_end)
{
    size_t hidden = mask->hidden;
    const struct needle *prefix = NULL;
    for (const struct needle *it = mask->needles; it != mask->needles + mask->n_needles; it++) {
        size_t size = MIN(left, it->length);
        if (*it->text != *at || (it->kind == PARAMETER ? strncasecmp(at, it->text, size)
                                                       : memcmp(at, it->text, size)) != 0)
            continue;
        if (size < it->length && !is_end)
            return false;
        if (size == it->length && it->kind == SECRET)
            hidden = MAX(hidden, size);
        else if (size == it->length)
            prefix = it;
    }
    mask->hidden = hidden;
    if (prefix && !mask->prefix) {
        mask->prefix = prefix;
        mask->shown = prefix->length;
    }
    return true;
}

/* Secrets that overlap are hidden whole. */
static void drain(struct mask *mask, bool is_end, struct strbuf *out)
{
    const char *data = strbuf_text(&mask->pending);
    size_t i = 0, plain = 0;
    for (; i < mask->pending.length; i++) {
        unsigned char byte = (unsigned char)data[i];
        if (mask->prefix && !mask->shown && !continues_token(mask->prefix, byte))
            mask->prefix = NULL;
        if (mask->starts[byte] && !look_at(mask, data + i, mask->pending.length - i, is_end))
            break;
        bool hide = mask->hidden || (mask->prefix && !mask->shown);
        mask->hidden -= mask->hidden > 0;
        mask->shown -= mask->shown > 0;
        if (hide) {
            strbuf_add(out, data + plain, i - plain);
            strbuf_puts(out, mask->in_mask ? "" : "[MASKED]");
            plain = i + 1;
        }
        mask->in_mask = hide;
    }
    strbuf_add(out, data + plain, i - plain);
    if (i)
        strbuf_consume(&mask->pending, i);
}

void mask_write(struct mask *mask, const char *data, size_t size, struct strbuf *out)
{
    strbuf_add(&mask->pending, data, size);
    drain(mask, false, out);
}

void mask_flush(struct mask *mask, struct strbuf *out)
{
    drain(mask, true, out);
}

void mask_free(struct mask *mask)
{
    for (size_t i = 0; i < mask->n_needles; i++)
        free(mask->needles[i].text);
    free(mask->needles);
    strbuf_free(&mask->pending);
}
