#include "match/evaluate.h"

#include "match/functions.h"
#include "match/pattern.h"
#include "match/properties.h"

/* The innermost part to give an error is the one to blame. */
static struct value blame(struct value value, struct slice source)
{
    if (value.type == VALUE_ERROR && !value.fault.source.data)
        value.fault.source = source;
    return value;
}

static struct value subscript(struct evaluation *evaluation, struct value list, struct value index)
{
    struct value spoilt, operands[] = { list, index };
    if (operands_spoil(operands, COUNT_OF(operands), &spoilt))
        return spoilt;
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
        result = blame(
            result, slice_span(chain->operands[0].node->source, chain->operands[i].node->source));
    }
    return result;
}

struct value evaluate_conditional(struct evaluation *evaluation, const struct ast_node *node)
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
    return blame(evaluate_node(evaluation, operand), operand->source);
}

struct value expression_evaluate(const struct expression *expression, const struct card *card)
{
    struct evaluation evaluation = { card, PATTERN_STEPS_PER_CARD };
    return blame(evaluate_node(&evaluation, expression->root), expression->root->source);
}
