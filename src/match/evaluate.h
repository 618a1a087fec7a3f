/* evaluate.h - the value of an expression for one card.
 *
 * No node is visited twice, so the work is linear in the text, plus the bounded searches. */
#pragma once

#include "base/text/strbuf.h"
#include "match/expression.h"
#include "match/value.h"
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

/* PCRE2 searches that share a bound on their effort.
 *
 * The bound counts steps, not time, so a search ends the same way on every machine. */

/* For all the searches of one expression on one card: a few milliseconds. */
enum { PATTERN_STEPS_PER_CARD = 200000 };

/* Whether `pattern` occurs in `subject`; an error if it is broken or *steps_left runs out.
 * `options` holds letters out of "imsx" in either case; others are ignored. */
struct value pattern_search(struct slice pattern, struct slice subject, struct slice options,
                            int64_t *steps_left);

/* Appends the meaning of a fault's pattern_code. */
void pattern_explain(int code, struct strbuf *out);
