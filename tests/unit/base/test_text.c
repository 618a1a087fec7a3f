#include "unit.h"

#include <unistd.h>

#include "base/os/lines.h"
#include "base/random.h"
#include "base/text/escape.h"
#include "base/text/utf8.h"

static void test_any_bytes_survive_json(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char text[9] = { 0 };
        for (size_t i = random_below(&seed, sizeof text); i-- > 0;)
            text[i] = (char)(1 + random_below(&seed, 255));
        AUTO_JSON json_t *sent = json_from_text(text);
        AUTO_STRBUF struct strbuf wire = { 0 };
        json_write(&wire, sent, 0);
        AUTO_JSON json_t *received = json_loads(wire.data, JSON_DECODE_ANY, NULL);
        AUTO_FREE char *back = json_to_text(received);
        assert_string_equal(back, text);
    }
}

static void test_a_nul_cannot_be_smuggled_in(void **state)
{
    AUTO_JSON json_t *json = json_from_bytes("a\0b", 3);
    assert_string_equal(json_get_string(json, "base64"), "YQBi");
    assert_null(json_to_text(json));
}

static void test_huge_figures_saturate(void **state)
{
    AUTO_JSON json_t *json = json_pack("{sf sf}", "high", 1e308, "low", -1e308);
    assert_int_equal(json_get_scaled(json, "high", 1000), INT64_C(1) << 62);
    assert_int_equal(json_get_scaled(json, "low", 1000), -(INT64_C(1) << 62));
}

static void test_what_is_not_utf8(void **state)
{
    const char *const wrong[] = { "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82" };
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(utf8_valid(wrong[i], strlen(wrong[i])));
    assert_int_equal(utf8_cut("a\xE2\x82\xAC", 3), 1);
}

static void test_escaping(void **state)
{
    AUTO_FREE char *text = escape_text("\xC3\xA9\033[m\xC2\x9B\n");
    assert_string_equal(text, "\xC3\xA9\\x1b[m\\xc2\\x9b\\n");
    char *words[] = { "echo", "", "a b", "it's", "\t\\" };
    AUTO_FREE char *line = escape_command(&(struct strv){ words, COUNT_OF(words) });
    assert_string_equal(line, "echo '' 'a b' 'it'\\''s' $'\\t\\\\'");
}

static void test_lines_arrive_in_any_pieces(void **state)
{
    static const char stream[] = "{\"n\":1}\nnonsense\n{\"n\":2}\r\n{\"n\":";
    AUTO(lines_free) struct lines lines = { 0 };
    int64_t numbers[3] = { 0 };
    int ends[2], count = 0;
    assert_int_equal(pipe(ends), 0);
    for (const char *byte = stream; *byte; byte++) {
        assert_int_equal(write(ends[1], byte, 1), 1);
        assert_int_equal(lines_fill(&lines, ends[0], 40), 0);
        for (json_t *value; count < 3 && lines_next(&lines, &value); json_decref(value))
            numbers[count++] = json_get_figure(value, "n");
    }
    assert_memory_equal(numbers, ((int64_t[]){ 1, -1, 2 }), sizeof numbers);
    close(ends[1]);
    assert_int_equal(lines_fill(&lines, ends[0], 40), -ECONNRESET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_bytes_survive_json),
        cmocka_unit_test(test_a_nul_cannot_be_smuggled_in),
        cmocka_unit_test(test_huge_figures_saturate),
        cmocka_unit_test(test_what_is_not_utf8),
        cmocka_unit_test(test_escaping),
        cmocka_unit_test(test_lines_arrive_in_any_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
