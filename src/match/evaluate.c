#include "match/evaluate.h"

#include <string.h>

#include "base/text/suggest.h"
#include "match/properties.h"

/* Records where an error arose, unless an inner part of the expression already has. */
static struct value locate_error(struct value value, struct slice source)
{
    if (value.type == VALUE_ERROR && !value.fault.source.data)
        value.fault.source = source;
    return value;
}

static struct value subscript(struct evaluation *evaluation, struct value list, struct value index)
{
    struct value invalid, operands[] = { list, index };
    if (operands_are_invalid(operands, COUNT_OF(operands), &invalid))
        return invalid;
    if (list.type != VALUE_LIST || index.type != VALUE_INTEGER)
        return value_error("needs a list and a whole number");
    if (index.integer < 0 || (size_t)index.integer >= list.list->n_operands)
        return value_error("is outside the list, whose items count from 0");
    return evaluate_operand(evaluation, list.list, (size_t)index.integer);
}

static struct value evaluate_chain(struct evaluation *evaluation, const struct ast_node *chain)
{
    struct value result = evaluate_operand(evaluation, chain, 0);
    for (size_t i = 1; i < chain->n_operands; i++) {
        enum op op = chain->operands[i].op;
        if (!op_short_circuits(op, result, &result)) {
            struct value right = evaluate_operand(evaluation, chain, i);
            result = op == OP_SUBSCRIPT ? subscript(evaluation, result, right)
                                        : op_apply_binary(op, result, right);
        }
        result = locate_error(
            result, slice_span(chain->operands[0].node->source, chain->operands[i].node->source));
    }
    return result;
}

static struct value evaluate_conditional(struct evaluation *evaluation, const struct ast_node *node)
{
    struct value truth = value_truth(evaluate_operand(evaluation, node, 0));
    if (truth.type != VALUE_BOOLEAN)
        return truth;
    return evaluate_operand(evaluation, node, value_is_true(truth) ? 1 : 2);
}

static struct value evaluate_node(struct evaluation *evaluation, const struct ast_node *node)
{
    switch (node->kind) {
    case AST_CONSTANT:
        return node->value;
    case AST_PROPERTY:
        return property_read(evaluation->card, node->text);
    case AST_UNARY:
        return op_apply_unary(node->operands[0].op, evaluate_operand(evaluation, node, 0));
    case AST_CHAIN:
        return evaluate_chain(evaluation, node);
    case AST_CONDITIONAL:
        return evaluate_conditional(evaluation, node);
    case AST_CALL:
        return node->function->call(evaluation, node);
    case AST_LIST:
        return (struct value){ .type = VALUE_LIST, .list = node };
    }
    abort();
}

struct value evaluate_operand(struct evaluation *evaluation, const struct ast_node *node,
                              size_t index)
{
    const struct ast_node *operand = node->operands[index].node;
    return locate_error(evaluate_node(evaluation, operand), operand->source);
}

struct value expression_evaluate(const struct expression *expression, const struct card *card)
{
    struct evaluation evaluation = { card, PATTERN_STEPS_PER_CARD };
    return locate_error(evaluate_node(&evaluation, expression->root), expression->root->source);
}

enum { ARGUMENTS_MAX = 3 };

static const char needs_text[] = "needs text for every argument; put it in double quotes";

/* Leaves the defaults in `values` where arguments are left out. */
static void evaluate_arguments(struct evaluation *evaluation, const struct ast_node *call,
                               struct value *values)
{
    for (size_t i = 0; i < call->n_operands; i++)
        values[i] = evaluate_operand(evaluation, call, i);
}

static bool all_strings(const struct value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i].type != VALUE_STRING)
            return false;
    return true;
}

static struct value call_regexp(struct evaluation *evaluation, const struct ast_node *call)
{
    struct value invalid, arguments[ARGUMENTS_MAX] = { [2] = value_string(slice_of("")) };
    evaluate_arguments(evaluation, call, arguments);
    if (operands_are_invalid(arguments, ARGUMENTS_MAX, &invalid))
        return invalid;
    if (!all_strings(arguments, ARGUMENTS_MAX))
        return value_error(needs_text);
    return pattern_search(arguments[0].string, arguments[1].string, arguments[2].string,
                          &evaluation->pattern_steps_left);
}

/* Takes the next item off the front of *list, without the spaces around it. */
static struct slice take_item(struct slice *list, struct slice separators)
{
    struct slice item = { list->data, 0 };
    while (item.length < list->length &&
           !memchr(separators.data, item.data[item.length], separators.length))
        item.length++;
    size_t taken = MIN(item.length + 1, list->length);
    *list = (struct slice){ list->data + taken, list->length - taken };

    for (; item.length && *item.data == ' '; item.length--)
        item.data++;
    while (item.length && item.data[item.length - 1] == ' ')
        item.length--;
    return item;
}

static struct value search_string_list(struct evaluation *evaluation, const struct ast_node *call)
{
    bool any_case = strcmp(call->function->name, "stringListIMember") == 0;
    struct value invalid, arguments[ARGUMENTS_MAX] = { [2] = value_string(slice_of(", ")) };
    evaluate_arguments(evaluation, call, arguments);
    if (operands_are_invalid(arguments, ARGUMENTS_MAX, &invalid))
        return invalid.type == VALUE_ERROR ? invalid : value_boolean(false);
    if (!all_strings(arguments, ARGUMENTS_MAX))
        return value_error(needs_text);

    struct slice wanted = arguments[0].string, list = arguments[1].string;
    while (wanted.length && list.length) {
        struct slice item = take_item(&list, arguments[2].string);
        if (any_case ? slice_compare_folded(item, wanted) == 0 : slice_equal(item, wanted))
            return value_boolean(true);
    }
    return value_boolean(false);
}

static struct value call_member(struct evaluation *evaluation, const struct ast_node *call)
{
    struct value invalid, arguments[ARGUMENTS_MAX] = { 0 };
    evaluate_arguments(evaluation, call, arguments);
    if (operands_are_invalid(arguments, call->n_operands, &invalid))
        return invalid;
    if (arguments[0].type == VALUE_LIST || arguments[1].type != VALUE_LIST)
        return value_error("needs a value and then a list, as in member(index, {0, 1})");

    const struct ast_node *list = arguments[1].list;
    for (size_t i = 0; i < list->n_operands; i++) {
        struct value item = evaluate_operand(evaluation, list, i);
        if (value_is_true(op_apply_binary(OP_EQUAL, arguments[0], item)))
            return value_boolean(true);
    }
    return value_boolean(false);
}

static struct value call_is_undefined(struct evaluation *evaluation, const struct ast_node *call)
{
    return value_boolean(evaluate_operand(evaluation, call, 0).type == VALUE_UNDEFINED);
}

static struct value call_is_error(struct evaluation *evaluation, const struct ast_node *call)
{
    return value_boolean(evaluate_operand(evaluation, call, 0).type == VALUE_ERROR);
}

static const struct function functions[] = {
    { "regexp", "regexp(pattern, text[, options])", 2, 3, call_regexp },
    { "member", "member(value, {a, b})", 2, 2, call_member },
    { "stringListMember", "stringListMember(text, \"a,b\"[, separators])", 2, 3,
      search_string_list },
    { "stringListIMember", "stringListIMember(text, \"a,b\"[, separators])", 2, 3,
      search_string_list },
    { "ifThenElse", "ifThenElse(test, a, b)", 3, 3, evaluate_conditional },
    { "isUndefined", "isUndefined(value)", 1, 1, call_is_undefined },
    { "isError", "isError(value)", 1, 1, call_is_error },
};

const struct function *function_find(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (slice_is(name, functions[i].name))
            return &functions[i];
    return NULL;
}

const struct function *function_nearest(struct slice name)
{
    AUTO_FREE char *typed = xstrndup(name.data, name.length);
    struct suggestion near = { .typed = typed };
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        suggestion_consider(&near, functions[i].name);
    return function_find(slice_of(near.best));
}
