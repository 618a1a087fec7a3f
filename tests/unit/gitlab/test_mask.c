#include "base/random.h"
#include "gitlab/common/mask.h"
#include "unit.h"

enum { TEXT_BYTES = 60, SECRETS = 3, ROUNDS = 20000 };

static void draw(uint64_t *seed, char *to, size_t length)
{
    for (size_t i = 0; i < length; i++)
        to[i] = "ab\n"[random_below(seed, 3)];
    to[length] = '\0';
}

static void hide_naively(const char *text, char secrets[SECRETS][8], struct strbuf *out)
{
    bool hidden[TEXT_BYTES] = { 0 };
    for (size_t i = 0; i < SECRETS; i++)
        for (const char *at = text; (at = strstr(at, secrets[i])); at++)
            memset(hidden + (at - text), true, strlen(secrets[i]));
    for (size_t i = 0; text[i]; i++)
        if (!hidden[i])
            strbuf_add(out, text + i, 1);
        else if (!i || !hidden[i - 1])
            strbuf_puts(out, "[MASKED]");
}

static void test_overlapping_secrets_in_any_pieces(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        AUTO(mask_free) struct mask mask = { 0 };
        AUTO_STRBUF struct strbuf expected = { 0 };
        AUTO_STRBUF struct strbuf got = { 0 };
        char text[TEXT_BYTES + 1], secrets[SECRETS][8];
        draw(&seed, text, TEXT_BYTES);
        for (size_t i = 0; i < SECRETS; i++) {
            draw(&seed, secrets[i], 2 + random_below(&seed, 6));
            mask_add_secret(&mask, secrets[i]);
        }
        for (size_t at = 0, size; at < TEXT_BYTES; at += size)
            mask_write(&mask, text + at, size = MIN(random_below(&seed, 5), TEXT_BYTES - at), &got);
        mask_flush(&mask, &got);
        hide_naively(text, secrets, &expected);
        assert_string_equal(got.data, expected.data);
    }
}

static void test_tokens_a_byte_at_a_time(void **state)
{
    const char *text = "glpat-a_B.1 gl glrt- ?X-Amz-Signature=a/b&c=d gldt-glpat-x";
    AUTO(mask_free) struct mask mask = { 0 };
    AUTO_STRBUF struct strbuf got = { 0 };
    mask_add_job(&mask, NULL, NULL);
    for (const char *it = text; *it; it++)
        mask_write(&mask, it, 1, &got);
    mask_flush(&mask, &got);
    assert_string_equal(got.data,
                        "glpat-[MASKED] gl glrt- ?X-Amz-Signature=[MASKED]&c=d gldt-[MASKED]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_overlapping_secrets_in_any_pieces),
        cmocka_unit_test(test_tokens_a_byte_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
