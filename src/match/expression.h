/* expression.h - a parsed expression. It owns its text and its nodes, and never changes.
 *
 * A run of operators is one node with many operands, so the tree is only as deep as the text is
 * nested, and walking it by recursion is safe. */
#pragma once

#include "base/error.h"
#include "match/operators.h"

enum { EXPRESSION_MAX_DEPTH = 64 };

enum ast_kind {
    AST_CONSTANT,
    AST_PROPERTY,
    AST_UNARY,
    AST_CHAIN,       /* operands combined from left to right */
    AST_CONDITIONAL, /* the condition and its two branches */
    AST_CALL,
    AST_LIST,
};

struct operand {
    enum op op; /* of a unary node; in a chain, what joins this operand to those before it */
    const struct ast_node *node;
};

struct ast_node {
    enum ast_kind kind;
    struct slice source;
    struct value value;              /* of a constant */
    bool is_size;                    /* a constant written with a unit */
    char *text;                      /* a property's name, or the bytes of a constant string */
    const struct function *function; /* of a call */
    struct operand *operands;
    size_t n_operands;
    struct ast_node *older;
};

struct expression {
    char *source;
    const struct ast_node *root;
    struct ast_node *newest; /* leads to all the nodes, even those of a failed parse */
};

/* Fails with EINVAL, naming the position, the cause and the fix. */
int expression_parse(const char *text, struct expression **ret, struct error *err);

/* Takes NULL. */
void expression_free(struct expression *expression);

static inline void expression_freep(struct expression **expression)
{
    expression_free(*expression);
}
