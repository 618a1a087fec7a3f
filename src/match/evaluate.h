/* evaluate.h - the value of an expression for one card.
 *
 * No node is visited twice, so the work is linear in the text, plus the bounded searches. */
#pragma once

#include "match/expression.h"
#include "model/card.h"

struct evaluation {
    const struct card *card;
    int64_t pattern_steps_left;
};

/* The result points into the expression and the card. */
struct value expression_evaluate(const struct expression *expression, const struct card *card);

/* For functions, which choose what to evaluate. */
struct value evaluate_operand(struct evaluation *evaluation, const struct ast_node *node,
                              size_t index);
struct value evaluate_conditional(struct evaluation *evaluation, const struct ast_node *node);

/* What an expression may call. Names ignore letter case. */

struct function {
    const char *name;
    const char *usage;
    size_t min_arguments, max_arguments;
    /* Evaluates the operands of `call`, whose number is in range, as far as it needs them. */
    struct value (*call)(struct evaluation *evaluation, const struct ast_node *call);
};

/* NULL if there is none. */
const struct function *function_find(struct slice name);

/* Never NULL, however far the nearest is. */
const struct function *function_nearest(struct slice name);
