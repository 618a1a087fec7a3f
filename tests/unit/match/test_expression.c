/* The language apart from cards: values, precedence, refusals and limits. */
#include "unit.h"

#include "base/text/strbuf.h"
#include "match/evaluate.h"
#include "model/needs.h"

static const struct card no_properties;

static void describe(struct value value, struct strbuf *out)
{
    if (value.type == VALUE_BOOLEAN)
        strbuf_puts(out, value.integer ? "true" : "false");
    else if (value.type == VALUE_INTEGER)
        strbuf_printf(out, "%lld", (long long)value.integer);
    else if (value.type == VALUE_REAL)
        strbuf_printf(out, "%.1f", value.real);
    else if (value.type == VALUE_STRING)
        strbuf_printf(out, "'%.*s'", (int)value.string.length, value.string.data);
    else
        strbuf_puts(out, value.type == VALUE_ERROR ? "error" : value_type_name(value.type));
}

static void assert_gives(const char *text, const char *expected)
{
    struct error err;
    struct expression *expression = NULL;
    if (expression_parse(text, &expression, &err) < 0)
        fail_msg("%s", err.text);
    AUTO_STRBUF struct strbuf result = { 0 };
    describe(expression_evaluate(expression, &no_properties), &result);
    expression_free(expression);
    assert_string_equal(strbuf_text(&result), expected);
}

static void assert_refused(const char *text, const char *message)
{
    struct error err;
    struct expression *expression = NULL;
    assert_int_equal(expression_parse(text, &expression, &err), -EINVAL);
    assert_null(expression);
    assert_contains(err.text, message);
}

struct expression_case {
    const char *name; /* the expression */
    const char *expected;
};

/* As HTCondor 25.7 gives them, with x missing. */
static const struct expression_case htcondor_results[] = {
    { "\"abc\"==\"ABC\"", "true" },
    { "\"a\"<\"B\"", "true" },
    { "1==1.0", "true" },
    { "true==1", "true" },
    { "1&&true", "true" },
    { "x=?=undefined", "true" },
    { "x=!=1", "true" },
    { "x||true", "true" },
    { "true||error", "true" },
    { "isUndefined(x)", "true" },
    { "regexp(\"3090\",\"RTX 3090\")", "true" },
    { "regexp(\"rtx\",\"RTX 3090\",\"i\")", "true" },
    { "stringListMember(\"a\",\"a, b\")", "true" },
    { "stringListIMember(\"A\",\"a,b\")", "true" },
    { "stringListMember(\"RTX 3090\",\"RTX 3090,T4\",\",\")", "true" },
    { "member(\"A\",{\"a\"})", "true" },
    { "\"abc\"=?=\"ABC\"", "false" },
    { "1=?=1.0", "false" },
    { "\"a\"=?=1", "false" },
    { "x&&false", "false" },
    { "false&&error", "false" },
    { "regexp(\"rtx\",\"RTX 3090\")", "false" },
    { "8.10>8.9", "false" },
    { "stringListMember(x,\"a\")", "false" },
    { "stringListMember(\"A\",\"a,b\")", "false" },
    { "stringListMember(\"RTX 3090\",\"RTX 3090,T4\")", "false" },
    { "x==1", "undefined" },
    { "x==undefined", "undefined" },
    { "!x", "undefined" },
    { "x+1", "undefined" },
    { "x&&true", "undefined" },
    { "x||false", "undefined" },
    { "x?1:2", "undefined" },
    { "ifThenElse(x,1,2)", "undefined" },
    { "regexp(\"a\",x)", "undefined" },
    { "\"a\"==1", "error" },
    { "\"a\"+\"b\"", "error" },
    { "\"a\"&&true", "error" },
    { "1/0", "error" },
    { "error||true", "error" },
    { "regexp(\"(\",\"a\")", "error" },
    { "7/2", "3" },
    { "-7/2", "-3" },
    { "7/2.0", "3.5" },
    { "2*x?:3", "6" },
};

static const struct expression_case precedence[] = {
    { "!x ?: true", "false" },
    { "-2 ?: 3", "-2" },
    { "x ?: x ?: -1", "-1" },
    { "x ?: {4, 5}[1]", "5" },
    { "!0 * 5", "5" },
    { "1 + 2 * 3 - 4", "3" },
    { "(1 + 2) * 3", "9" },
    { "8 - 4 - 2", "2" },
    { "1 << 1 + 1", "4" },
    { "3 < 1 << 2", "true" },
    { "0 == 1 < 0", "true" },
    { "1 & 1 == 1", "error" },
    { "3 ^ 1 & 2", "3" },
    { "1 | 1 ^ 1", "1" },
    { "0 && 0 | 1", "false" },
    { "true || false && false", "true" },
    { "false && error || true", "true" },
    { "false || true ? 1 : 2", "1" },
    { "true ? 1 : false ? 2 : 3", "1" },
};

static const struct expression_case values[] = {
    { "4G", "4294967296" },
    { "1.5 GiB == 1536m", "true" },
    { "1e3 + .5", "1000.5" },
    { "TRUE Is true && 1 ISNT 2", "true" },
    { "error =?= 1/0", "true" },
    { "x == error", "error" },
    { "x && \"a\"", "error" },
    { "\"a\" ? 1 : 2", "error" },
    { "IFTHENELSE(0, error, \"b\")", "'b'" },
    { "isError(1/0.0)", "true" },
    { "\"a\\\"b\\\\\"", "'a\"b\\'" },
    { "\"a\" < \"ab\"", "true" },
    { "1 <= 1 && 1 >= 1 && 1 != 2 && 2 > 1", "true" },
    { "~5", "-6" },
    { "-7 % 4", "-3" },
    { "-8 >> 1", "-4" },
    { "-1 >>> 63", "1" },
    { "1 << 64", "error" },
    { "1 % 0", "error" },
    { "9223372036854775807 + 1", "error" },
    { "(-9223372036854775807 - 1) / -1", "error" },
    { "(-9223372036854775807 - 1) % -1", "0" },
    { "-(-9223372036854775807 - 1)", "error" },
    { "1e308 * 10", "error" },
    { "{{1}, {2, 3}}[1][0]", "2" },
    { "{1}[1]", "error" },
    { "{1}[-1]", "error" },
    { "member(2, {\"a\", x, 1 + 1})", "true" },
    { "member(2, {})", "false" },
    { "member(x, {1})", "undefined" },
    { "member(1, 1)", "error" },
    { "stringListMember(\"b c\", \"a; b c \", \";\")", "true" },
    { "stringListMember(1, \"1\")", "error" },
    { "regexp(\"\\b\\d{4}$\", \"RTX 3090\")", "true" },
    { "regexp(\"\\\\d\", \"T4\")", "true" },
    { "regexp(3090, \"3090\")", "error" },
    { "regexp(\"^(a+)+$\", \"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!\")", "error" },
};

static void test_value(void **state)
{
    const struct expression_case *row = *state;
    assert_gives(row->name, row->expected);
}

static const struct expression_case refusals[] = {
    { " ", "is empty" },
    { "capability = 8", "at character 12: a single '=' does not compare; write '=='" },
    { "\"é\" = 8", "at character 5:" },
    { "capability => 8", "write '>='" },
    { "name == 'Tesla T4'", "write \"Tesla T4\"" },
    { "name == “T4”", "plain double quotes" },
    { "name == \"T4\\", "at character 9: this text is never closed" },
    { "name == GeForce RTX 3090", "write \"GeForce RTX 3090\"" },
    { "name == 2080ti", "write \"2080ti\"" },
    { "a AND b", "write '&&'" },
    { "a or b", "write '||'" },
    { "index in {0, 1}", "write member(" },
    { "regex(\"a\", name)", "no function 'regex'; the nearest is regexp(" },
    { "regexp(\"a\")", "too few arguments" },
    { "isUndefined(a, b)", "too many arguments" },
    { "a && (b || c", "at character 6: this '(' is never closed; add ')'" },
    { "member(a, {1, 2)", "at character 11: this '{' is never closed" },
    { "a || b)", "at character 7: this ')' has no opening" },
    { "capability >=", "at its end: a value is missing after '>='" },
    { "&& a", "a value is missing before '&&'" },
    { "a > 1, b > 2", "join tests with &&" },
    { "a ? b", "has no ':'" },
    { "gpu.name", "remove 'gpu.'" },
    { "TARGET.", "a property is missing" },
    { "9223372036854775808", "too large" },
    { "1e999", "too large" },
    { "mem > 99999999T", "too large" },
    { "mem >= 24", "24 has no unit, and mem is in bytes; write 24G" },
    { "true && TARGET.Mem > 20000", "write 20000M" },
    { "10.5 < (mem)", "write 10.5G" },
    { "GlobalMemoryMb >= 24G", "write 24576, or compare mem with 24G" },
};

static void test_refusal(void **state)
{
    const struct expression_case *row = *state;
    assert_refused(row->name, row->expected);
}

enum { DEEPEST = EXPRESSION_MAX_DEPTH };

/* The text is `before` and `after`, each repeated, around a 1. */
static const struct limit_case {
    const char *name, *before, *after;
    int repeats;
    const char *result, *refusal;
} limits[] = {
    { "deepest brackets", "(", ")", DEEPEST, .result = "1" },
    { "deepest of every level", "0||1&&1|1^1&1==1<1<<1+1*(", ")", DEEPEST, .result = "error" },
    { "brackets too deep", "(", ")", DEEPEST + 1, .refusal = "nested more than 64" },
    { "signs too deep", "-", "", 16000, .refusal = "nested" },
    { "lists too deep", "{", "}", 8000, .refusal = "nested" },
    { "subscripts too deep", "x[", "]", 5000, .refusal = "nested" },
    { "conditions too deep", "0?0:", "", 4000, .refusal = "nested" },
    { "signed fallbacks too deep", "x?:-", "", 4000, .refusal = "nested" },
    { "long chain of ||", "x||", "", 5000, .result = "true" },
    { "long sum", "1+", "", 8000, .result = "8001" },
    { "long chain of ?:", "x?:", "", 5000, .result = "1" },
    { "long chain of subscripts", "", "[0]", 5000, .result = "error" },
    { "many plain searches", "regexp(\"T4\",\"RTX 3090\")||", "", 600, .result = "true" },
    { "searches share one bound", "regexp(\"^(a+)+$\",\"aaaaaaaaaaaa!\")||", "", 400,
      .result = "error" },
    { "longest text", " ", "", GPU_WHERE_MAX_BYTES - 1, .result = "1" },
    { "text too long", " ", "", GPU_WHERE_MAX_BYTES, .refusal = "over 16384 bytes" },
};

static void test_limit(void **state)
{
    const struct limit_case *row = *state;
    AUTO_STRBUF struct strbuf text = { 0 };
    for (int i = 0; i < row->repeats; i++)
        strbuf_puts(&text, row->before);
    strbuf_puts(&text, "1");
    for (int i = 0; i < row->repeats; i++)
        strbuf_puts(&text, row->after);
    if (row->result)
        assert_gives(text.data, row->result);
    else
        assert_refused(text.data, row->refusal);
}

int main(void)
{
    int failures = 0;
    RUN_TABLE(failures, test_value, htcondor_results);
    RUN_TABLE(failures, test_value, precedence);
    RUN_TABLE(failures, test_value, values);
    RUN_TABLE(failures, test_refusal, refusals);
    RUN_TABLE(failures, test_limit, limits);
    return failures != 0;
}
