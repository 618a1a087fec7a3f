#include "match/operators.h"

#include "base/alloc.h"

static const char needs_numbers[] = "does arithmetic on something that is not a number";
static const char needs_integers[] = "needs whole numbers";
static const char divides_by_zero[] = "divides by zero";

bool operands_are_invalid(const struct value *values, size_t count, struct value *ret)
{
    bool invalid = false;
    for (size_t i = 0; i < count; i++) {
        if (values[i].type != VALUE_ERROR && values[i].type != VALUE_UNDEFINED)
            continue;
        *ret = values[i];
        invalid = true;
        if (values[i].type == VALUE_ERROR)
            break;
    }
    return invalid;
}

static double as_real(struct value number)
{
    return number.type == VALUE_REAL ? number.real : (double)number.integer;
}

static bool either_is(enum value_type type, struct value left, struct value right)
{
    return left.type == type || right.type == type;
}

static struct value integer_arithmetic(enum op op, __int128 left, __int128 right)
{
    if ((op == OP_DIVIDE || op == OP_REMAINDER) && right == 0)
        return value_error(divides_by_zero);
    __int128 result = op == OP_PLUS     ? left + right
                      : op == OP_MINUS  ? left - right
                      : op == OP_TIMES  ? left * right
                      : op == OP_DIVIDE ? left / right
                                        : left % right;
    if (result < INT64_MIN || result > INT64_MAX)
        return value_error("overflows");
    return value_integer((int64_t)result);
}

static struct value real_arithmetic(enum op op, double left, double right)
{
    switch (op) {
    case OP_PLUS:
        return value_real(left + right);
    case OP_MINUS:
        return value_real(left - right);
    case OP_TIMES:
        return value_real(left * right);
    case OP_DIVIDE:
        return right == 0 ? value_error(divides_by_zero) : value_real(left / right);
    default:
        return value_error(needs_integers);
    }
}

static struct value arithmetic(enum op op, struct value left, struct value right)
{
    if (!value_is_number(left) || !value_is_number(right))
        return value_error(needs_numbers);
    if (either_is(VALUE_REAL, left, right))
        return real_arithmetic(op, as_real(left), as_real(right));
    return integer_arithmetic(op, left.integer, right.integer);
}

static struct value bitwise(enum op op, struct value left, struct value right)
{
    if (left.type != VALUE_INTEGER || right.type != VALUE_INTEGER)
        return value_error("needs whole numbers; conditions are joined with && and ||");
    return value_integer(op == OP_BIT_AND  ? left.integer & right.integer
                         : op == OP_BIT_OR ? left.integer | right.integer
                                           : left.integer ^ right.integer);
}

static struct value shift(enum op op, struct value left, struct value right)
{
    if (left.type != VALUE_INTEGER || right.type != VALUE_INTEGER)
        return value_error(needs_integers);
    if (right.integer < 0 || right.integer > 63)
        return value_error("shifts by a count outside 0 to 63");
    if (op == OP_SHIFT_RIGHT)
        return value_integer(left.integer >> right.integer);
    uint64_t bits = (uint64_t)left.integer;
    bits = op == OP_SHIFT_LEFT ? bits << right.integer : bits >> right.integer;
    return value_integer((int64_t)bits);
}

static int number_order(struct value left, struct value right)
{
    if (either_is(VALUE_REAL, left, right))
        return (as_real(left) > as_real(right)) - (as_real(left) < as_real(right));
    return (left.integer > right.integer) - (left.integer < right.integer);
}

static bool order_satisfies(enum op op, int order)
{
    if (order == 0)
        return op == OP_EQUAL || op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    if (order < 0)
        return op == OP_NOT_EQUAL || op == OP_LESS || op == OP_LESS_EQUAL;
    return op == OP_NOT_EQUAL || op == OP_GREATER || op == OP_GREATER_EQUAL;
}

static struct value compare(enum op op, struct value left, struct value right)
{
    if (value_is_number(left) && value_is_number(right))
        return value_boolean(order_satisfies(op, number_order(left, right)));
    if (left.type == VALUE_STRING && right.type == VALUE_STRING)
        return value_boolean(order_satisfies(op, slice_compare_folded(left.string, right.string)));
    if (either_is(VALUE_LIST, left, right))
        return value_error("compares a list; look in one with member(value, list)");
    return value_error("compares text with a number; text goes in double quotes, numbers do not");
}

/* =?= and =!= convert nothing and mind letter case. */
static struct value identity(enum op op, struct value left, struct value right)
{
    bool same = left.type == right.type;
    if (same && left.type == VALUE_LIST)
        return value_error("compares two lists");
    if (same && left.type == VALUE_STRING)
        same = slice_equal(left.string, right.string);
    else if (same && value_is_number(left))
        same = number_order(left, right) == 0;
    return value_boolean(same == (op == OP_IS));
}

static bool settles_logic(enum op op, struct value truth)
{
    return truth.type == VALUE_ERROR ||
           (op == OP_OR ? value_is_true(truth) : value_is_false(truth));
}

static struct value logic(enum op op, struct value left, struct value right)
{
    struct value truth = value_truth(right);
    return left.type == VALUE_UNDEFINED && !settles_logic(op, truth) ? left : truth;
}

struct value op_apply_unary(enum op op, struct value operand)
{
    if (op == OP_NOT)
        operand = value_truth(operand);
    struct value invalid;
    if (operands_are_invalid(&operand, 1, &invalid))
        return invalid;
    if (op == OP_NOT)
        return value_boolean(!operand.integer);
    if (op == OP_BIT_NOT)
        return bitwise(OP_BIT_XOR, operand, value_integer(-1));
    return arithmetic(op, value_integer(0), operand);
}

bool op_short_circuits(enum op op, struct value left, struct value *ret)
{
    if (op == OP_FALLBACK && left.type != VALUE_UNDEFINED) {
        *ret = left;
        return true;
    }
    if ((op == OP_AND || op == OP_OR) && settles_logic(op, value_truth(left))) {
        *ret = value_truth(left);
        return true;
    }
    return false;
}

struct value op_apply_binary(enum op op, struct value left, struct value right)
{
    if (op == OP_FALLBACK)
        return right;
    if (op == OP_AND || op == OP_OR)
        return logic(op, left, right);
    if (op == OP_IS || op == OP_ISNT)
        return identity(op, left, right);

    struct value invalid, operands[] = { left, right };
    if (operands_are_invalid(operands, COUNT_OF(operands), &invalid))
        return invalid;
    if (op_is_comparison(op))
        return compare(op, left, right);
    if (op == OP_BIT_AND || op == OP_BIT_OR || op == OP_BIT_XOR)
        return bitwise(op, left, right);
    if (op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT || op == OP_SHIFT_RIGHT_UNSIGNED)
        return shift(op, left, right);
    return arithmetic(op, left, right);
}
