/* Recursive descent. Every parse_ function gives NULL once it has set the error. */
#include <string.h>

#include "match/check.h"
#include "match/evaluate.h"
#include "match/expression.h"
#include "match/lexer.h"
#include "model/needs.h"

struct parser {
    struct expression *expression;
    const struct token *next;
    int depth;
    struct error *err;
};

#define parse_fail(parser, where, ...)                                                             \
    (syntax_error((parser)->err, (parser)->expression->source, (where).data, __VA_ARGS__), NULL)

typedef struct ast_node *parse_fn(struct parser *parser);
static parse_fn parse_conditional, parse_unary;

/* Higher binds tighter; 0 for what is not an infix operator at these levels. */
static const int precedence[OP_SUBSCRIPT + 1] = {
    [OP_OR] = 1,
    [OP_AND] = 2,
    [OP_BIT_OR] = 3,
    [OP_BIT_XOR] = 4,
    [OP_BIT_AND] = 5,
    [OP_EQUAL] = 6,
    [OP_NOT_EQUAL] = 6,
    [OP_IS] = 6,
    [OP_ISNT] = 6,
    [OP_LESS] = 7,
    [OP_LESS_EQUAL] = 7,
    [OP_GREATER] = 7,
    [OP_GREATER_EQUAL] = 7,
    [OP_SHIFT_LEFT] = 8,
    [OP_SHIFT_RIGHT] = 8,
    [OP_SHIFT_RIGHT_UNSIGNED] = 8,
    [OP_PLUS] = 9,
    [OP_MINUS] = 9,
    [OP_TIMES] = 10,
    [OP_DIVIDE] = 10,
    [OP_REMAINDER] = 10,
};

static bool is_prefix(enum op op)
{
    return op == OP_NOT || op == OP_BIT_NOT || op == OP_PLUS || op == OP_MINUS;
}

static bool is_mark(const struct token *token, const char *marks)
{
    return token->kind == TOKEN_PUNCTUATION && strchr(marks, *token->source.data);
}

static bool is_wordlike(const struct token *token)
{
    return token->kind == TOKEN_NAME || token->kind == TOKEN_CONSTANT || token->kind == TOKEN_SIZE;
}

static bool accept_mark(struct parser *parser, const char *mark)
{
    bool found = is_mark(parser->next, mark);
    parser->next += found;
    return found;
}

static struct ast_node *node_new(struct parser *parser, enum ast_kind kind, struct slice source)
{
    struct ast_node *node = xcalloc(1, sizeof *node);
    node->kind = kind;
    node->source = source;
    node->older = parser->expression->newest;
    parser->expression->newest = node;
    return node;
}

/* Passes on the failure of a NULL operand. */
static struct ast_node *node_add(struct ast_node *node, enum op op, const struct ast_node *operand)
{
    if (!operand)
        return NULL;
    APPEND(node->operands, node->n_operands) = (struct operand){ op, operand };
    node->source = slice_span(node->source, operand->source);
    return node;
}

static struct ast_node *node_starting_with(struct parser *parser, enum ast_kind kind,
                                           const struct ast_node *first)
{
    return node_add(node_new(parser, kind, first->source), OP_NONE, first);
}

/* For a token that follows a whole operand but cannot continue it. */
static struct ast_node *refuse_leftover(struct parser *parser)
{
    const struct token *token = parser->next;
    struct excerpt text = excerpt(token->source);
    if (is_mark(token, ")]}"))
        return parse_fail(parser, token->source,
                          "this '%s' has no opening bracket to match; remove it or add one",
                          text.text);
    if (is_wordlike(token - 1) && is_wordlike(token)) {
        const struct token *last = token;
        while (is_wordlike(last + 1))
            last++;
        return parse_fail(parser, token->source,
                          "an operator is missing before '%s'; if this is text, write \"%s\"",
                          text.text, excerpt(slice_span(token[-1].source, last->source)).text);
    }
    return parse_fail(parser, token->source, "'%s' cannot follow '%s'; join tests with && or ||",
                      text.text, excerpt(token[-1].source).text);
}

static struct ast_node *refuse_missing_operand(struct parser *parser)
{
    static const char fix[] = "add a number, a property or \"text\"";
    const struct token *token = parser->next;
    if (token->kind == TOKEN_END)
        return parse_fail(parser, token->source, "a value is missing after '%s'; %s",
                          excerpt(token[-1].source).text, fix);
    return parse_fail(parser, token->source, "a value is missing before '%s'; %s",
                      excerpt(token->source).text, fix);
}

/* Takes the bracket that closes `opening`, and stretches `node` over it. */
static struct ast_node *close_bracket(struct parser *parser, struct ast_node *node,
                                      const struct token *opening)
{
    if (!node)
        return NULL;
    const char *closing = is_mark(opening, "(") ? ")" : is_mark(opening, "[") ? "]" : "}";
    if (accept_mark(parser, closing)) {
        node->source = slice_span(node->source, parser->next[-1].source);
        return node;
    }
    if (parser->next->kind != TOKEN_END && !is_mark(parser->next, ")]}"))
        return refuse_leftover(parser);
    return parse_fail(parser, opening->source, "this '%c' is never closed; add '%s'",
                      *opening->source.data, closing);
}

/* All unbounded recursion passes through here. */
static struct ast_node *parse_nested(struct parser *parser, parse_fn *parse)
{
    if (parser->depth == EXPRESSION_MAX_DEPTH)
        return parse_fail(parser, parser->next->source,
                          "it is nested more than %d deep; flatten it", EXPRESSION_MAX_DEPTH);
    parser->depth++;
    struct ast_node *node = parse(parser);
    parser->depth--;
    return node;
}

/* "(a, b)" or "{a, b}", as the operands of `node`. */
static struct ast_node *parse_items(struct parser *parser, struct ast_node *node)
{
    const struct token *opening = parser->next++;
    bool more = parser->next->kind != TOKEN_END && !is_mark(parser->next, ")}");
    for (; more; more = accept_mark(parser, ","))
        if (!node_add(node, OP_NONE, parse_nested(parser, parse_conditional)))
            return NULL;
    return close_bracket(parser, node, opening);
}

static struct ast_node *parse_call(struct parser *parser)
{
    struct slice name = parser->next++->source;
    const struct function *function = function_find(name);
    if (!function)
        return parse_fail(parser, name, "there is no function '%s'; the nearest is %s",
                          excerpt(name).text, function_nearest(name)->usage);
    struct ast_node *call = parse_items(parser, node_new(parser, AST_CALL, name));
    if (!call)
        return NULL;
    if (call->n_operands < function->min_arguments || call->n_operands > function->max_arguments)
        return parse_fail(parser, name, "%s has too %s arguments; write %s", function->name,
                          call->n_operands < function->min_arguments ? "few" : "many",
                          function->usage);
    call->function = function;
    return call;
}

static struct ast_node *parse_property(struct parser *parser)
{
    struct slice first = parser->next++->source, name = first;
    if (accept_mark(parser, ".")) {
        if (!slice_is(first, "TARGET") && !slice_is(first, "MY"))
            return parse_fail(parser, first,
                              "only TARGET. or MY. may come before a property; remove '%s.'",
                              excerpt(first).text);
        if (parser->next->kind != TOKEN_NAME)
            return parse_fail(parser, parser->next->source,
                              "a property is missing; write one like TARGET.Capability");
        name = parser->next++->source;
    }
    struct ast_node *node = node_new(parser, AST_PROPERTY, slice_span(first, name));
    node->text = xstrndup(name.data, name.length);
    return node;
}

static struct ast_node *parse_constant(struct parser *parser)
{
    const struct token *token = parser->next++;
    struct ast_node *node = node_new(parser, AST_CONSTANT, token->source);
    node->value = token->value;
    node->is_size = token->kind == TOKEN_SIZE;
    if (token->kind == TOKEN_STRING) {
        node->text = token_unquote(token);
        node->value = value_string(slice_of(node->text));
    }
    return node;
}

static struct ast_node *parse_group(struct parser *parser)
{
    const struct token *opening = parser->next++;
    struct ast_node *inner =
        close_bracket(parser, parse_nested(parser, parse_conditional), opening);
    if (inner)
        inner->source = slice_span(opening->source, inner->source);
    return inner;
}

static struct ast_node *parse_primary(struct parser *parser)
{
    const struct token *token = parser->next;
    if (token->kind == TOKEN_NAME)
        return is_mark(token + 1, "(") ? parse_call(parser) : parse_property(parser);
    if (token->kind == TOKEN_CONSTANT || token->kind == TOKEN_SIZE || token->kind == TOKEN_STRING)
        return parse_constant(parser);
    if (is_mark(token, "("))
        return parse_group(parser);
    if (is_mark(token, "{"))
        return parse_items(parser, node_new(parser, AST_LIST, token->source));
    return refuse_missing_operand(parser);
}

static struct ast_node *parse_subscripts(struct parser *parser)
{
    struct ast_node *first = parse_primary(parser);
    if (!first || !is_mark(parser->next, "["))
        return first;
    struct ast_node *chain = node_starting_with(parser, AST_CHAIN, first);
    while (chain && is_mark(parser->next, "[")) {
        const struct token *opening = parser->next++;
        struct ast_node *index =
            close_bracket(parser, parse_nested(parser, parse_conditional), opening);
        chain = node_add(chain, OP_SUBSCRIPT, index);
    }
    return chain;
}

static struct ast_node *parse_fallbacks(struct parser *parser)
{
    struct ast_node *first = parse_subscripts(parser);
    if (!first || parser->next->op != OP_FALLBACK)
        return first;
    struct ast_node *chain = node_starting_with(parser, AST_CHAIN, first);
    while (chain && parser->next->op == OP_FALLBACK) {
        parser->next++;
        /* ?: binds tighter than a sign, but "x ?: -1" can mean only one thing. */
        parse_fn *parse = is_prefix(parser->next->op) ? parse_unary : parse_subscripts;
        chain = node_add(chain, OP_FALLBACK, parse(parser));
    }
    return chain;
}

static struct ast_node *parse_unary(struct parser *parser)
{
    if (!is_prefix(parser->next->op))
        return parse_fallbacks(parser);
    const struct token *sign = parser->next++;
    struct ast_node *node = node_new(parser, AST_UNARY, sign->source);
    return node_add(node, sign->op, parse_nested(parser, parse_unary));
}

/* Each right operand takes the tighter operators with it, which leaves a chain that can be
 * folded from the left. */
static struct ast_node *parse_binary(struct parser *parser, int above)
{
    struct ast_node *first = parse_unary(parser);
    if (!first || precedence[parser->next->op] <= above)
        return first;
    struct ast_node *chain = node_starting_with(parser, AST_CHAIN, first);
    while (chain && precedence[parser->next->op] > above) {
        enum op op = parser->next++->op;
        chain = node_add(chain, op, parse_binary(parser, precedence[op]));
    }
    return chain;
}

static struct ast_node *parse_conditional(struct parser *parser)
{
    struct ast_node *condition = parse_binary(parser, 0);
    const struct token *question = parser->next;
    if (!condition || !accept_mark(parser, "?"))
        return condition;
    struct ast_node *node = node_starting_with(parser, AST_CONDITIONAL, condition);
    if (!node_add(node, OP_NONE, parse_nested(parser, parse_conditional)))
        return NULL;
    if (!accept_mark(parser, ":"))
        return parse_fail(parser, question->source, "this '?' has no ':'; write test ? a : b");
    return node_add(node, OP_NONE, parse_nested(parser, parse_conditional));
}

static int parse_source(struct expression *expression, struct error *err)
{
    AUTO_FREE struct token *tokens = NULL;
    if (lex(expression->source, &tokens, err) < 0)
        return -EINVAL;
    if (tokens->kind == TOKEN_END)
        return error_set(err, EINVAL,
                         "the GPU expression is empty; write one like 'capability >= 8.0'");

    struct parser parser = { .expression = expression, .next = tokens, .err = err };
    expression->root = parse_conditional(&parser);
    if (expression->root && parser.next->kind != TOKEN_END)
        expression->root = refuse_leftover(&parser);
    return expression->root ? expression_check_units(expression, err) : -EINVAL;
}

int expression_parse(const char *text, struct expression **ret, struct error *err)
{
    if (strlen(text) > GPU_WHERE_MAX_BYTES)
        return error_set(err, EINVAL, "the GPU expression is over %d bytes long; shorten it",
                         GPU_WHERE_MAX_BYTES);
    struct expression *expression = xcalloc(1, sizeof *expression);
    expression->source = xstrdup(text);
    if (parse_source(expression, err) < 0) {
        expression_free(expression);
        return -EINVAL;
    }
    *ret = expression;
    return 0;
}

void expression_free(struct expression *expression)
{
    if (!expression)
        return;
    while (expression->newest) {
        struct ast_node *node = expression->newest;
        expression->newest = node->older;
        free(node->text);
        free(node->operands);
        free(node);
    }
    free(expression->source);
    free(expression);
}
