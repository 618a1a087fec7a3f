/* Random tokens: whatever is typed is refused or evaluated, with a message fit to print. */
#include "unit.h"

#include "base/text/units.h"
#include "base/text/utf8.h"
#include "match/match.h"

enum { ROUNDS = 20000, MOST_PAIRS = 5 };

/* clang-format off */
static const char *const operands[] = {
    "0", "1", "-1", "63", "8.6", "1e308", "9223372036854775807", "24G", "true", "undefined", "error",
    "name", "mem", "MY.Id", "x", "\"\"", "\"RTX\"", "\"(\"", "{}", "{x, 1}", "{1}[0]", "!x", "~1",
    "(x ? 1 : 2)", "regexp(name, name)", "member(x, {})", "stringListMember(name, \", \")",
};
static const char *const infixes[] = {
    "||", "&&", "|", "^", "&", "==", "!=", "=?=", " isnt ", "<", ">=", "<<", ">>", ">>>", "+", "-",
    "*", "/", "%", "?:",
};
static const char *const noise[] = {
    "(", ")", "[", "]", "{", "}", ",", ".", "?", ":", "=", "\"", "'", "\\", " ", "\n", "é", "\xff",
    "regexp(", "ifThenElse(", "f(", "TARGET.", " and ", "e", "G", "",
};
/* clang-format on */

static const struct card card = { .name = "GeForce RTX 3090", .uuid = "GPU-1", .mem = 24 * GIB };

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

#define PICK(seed, words) ((words)[below((seed), COUNT_OF(words))])

/* Mostly well formed, or hardly any would get past the parser. */
static void stir(unsigned *seed, struct strbuf *out)
{
    size_t length = 2 * below(seed, MOST_PAIRS) + 1;
    for (size_t i = 0; i < length; i++) {
        while (below(seed, 6) == 0)
            strbuf_puts(out, PICK(seed, noise));
        if (below(seed, 20) != 0)
            strbuf_puts(out, i % 2 ? PICK(seed, infixes) : PICK(seed, operands));
    }
}

static void assert_printable(const char *message)
{
    assert_true(utf8_valid(message, strlen(message)));
    assert_null(strchr(message, '\n'));
}

static bool try_filter(const struct card_filter *filter)
{
    struct error err;
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    if (matcher_compile(filter, &matcher, &err) < 0) {
        assert_int_equal(err.code, EINVAL);
        assert_printable(err.text);
        return false;
    }
    AUTO_STRBUF struct strbuf hint = { 0 };
    matcher_hint(matcher, &card, 1, &hint);
    assert_printable(strbuf_text(&hint));
    assert_false(matcher_accepts(matcher, &card) && hint.length);
    return true;
}

static const struct soup_case {
    const char *name;
    unsigned seed;
    bool as_model;
} soups[] = {
    { "as an expression", 1, false },
    { "as a model", 2, true },
};

static void test_soup(void **state)
{
    const struct soup_case *row = *state;
    unsigned seed = row->seed;
    int compiled = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct strbuf soup = { 0 };
        stir(&seed, &soup);
        AUTO_FREE char *text = strbuf_take(&soup);
        compiled += try_filter(row->as_model ? &(struct card_filter){ .model = text }
                                             : &(struct card_filter){ .where = text });
    }
    assert_in_range(compiled, ROUNDS / 10, ROUNDS - 1);
}

int main(void)
{
    int failures = 0;
    RUN_TABLE(failures, test_soup, soups);
    return failures != 0;
}
