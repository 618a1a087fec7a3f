#include "match/translate.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "match/expression.h"

static const struct spelling {
    const char *name, *classad;
    int asks;
} spellings[] = {
    { "name", "DeviceName", ASKS_OTHER },
    { "DeviceName", "DeviceName", ASKS_OTHER },
    { "CUDADeviceName", "DeviceName", ASKS_OTHER },
    { "capability", "Capability", ASKS_CAPABILITY },
    { "CUDACapability", "Capability", ASKS_CAPABILITY },
    { "mem", "(ceiling(GlobalMemoryMb / 1024.0) * 1073741824)", ASKS_MEM },
    { "GlobalMemoryMb", "GlobalMemoryMb", ASKS_MEM },
    { "CUDAGlobalMemoryMb", "GlobalMemoryMb", ASKS_MEM },
    { "DeviceUuid", "DeviceUuid", ASKS_OTHER },
    { "DevicePciBusId", "DevicePciBusId", ASKS_OTHER },
    { "Id", "Id", ASKS_OTHER },
};

static const struct spelling *find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strcasecmp(spellings[i].name, name) == 0)
            return &spellings[i];
    return NULL;
}

static void free_expression(struct expression **expression)
{
    expression_free(*expression);
}

int translate_list_asked(const char *where, struct error *err)
{
    AUTO(free_expression) struct expression *expression = NULL;
    int asked = 0;
    if (expression_parse(where, &expression, err) < 0)
        return error_result(err);
    for (const struct ast_node *it = expression->newest; it; it = it->older)
        if (it->kind == AST_PROPERTY)
            asked |= find(it->text) ? find(it->text)->asks : ASKS_OTHER;
    return asked;
}

static void add_source(struct strbuf *out, const char *from, const char *to)
{
    for (; from < to; from++)
        strbuf_add(out, iscntrl((unsigned char)*from) ? " " : from, 1);
}

/* The language is ClassAd's already, but for its names and sizes. *done is how far it is copied. */
static int rewrite(const struct ast_node *node, const char **done, struct strbuf *out,
                   struct error *err)
{
    for (size_t i = 0; i < node->n_operands; i++)
        if (rewrite(node->operands[i].node, done, out, err) < 0)
            return error_result(err);
    if (node->kind != AST_PROPERTY && !node->is_size)
        return 0;
    if (node->kind == AST_PROPERTY && !find(node->text))
        return error_set(err, ERANGE, "its cards have no '%.60s'; test name, capability or mem",
                         node->text);
    add_source(out, *done, node->source.data);
    *done = node->source.data + node->source.length;
    if (node->is_size)
        strbuf_printf(out, "%" PRId64, node->value.integer);
    else
        strbuf_puts(out, find(node->text)->classad);
    return 0;
}

/* Each word is whole, though the name may break it up, as with 2080ti. */
static void add_model(const char *model, struct strbuf *out)
{
    AUTO_FREE char *copy = xstrdup(model);
    AUTO_STRBUF struct strbuf choices = { 0 };
    for (char *rest = copy, *choice; (choice = strsep(&rest, ","));) {
        AUTO_STRBUF struct strbuf words = { 0 };
        for (const char *it = choice; *it; it++) {
            if (!isalnum((unsigned char)*it))
                continue;
            bool first = it == choice || !isalnum((unsigned char)it[-1]);
            if (first)
                strbuf_separate(&words, " && ");
            strbuf_printf(&words, "%s%c%s", first ? "regexp(\"(^|[^a-z0-9])" : "[^a-z0-9]*", *it,
                          isalnum((unsigned char)it[1]) ? ""
                                                        : "(?![a-z0-9])\", DeviceName, \"i\")");
        }
        if (words.length)
            strbuf_printf(&choices, "%s%s", choices.length ? " || " : "", words.data);
    }
    strbuf_printf(out, "(%s)", choices.length ? choices.data : "false");
}

int translate_to_classad(const struct card_filter *filter, struct strbuf *out, struct error *err)
{
    AUTO(free_expression) struct expression *expression = NULL;
    if (filter->model)
        add_model(filter->model, out);
    if (filter->mem) {
        strbuf_separate(out, " && ");
        strbuf_printf(out, "GlobalMemoryMb > %" PRId64, translate_mib_below(filter->mem));
    }
    if (!filter->where)
        return 0;
    if (expression_parse(filter->where, &expression, err) < 0)
        return error_result(err);
    const char *done = expression->source;
    bool joined = out->length;
    strbuf_puts(out, joined ? " && (" : "");
    if (rewrite(expression->root, &done, out, err) < 0)
        return error_result(err);
    add_source(out, done, done + strlen(done));
    strbuf_puts(out, joined ? ")" : "");
    return 0;
}
