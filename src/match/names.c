#include "match/names.h"

#include <string.h>
#include <strings.h>

#include "match/properties.h"
#include "match/quote.h"

struct check {
    const struct expression *expression;
    const struct strv *labels;
    bool for_engine;
    struct error *err;
};

static bool is_label(const struct check *check, const char *name)
{
    for (size_t i = 0; i < check->labels->count; i++)
        if (strcasecmp(check->labels->items[i], name) == 0)
            return true;
    return false;
}

static bool is_known(const struct check *check, const char *name)
{
    const char *htcondor = property_htcondor_name(name);
    return property_is_built_in(name) || is_label(check, name) ||
           (htcondor &&
            (check->for_engine || property_is_built_in(htcondor) || is_label(check, htcondor)));
}

/* NULL if no name is close. */
static const char *find_near(const struct check *check, const char *typed)
{
    struct suggestion near = { .typed = typed };
    property_suggest(&near, NULL, 0);
    for (size_t i = 0; i < check->labels->count; i++)
        suggestion_consider(&near, check->labels->items[i]);
    return suggestion_is_close(&near) ? near.best : NULL;
}

/* `word` is what the name is a part of, should it have been meant as text. */
static int refuse(const struct check *check, const struct ast_node *property, struct slice word)
{
    const char *source = check->expression->source, *at = property->source.data;
    const char *htcondor = property_htcondor_name(property->text);
    struct excerpt name = excerpt(slice_of(property->text));
    const char *near = find_near(check, property->text)
                           ?: find_near(check, property_without_prefix(property->text));
    if (htcondor)
        syntax_error(check->err, source, at,
                     "no card has a property '%s', as tessel does not discover it; leave that test "
                     "out, or give the cards a label %s in the configuration",
                     name.text, htcondor);
    else if (near)
        syntax_error(check->err, source, at, "no card has a property '%s'; did you mean '%s'?",
                     name.text, near);
    else
        syntax_error(check->err, source, at,
                     "no card has a property '%s'; they have name, capability, mem, index, uuid "
                     "and the labels in the configuration. If it is text, write \"%s\"",
                     name.text, excerpt(word).text);
    check->err->code = ERANGE; /* as for any request that no card can meet */
    return -ERANGE;
}

static int check_node(const struct check *check, const struct ast_node *node, struct slice word)
{
    if (node->kind == AST_PROPERTY && !is_known(check, node->text))
        return refuse(check, node, word);
    /* A100-SXM4-40GB parses as a subtraction. */
    bool hyphenated = node->kind == AST_CHAIN && node->operands[1].op == OP_MINUS &&
                      !memchr(node->source.data, ' ', node->source.length);
    for (size_t i = 0; i < node->n_operands; i++) {
        const struct ast_node *operand = node->operands[i].node;
        if (check_node(check, operand, hyphenated ? node->source : operand->source) < 0)
            return error_result(check->err);
    }
    return 0;
}

int expression_check_names(const struct expression *expression, const struct strv *labels,
                           bool for_engine, struct error *err)
{
    return check_node(&(struct check){ expression, labels, for_engine, err }, expression->root,
                      expression->root->source);
}
