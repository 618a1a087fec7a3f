/* jansson is the judge of every answer. */
#include "base/json/json.h"
#include "base/json/json_quick.h"
#include "unit.h"

static void check(const char *text, size_t size)
{
    AUTO_JSON json_t *own = json_parse(text, size);
    AUTO_JSON json_t *expected = json_loadb(text, size, JSON_DECODE_ANY, NULL);
    if (expected ? !json_equal(own, expected) : own != NULL)
        fail_msg("misread: %.*s", (int)size, text);
    if (!own)
        return;
    AUTO_STRBUF struct strbuf written = { 0 };
    AUTO_STRBUF struct strbuf wanted = { 0 };
    json_write_compact(&written, own);
    json_write_line(&written, own);
    json_write(&wanted, expected, JSON_COMPACT);
    json_write(&wanted, expected, JSON_ENSURE_ASCII);
    assert_string_equal(written.data, wanted.data);
}

static const char *const samples[] = {
    "{\"id\":7,\"op\":\"submit\",\"params\":{\"env\":[\"A=\\\"b\\\"\\n\",\"\"],\"cpus\":0.5}}",
    "[null,true,false,{},[],-0,-12,1.25,-0.5e3,1E2,\"\\u0001\\u001f\x7f\\/\\b\\f\\r\\t\\\\\"]",
    "{\"é\":\"😀 \\ud83d\\ude00\",\"a\":1,\"a\":2,\"\\n\":\"\\u0000\"}",
    "[999999999999999999,9223372036854775807,-9223372036854775808]",
    "9223372036854775808",
    "[[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]",
    "{\"0123456789012345678901234567890123456789012345678901234567890123\":\"é\"}",
    " { \"spaced\" : [ 1 , 2 ] }\r\n",
};

static void test_samples_and_their_beginnings(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        for (size_t size = 0; size <= strlen(samples[i]); size++) {
            AUTO_FREE char *unterminated = xmemdup(samples[i], size ?: 1);
            check(unterminated, size);
        }
}

static void test_samples_with_bytes_changed(void **state)
{
    (void)state;
    static const char bytes[] = "\"\\{}[]:,-+.019eEun \n\x80\xc3\xed\xff";
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS(120000); round++) {
        AUTO_FREE char *text = xstrdup(samples[(size_t)round % COUNT_OF(samples)]);
        size_t size = strlen(text);
        for (int changes = 1 + rand_r(&seed) % 2; changes; changes--)
            text[(size_t)rand_r(&seed) % size] = bytes[(size_t)rand_r(&seed) % sizeof bytes];
        check(text, size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_samples_and_their_beginnings),
        cmocka_unit_test(test_samples_with_bytes_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
