/* Single words: sizes, spans, numbers, times, signals, addresses, tags, and their escaping. */
#include <signal.h>

#include "base/clock.h"
#include "base/os/address.h"
#include "base/text/escape.h"
#include "base/text/signame.h"
#include "base/text/utf8.h"
#include "fuzz.h"
#include "gitlab/runner/plan.h"
#include "model/needs.h"
#include "ui/web/guard.h"

#define NOW_MS INT64_C(1800000000000)
#define YEAR_10000_MS INT64_C(253402300800000)

static const struct unit {
    int (*parse)(const char *text, int64_t *ret, struct error *err);
    struct short_text (*format)(int64_t value);
    int64_t max;
} units[] = {
    { parse_size, format_size_exact, SIZE_LIMIT },
    { parse_span, format_span_exact, SPAN_LIMIT_MS },
    { parse_cpus, format_milli, CPU_LIMIT_MILLI },
};

static void try_unit(const struct unit *unit, const char *text)
{
    int64_t value, again = -1;
    struct error err;
    if (unit->parse(text, &value, &err) < 0)
        return;
    assert(value >= 0 && value <= unit->max);
    unit->parse(unit->format(value).text, &again, &err);
    assert(again == value);
}

static void try_numbers(const char *text)
{
    int64_t value;
    struct error err;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        try_unit(&units[i], text);
    if (parse_decimal(text, WHOLE_CARD, WHOLE_CARD, &value, &err) == 0)
        assert(value >= 0 && value <= WHOLE_CARD);
    if (quantity_parse(text, 1000, CPU_LIMIT_MILLI, &value, &err) == 0)
        assert(value >= 0 && value <= CPU_LIMIT_MILLI);
    if (parse_since(text, NOW_MS, &value, &err) == 0)
        assert(value >= 0 && value < YEAR_10000_MS + 2 * DAY_MS);
}

static void try_names(const char *text)
{
    AUTO_JSON json_t *need = NULL;
    const char *key;
    union address address;
    int signal;
    struct error err;
    tag_needs_parse(text, &key, &need, &err);
    if (parse_signal(text, &signal, &err) == 0)
        assert(signal > 0 && signal < NSIG);
    if (address_parse(text, &address, &err) == 0)
        free(address_for_visitors(&address));
    guard_knows_host(&(struct guard){ .loopback = true }, text);
}

static void try_encodings(const char *text)
{
    AUTO_JSON json_t *json = json_from_text(text);
    AUTO_FREE char *again = json_to_text(json);
    assert(again && strcmp(again, text) == 0);
    AUTO_JSON json_t *wrapped = json_pack("{ss*}", "base64", text);
    free(json_to_text(wrapped));
    AUTO_FREE char *shown = escape_text(text);
    assert(utf8_valid(shown, strlen(shown)) && !strpbrk(shown, "\033\r\n"));
    free(escape_command(&(struct strv){ &again, 1 }));
}

void fuzz(const char *input, size_t size)
{
    (void)size;
    try_numbers(input);
    try_names(input);
    try_encodings(input);
}
