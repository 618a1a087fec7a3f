#include "match/lexer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text/strbuf.h"
#include "base/text/units.h"
#include "base/text/utf8.h"

enum { EXCERPT_BYTES = 48 };

struct excerpt excerpt(struct slice part)
{
    struct excerpt out = { { 0 } };
    size_t at = 0;
    while (at < MIN(part.length, EXCERPT_BYTES)) {
        uint32_t code;
        size_t length = utf8_decode(part.data + at, part.length - at, &code);
        if (length == 0)
            out.text[at] = '?';
        else if (code < ' ' || code == 0x7F)
            out.text[at] = ' ';
        else
            memcpy(out.text + at, part.data + at, length);
        at += MAX(length, 1);
    }
    if (at < part.length)
        memcpy(out.text + at, "...", sizeof "...");
    return out;
}

static size_t count_characters(const char *from, const char *to)
{
    size_t count = 0;
    for (uint32_t code; from < to; count++) {
        size_t length = utf8_decode(from, (size_t)(to - from), &code);
        from += MAX(length, 1);
    }
    return count;
}

void syntax_error(struct error *err, const char *source, const char *at, const char *fmt, ...)
{
    char cause[sizeof err->text / 2];
    va_list args;
    va_start(args, fmt);
    vsnprintf(cause, sizeof cause, fmt, args);
    va_end(args);

    struct excerpt whole = excerpt(slice_of(source));
    if (*at)
        error_format(err, EINVAL, "GPU expression '%s', at character %zu: %s", whole.text,
                     count_characters(source, at) + 1, cause);
    else
        error_format(err, EINVAL, "GPU expression '%s', at its end: %s", whole.text, cause);
}

/* Longest first, so that the first to match is the right one. */
static const struct symbol {
    const char *text;
    enum op op;
    const char *mistake; /* set for what other languages have and this one lacks */
} symbols[] = {
    { "===", .mistake = "'===' is not an operator; write '=='" },
    { "!==", .mistake = "'!==' is not an operator; write '!='" },
    { "=?=", .op = OP_IS },
    { "=!=", .op = OP_ISNT },
    { ">>>", .op = OP_SHIFT_RIGHT_UNSIGNED },
    { "=>", .mistake = "'=>' is not an operator; write '>='" },
    { "=<", .mistake = "'=<' is not an operator; write '<='" },
    { "<>", .mistake = "'<>' is not an operator; write '!='" },
    { "=~", .mistake = "'=~' is not an operator; write regexp(\"pattern\", name)" },
    { "||", .op = OP_OR },
    { "&&", .op = OP_AND },
    { "==", .op = OP_EQUAL },
    { "!=", .op = OP_NOT_EQUAL },
    { "<=", .op = OP_LESS_EQUAL },
    { ">=", .op = OP_GREATER_EQUAL },
    { "<<", .op = OP_SHIFT_LEFT },
    { ">>", .op = OP_SHIFT_RIGHT },
    { "?:", .op = OP_FALLBACK },
    { "=", .mistake = "a single '=' does not compare; write '=='" },
    { "|", .op = OP_BIT_OR },
    { "^", .op = OP_BIT_XOR },
    { "&", .op = OP_BIT_AND },
    { "<", .op = OP_LESS },
    { ">", .op = OP_GREATER },
    { "+", .op = OP_PLUS },
    { "-", .op = OP_MINUS },
    { "*", .op = OP_TIMES },
    { "/", .op = OP_DIVIDE },
    { "%", .op = OP_REMAINDER },
    { "!", .op = OP_NOT },
    { "~", .op = OP_BIT_NOT },
};

static const struct keyword {
    const char *text;
    enum op op;
    struct value value;
    const char *mistake;
} keywords[] = {
    { "true", .value = { .type = VALUE_BOOLEAN, .integer = 1 } },
    { "false", .value = { .type = VALUE_BOOLEAN, .integer = 0 } },
    { "undefined", .value = { .type = VALUE_UNDEFINED } },
    { "error", .value = { .type = VALUE_ERROR, .fault = { .cause = "is always an error" } } },
    { "is", .op = OP_IS },
    { "isnt", .op = OP_ISNT },
    { "and", .mistake = "'and' is not an operator; write '&&'" },
    { "or", .mistake = "'or' is not an operator; write '||'" },
    { "not", .mistake = "'not' is not an operator; write '!(...)'" },
    { "in", .mistake = "'in' is not an operator; write member(value, {a, b})" },
};

struct lexer {
    const char *source;
    const char *at; /* the start of the token being read */
    struct error *err;
};

#define lex_fail(lexer, ...)                                                                       \
    (syntax_error((lexer)->err, (lexer)->source, (lexer)->at, __VA_ARGS__), -EINVAL)

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t\n\r\f\v");
}

static bool is_word_byte(char byte)
{
    return isascii(byte) && (isalnum((unsigned char)byte) || byte == '_');
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (is_word_byte(text[length]))
        length++;
    return length;
}

static const struct keyword *keyword_find(struct slice word)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (slice_is(word, keywords[i].text))
            return &keywords[i];
    return NULL;
}

bool is_word(const char *text)
{
    return *text && !isdigit((unsigned char)*text) && !text[word_length(text)];
}

bool is_reserved_word(const char *text)
{
    return keyword_find(slice_of(text));
}

static int lex_word(const struct lexer *lexer, struct token *token)
{
    token->source.length = word_length(lexer->at);
    token->kind = TOKEN_NAME;
    const struct keyword *keyword = keyword_find(token->source);
    if (!keyword)
        return 0;
    if (keyword->mistake)
        return lex_fail(lexer, "%s", keyword->mistake);
    token->kind = keyword->op ? TOKEN_OPERATOR : TOKEN_CONSTANT;
    token->op = keyword->op;
    token->value = keyword->value;
    return 0;
}

static bool is_size_unit(struct slice word)
{
    AUTO_FREE char *one = xasprintf("1 %.*s", (int)word.length, word.data);
    struct error ignored;
    int64_t bytes;
    return word.length && parse_size(one, &bytes, &ignored) == 0;
}

static int lex_size(const struct lexer *lexer, struct token *token)
{
    AUTO_FREE char *text = xstrndup(token->source.data, token->source.length);
    int64_t bytes;
    /* The model 2080ti reads as that many TiB. */
    if (parse_size(text, &bytes, lexer->err) < 0)
        return lex_fail(lexer, "as a size, %s; if it is text, write \"%s\"", lexer->err->text,
                        excerpt(token->source).text);
    token->kind = TOKEN_SIZE;
    token->value = value_integer(bytes);
    return 0;
}

static int lex_number(const struct lexer *lexer, struct token *token)
{
    token->source.length = number_length(lexer->at);
    const char *end = lexer->at + token->source.length;
    struct slice unit = { skip_spaces(end), word_length(skip_spaces(end)) };
    if (is_size_unit(unit)) {
        token->source = slice_span(token->source, unit);
        return lex_size(lexer, token);
    }
    if (is_word_byte(*end)) {
        struct excerpt word = excerpt(slice_span(token->source, unit));
        return lex_fail(lexer,
                        "'%s' is neither a number nor a size such as 24G; "
                        "if it is text, write \"%s\"",
                        word.text, word.text);
    }
    token->kind = TOKEN_CONSTANT;
    token->value = number_read(token->source);
    if (token->value.type == VALUE_ERROR)
        return lex_fail(lexer, "the number %s is too large", excerpt(token->source).text);
    return 0;
}

static int lex_string(const struct lexer *lexer, struct token *token)
{
    const char *end = lexer->at + 1;
    while (*end && *end != '"')
        end += *end == '\\' && end[1] ? 2 : 1;
    if (!*end)
        return lex_fail(lexer, "this text is never closed; end it with '\"'");
    token->kind = TOKEN_STRING;
    token->source.length = (size_t)(end + 1 - lexer->at);
    return 0;
}

static int refuse_character(const struct lexer *lexer)
{
    if (*lexer->at == '\'') {
        struct slice inside = { lexer->at + 1, strcspn(lexer->at + 1, "'") };
        return lex_fail(lexer, "text goes in double quotes, not single ones; write \"%s\"",
                        excerpt(inside).text);
    }
    uint32_t code;
    size_t length = utf8_decode(lexer->at, strlen(lexer->at), &code);
    if (length == 0 || code < ' ')
        return lex_fail(lexer, "the byte 0x%02X has no meaning here; remove it",
                        (unsigned char)*lexer->at);
    return lex_fail(lexer, "'%s' has no meaning here; text goes in plain double quotes (\")",
                    excerpt((struct slice){ lexer->at, length }).text);
}

static int lex_symbol(const struct lexer *lexer, struct token *token)
{
    for (const struct symbol *symbol = symbols; symbol < symbols + COUNT_OF(symbols); symbol++) {
        size_t length = strlen(symbol->text);
        if (strncmp(lexer->at, symbol->text, length) != 0)
            continue;
        if (symbol->mistake)
            return lex_fail(lexer, "%s", symbol->mistake);
        token->kind = TOKEN_OPERATOR;
        token->op = symbol->op;
        token->source.length = length;
        return 0;
    }
    if (!strchr("()[]{},.?:", *lexer->at))
        return refuse_character(lexer);
    token->kind = TOKEN_PUNCTUATION;
    token->source.length = 1;
    return 0;
}

static int lex_token(const struct lexer *lexer, struct token *token)
{
    *token = (struct token){ .kind = TOKEN_END, .source = { lexer->at, 0 } };
    if (!*lexer->at)
        return 0;
    if (number_length(lexer->at))
        return lex_number(lexer, token);
    if (is_word_byte(*lexer->at))
        return lex_word(lexer, token);
    if (*lexer->at == '"')
        return lex_string(lexer, token);
    return lex_symbol(lexer, token);
}

int lex(const char *source, struct token **ret_tokens, struct error *err)
{
    struct lexer lexer = { source, source, err };
    AUTO_FREE struct token *tokens = NULL;
    size_t count = 0;
    struct token token;
    do {
        lexer.at = skip_spaces(lexer.at);
        if (lex_token(&lexer, &token) < 0)
            return -EINVAL;
        APPEND(tokens, count) = token;
        lexer.at += token.source.length;
    } while (token.kind != TOKEN_END);
    *ret_tokens = TAKE(tokens);
    return 0;
}

char *token_unquote(const struct token *token)
{
    static const char escapes[] = "\"\\nt", meanings[] = "\"\\\n\t";
    struct strbuf text = { 0 };
    const char *end = token->source.data + token->source.length - 1;
    for (const char *at = token->source.data + 1; at < end; at++) {
        /* Any other backslash stays, so that "\d" reaches regexp() as typed. */
        const char *escape = *at == '\\' ? strchr(escapes, at[1]) : NULL;
        strbuf_add(&text, escape ? &meanings[escape - escapes] : at, 1);
        at += escape != NULL;
    }
    return strbuf_take(&text);
}
