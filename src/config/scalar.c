#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "config/setting.h"

/* Above any real card's, and below the "86" that compilers write for 8.6. */
enum { CAPABILITY_MAX_TENTHS = 299 };

static int parse_capability(const char *text, int64_t *ret_tenths, struct error *err)
{
    int64_t milli;
    if (parse_decimal(text, 1000, CAPABILITY_MAX_TENTHS * 100, &milli, err) < 0 || milli < 1000 ||
        milli % 100 != 0)
        return error_set(err, EINVAL, "'%.60s' is not a compute capability; write one like 8.6",
                         text);
    *ret_tenths = milli / 100;
    return 0;
}

static struct short_text format_capability(int64_t tenths)
{
    return format_short("%" PRId64 ".%" PRId64, tenths / 10, tenths % 10);
}

static int parse_cards(const char *text, int64_t *ret, struct error *err)
{
    int result = parse_decimal(text, 1000, CARDS_MAX * 1000, ret, err);
    *ret *= WHOLE_CARD / 1000;
    return result;
}

static struct short_text format_cards(int64_t fractions)
{
    return format_milli(fractions / (WHOLE_CARD / 1000));
}

static int parse_weight(const char *text, int64_t *ret_milli, struct error *err)
{
    return parse_decimal(text, 1000, COUNTED_AMOUNT_MAX, ret_milli, err);
}

#define TEXT_DESCRIPTION "text, in quotes if it starts with a bracket or holds ': '"

const struct scalar_type scalar_cpus = { SCALAR_NUMBER, "a number of CPUs, such as 4", parse_cpus,
                                         format_milli, 1000 };
const struct scalar_type scalar_size = { SCALAR_NUMBER, "a size, such as 8G", parse_size,
                                         format_size_exact, 1 };
const struct scalar_type scalar_span = { SCALAR_NUMBER, "a time span, such as 1h30m", parse_span,
                                         format_span_exact, SECOND_MS };
const struct scalar_type scalar_count = { SCALAR_NUMBER, "a whole number", NULL, format_integer,
                                          1 };
const struct scalar_type scalar_capability = { SCALAR_NUMBER, "a compute capability, such as 8.6",
                                               parse_capability, format_capability, 10 };
const struct scalar_type scalar_cards = { SCALAR_NUMBER, "a number of cards, such as 4 or 0.5",
                                          parse_cards, format_cards, WHOLE_CARD };
const struct scalar_type scalar_weight = { SCALAR_NUMBER, "a number, such as 2 or 0.5",
                                           parse_weight, format_milli, 1000 };
const struct scalar_type scalar_word = { .kind = SCALAR_WORD };
const struct scalar_type scalar_truth = { .kind = SCALAR_TRUTH };
const struct scalar_type scalar_maybe = { .kind = SCALAR_MAYBE };
const struct scalar_type scalar_line = { SCALAR_TEXT, .description = TEXT_DESCRIPTION };
const struct scalar_type scalar_text = { SCALAR_TEXT, .description = TEXT_DESCRIPTION };

static int parse_number(const struct setting *setting, const char *text, int64_t *ret,
                        struct error *err)
{
    if (!setting->type->parse)
        return parse_integer(text, setting->positive, setting->max, ret, err);
    if (setting->type->parse(text, ret, err) < 0)
        return error_result(err);
    if (setting->positive && *ret == 0)
        return error_set(err, EINVAL, "it must be more than 0; raise it, or leave the key out");
    return 0;
}

/* What is stored for the row's first word. */
static unsigned first_word(const struct setting *setting)
{
    return setting->type->kind == SCALAR_MAYBE ? MAYBE_FALSE : 0;
}

static int parse_word(const struct setting *setting, const char *text, unsigned *ret,
                      struct error *err)
{
    static const char *const truths[] = { "no", "yes", "off", "on" };
    for (size_t i = 0; setting->type->kind != SCALAR_WORD && i < COUNT_OF(truths); i++)
        if (strcasecmp(text, truths[i]) == 0)
            text = setting->words[i % 2];
    for (unsigned i = 0; setting->words[i]; i++) {
        if (strcasecmp(setting->words[i], text) == 0) {
            *ret = first_word(setting) + i;
            return 0;
        }
    }
    AUTO_STRBUF struct strbuf choices = { 0 };
    scalar_describe(setting, &choices);
    return error_set(err, EINVAL, "'%.60s' is not a choice; write %s", text, strbuf_text(&choices));
}

static int parse_text(const struct setting *setting, const char *text, char **ret,
                      struct error *err)
{
    if (setting->type == &scalar_line && strpbrk(text, "\t\n"))
        return error_set(err, EINVAL, "the text holds a tab or a line break; use a space");
    if (strlen(text) > (size_t)setting->max)
        return error_set(err, EINVAL, "the text is over %" PRId64 " bytes; shorten it",
                         setting->max);
    free(*ret);
    *ret = xstrdup(text);
    return 0;
}

int scalar_parse(const struct setting *setting, const char *text, void *storage, struct error *err)
{
    if (setting->type->kind == SCALAR_NUMBER)
        return parse_number(setting, text, storage, err);
    if (setting->type->kind == SCALAR_TEXT)
        return parse_text(setting, text, storage, err);
    return parse_word(setting, text, storage, err);
}

bool scalar_is_set(const struct setting *setting, const void *storage)
{
    if (setting->type->kind == SCALAR_NUMBER)
        return *(const int64_t *)storage != 0;
    if (setting->type->kind == SCALAR_TEXT)
        return *(char *const *)storage != NULL;
    return *(const unsigned *)storage != 0;
}

char *scalar_to_text(const struct setting *setting, const void *storage)
{
    if (setting->type->kind == SCALAR_NUMBER)
        return xstrdup(setting->type->format(*(const int64_t *)storage).text);
    if (setting->type->kind == SCALAR_TEXT)
        return xstrdup(*(char *const *)storage);
    return xstrdup(setting->words[*(const unsigned *)storage - first_word(setting)]);
}

json_t *scalar_to_json(const struct setting *setting, const void *storage)
{
    if (setting->type->kind == SCALAR_NUMBER)
        return json_from_scaled(*(const int64_t *)storage, setting->type->json_scale);
    if (setting->type->kind == SCALAR_TRUTH || setting->type->kind == SCALAR_MAYBE)
        return json_boolean(*(const unsigned *)storage > first_word(setting));
    AUTO_FREE char *text = scalar_to_text(setting, storage);
    return json_from_text(text);
}

void scalar_describe(const struct setting *setting, struct strbuf *out)
{
    if (!setting->words) {
        strbuf_puts(out, setting->type->description);
        return;
    }
    for (const char *const *word = setting->words; *word; word++)
        strbuf_printf(out, "%s%s", word == setting->words ? "" : word[1] ? ", " : " or ", *word);
}
