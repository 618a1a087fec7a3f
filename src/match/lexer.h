/* lexer.h - an expression's text as tokens, which point into that text. */
#pragma once

#include "base/error.h"
#include "match/operators.h"
#include "match/value.h"

enum token_kind {
    TOKEN_END,
    TOKEN_CONSTANT, /* a number, true, false, undefined or error */
    TOKEN_SIZE,     /* a number with a unit; its value is bytes */
    TOKEN_STRING,   /* its source includes the quotes */
    TOKEN_NAME,
    TOKEN_OPERATOR,
    TOKEN_PUNCTUATION, /* one of ( ) [ ] { } , . ? : */
};

struct token {
    enum token_kind kind;
    struct slice source;
    struct value value; /* of a constant or a size */
    enum op op;         /* OP_NONE unless it is an operator */
};

/* The caller frees *ret_tokens, whose last is TOKEN_END. Fails with EINVAL. */
int lex(const char *source, struct token **ret_tokens, struct error *err);

/* The text that a TOKEN_STRING stands for; the caller frees it. */
char *token_unquote(const struct token *token);

/* Whether all of `text` has the form of a name, and whether the language keeps it for itself. */
bool is_word(const char *text);
bool is_reserved_word(const char *text);

/* Parts of an expression in messages, which stay short and on one line. */

/* Returned by value, so that excerpt(part).text can be an argument of printf. */
struct excerpt {
    char text[64];
};

/* Ends in "..." where it is cut. Control characters become spaces, and stray bytes '?'. */
struct excerpt excerpt(struct slice part);

/* Fills `err` with EINVAL and a message that says where in `source` the pointer `at` lies. */
PRINTF_LIKE(4, 5)
void syntax_error(struct error *err, const char *source, const char *at, const char *fmt, ...);
