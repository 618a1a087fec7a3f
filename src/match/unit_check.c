#include "match/unit_check.h"

#include <inttypes.h>

#include "base/text/units.h"
#include "match/properties.h"
#include "match/quote.h"

/* The number that a constant with no unit stands for; 0 for anything else. */
static double bare_number(const struct ast_node *constant)
{
    if (constant->value.type == VALUE_REAL)
        return constant->value.real;
    if (constant->value.type == VALUE_INTEGER && !constant->is_size)
        return (double)constant->value.integer;
    return 0;
}

static int check_pair(const char *source, const struct ast_node *property,
                      const struct ast_node *constant, struct error *err)
{
    if (property->kind != AST_PROPERTY || constant->kind != AST_CONSTANT)
        return 0;
    enum property_unit unit = property_unit(property->text);
    struct excerpt text = excerpt(constant->source);
    double number = bare_number(constant);
    if (unit == PROPERTY_BYTES && number != 0 && number < MIB) {
        syntax_error(err, source, constant->source.data,
                     "%s has no unit, and %s is in bytes; write %s%c", text.text, property->text,
                     text.text, number < 1024 ? 'G' : 'M');
        return -EINVAL;
    }
    if (unit == PROPERTY_MIB && constant->is_size && constant->value.integer != 0) {
        syntax_error(err, source, constant->source.data,
                     "%s is a plain number of MiB; write %" PRId64 ", or compare mem with %s",
                     property->text, constant->value.integer / MIB, text.text);
        return -EINVAL;
    }
    return 0;
}

int expression_check_units(const struct expression *expression, struct error *err)
{
    for (const struct ast_node *node = expression->newest; node; node = node->older) {
        /* Further along a chain, the left side is a result and not a property or a constant. */
        if (node->kind != AST_CHAIN || !op_is_comparison(node->operands[1].op))
            continue;
        const struct ast_node *first = node->operands[0].node, *second = node->operands[1].node;
        if (check_pair(expression->source, first, second, err) < 0 ||
            check_pair(expression->source, second, first, err) < 0)
            return -EINVAL;
    }
    return 0;
}
