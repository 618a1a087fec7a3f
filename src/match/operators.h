/* operators.h - ClassAd operators, applied to values that are already known.
 *
 * An operand that is an error gives that error; failing that, one that is undefined gives
 * undefined. Only =?=, =!=, &&, || and ?: look past them. Overflow is an error. */
#pragma once

#include "match/value.h"

enum op {
    OP_NONE,
    OP_OR,
    OP_AND,
    OP_BIT_OR,
    OP_BIT_XOR,
    OP_BIT_AND,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_IS,
    OP_ISNT,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_SHIFT_RIGHT_UNSIGNED,
    OP_PLUS,
    OP_MINUS,
    OP_TIMES,
    OP_DIVIDE,
    OP_REMAINDER,
    OP_NOT,
    OP_BIT_NOT,
    OP_FALLBACK,  /* a ?: b */
    OP_SUBSCRIPT, /* a[b]; the evaluator applies it, as it must evaluate the item */
};

static inline bool op_is_comparison(enum op op)
{
    return op >= OP_EQUAL && op <= OP_GREATER_EQUAL;
}

/* Whether any of the values is an error or undefined; if so, *ret is what that makes the result. */
bool operands_are_invalid(const struct value *values, size_t count, struct value *ret);

struct value op_apply_unary(enum op op, struct value operand);

/* Whether `left` alone settles the result, which is then *ret. */
bool op_short_circuits(enum op op, struct value left, struct value *ret);

/* Requires that op_short_circuits() is false. */
struct value op_apply_binary(enum op op, struct value left, struct value right);
