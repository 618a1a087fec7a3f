#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "config/setting.h"

/* Above any real card's, and below the "86" that compilers write for 8.6. */
enum { CAPABILITY_MAX_TENTHS = 299 };

struct number_unit {
    int (*parse)(const char *text, int64_t *ret, struct error *err);
    struct short_text (*format)(int64_t value);
    int64_t json_scale;
};

static int parse_number(const struct setting *setting, const char *text, void *storage,
                        struct error *err)
{
    int64_t *number = storage;
    if (setting->type->unit->parse(text, number, err) < 0)
        return error_result(err);
    if (setting->positive && *number == 0)
        return error_set(err, EINVAL, "it must be more than 0; raise it, or leave the key out");
    return 0;
}

static int parse_count(const struct setting *setting, const char *text, void *storage,
                       struct error *err)
{
    return parse_integer(text, setting->positive, setting->max, storage, err);
}

static struct short_text format_count(int64_t count)
{
    return format_short("%" PRId64, count);
}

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

static bool number_is_set(const void *storage)
{
    return *(const int64_t *)storage != 0;
}

static char *number_to_text(const struct setting *setting, const void *storage)
{
    return xstrdup(setting->type->unit->format(*(const int64_t *)storage).text);
}

static json_t *number_to_json(const struct setting *setting, const void *storage)
{
    return json_from_scaled(*(const int64_t *)storage, setting->type->unit->json_scale);
}

#define NUMBER_TYPE(what, parser, ...)                                                             \
    {                                                                                              \
        .description = (what), .parse = (parser), .is_set = number_is_set,                         \
        .to_text = number_to_text, .to_json = number_to_json,                                      \
        .unit = &(const struct number_unit){ __VA_ARGS__ },                                        \
    }

const struct scalar_type scalar_cpus =
    NUMBER_TYPE("a number of CPUs, such as 4", parse_number, parse_cpus, format_milli, 1000);
const struct scalar_type scalar_size =
    NUMBER_TYPE("a size, such as 8G", parse_number, parse_size, format_size_exact, 1);
const struct scalar_type scalar_span = NUMBER_TYPE("a time span, such as 1h30m", parse_number,
                                                   parse_span, format_span_exact, SECOND_MS);
const struct scalar_type scalar_count =
    NUMBER_TYPE("a whole number", parse_count, NULL, format_count, 1);
const struct scalar_type scalar_capability = NUMBER_TYPE(
    "a compute capability, such as 8.6", parse_number, parse_capability, format_capability, 10);

const struct scalar_type scalar_cards = NUMBER_TYPE(
    "a number of cards, such as 4 or 0.5", parse_number, parse_cards, format_cards, WHOLE_CARD);
const struct scalar_type scalar_weight =
    NUMBER_TYPE("a number, such as 2 or 0.5", parse_number, parse_weight, format_milli, 1000);

static int parse_word(const struct setting *setting, const char *text, void *storage,
                      struct error *err)
{
    for (unsigned i = 0; setting->words[i]; i++) {
        if (strcasecmp(setting->words[i], text) == 0) {
            *(unsigned *)storage = i;
            return 0;
        }
    }
    AUTO_STRBUF struct strbuf choices = { 0 };
    scalar_describe(setting, &choices);
    return error_set(err, EINVAL, "'%.60s' is not a choice; write %s", text, strbuf_text(&choices));
}

static bool word_is_set(const void *storage)
{
    return *(const unsigned *)storage != 0;
}

static char *word_to_text(const struct setting *setting, const void *storage)
{
    return xstrdup(setting->words[*(const unsigned *)storage]);
}

static json_t *string_to_json(const struct setting *setting, const void *storage)
{
    AUTO_FREE char *text = setting->type->to_text(setting, storage);
    return json_from_text(text);
}

const struct scalar_type scalar_word = {
    .parse = parse_word,
    .is_set = word_is_set,
    .to_text = word_to_text,
    .to_json = string_to_json,
};

static int parse_truth(const struct setting *setting, const char *text, void *storage,
                       struct error *err)
{
    static const char *const spellings[] = { "no", "yes", "off", "on" };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0)
            text = setting->words[i % 2];
    return parse_word(setting, text, storage, err);
}

static json_t *truth_to_json(const struct setting *setting, const void *storage)
{
    (void)setting;
    return json_boolean(word_is_set(storage));
}

const struct scalar_type scalar_truth = {
    .parse = parse_truth,
    .is_set = word_is_set,
    .to_text = word_to_text,
    .to_json = truth_to_json,
};

static int parse_maybe(const struct setting *setting, const char *text, void *storage,
                       struct error *err)
{
    int result = parse_truth(setting, text, storage, err);
    *(unsigned *)storage += MAYBE_FALSE;
    return result;
}

static char *maybe_to_text(const struct setting *setting, const void *storage)
{
    return xstrdup(setting->words[*(const unsigned *)storage == MAYBE_TRUE]);
}

static json_t *maybe_to_json(const struct setting *setting, const void *storage)
{
    (void)setting;
    return json_boolean(*(const unsigned *)storage == MAYBE_TRUE);
}

const struct scalar_type scalar_maybe = {
    .parse = parse_maybe,
    .is_set = word_is_set,
    .to_text = maybe_to_text,
    .to_json = maybe_to_json,
};

static int parse_text(const struct setting *setting, const char *text, void *storage,
                      struct error *err)
{
    if (strlen(text) > (size_t)setting->max)
        return error_set(err, EINVAL, "the text is over %" PRId64 " bytes; shorten it",
                         setting->max);
    char **stored = storage;
    free(*stored);
    *stored = xstrdup(text);
    return 0;
}

static int parse_line(const struct setting *setting, const char *text, void *storage,
                      struct error *err)
{
    if (strpbrk(text, "\t\n"))
        return error_set(err, EINVAL, "the text holds a tab or a line break; use a space");
    return parse_text(setting, text, storage, err);
}

static bool text_is_set(const void *storage)
{
    return *(char *const *)storage != NULL;
}

static char *text_to_text(const struct setting *setting, const void *storage)
{
    (void)setting;
    return xstrdup(*(char *const *)storage);
}

#define TEXT_TYPE(parser)                                                                          \
    {                                                                                              \
        .description = "text, in quotes if it starts with a bracket or holds ': '",                \
        .parse = (parser), .is_set = text_is_set, .to_text = text_to_text,                         \
        .to_json = string_to_json, .release = drop_pointer,                                        \
    }

const struct scalar_type scalar_line = TEXT_TYPE(parse_line);
const struct scalar_type scalar_text = TEXT_TYPE(parse_text);

void scalar_describe(const struct setting *setting, struct strbuf *out)
{
    if (!setting->words) {
        strbuf_puts(out, setting->type->description);
        return;
    }
    for (const char *const *word = setting->words; *word; word++)
        strbuf_printf(out, "%s%s", word == setting->words ? "" : word[1] ? ", " : " or ", *word);
}
