#include "match/value.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

struct slice slice_of(const char *text)
{
    return (struct slice){ text, strlen(text) };
}

bool slice_equal(struct slice a, struct slice b)
{
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

int slice_compare_folded(struct slice a, struct slice b)
{
    int order = strncasecmp(a.data, b.data, MIN(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

bool slice_is(struct slice slice, const char *word)
{
    return slice_compare_folded(slice, slice_of(word)) == 0;
}

struct slice slice_span(struct slice first, struct slice last)
{
    return (struct slice){ first.data, (size_t)(last.data - first.data) + last.length };
}

struct value value_undefined(void)
{
    return (struct value){ .type = VALUE_UNDEFINED };
}

struct value value_error(const char *cause)
{
    return (struct value){ .type = VALUE_ERROR, .fault = { .cause = cause } };
}

struct value value_boolean(bool truth)
{
    return (struct value){ .type = VALUE_BOOLEAN, .integer = truth };
}

struct value value_integer(int64_t integer)
{
    return (struct value){ .type = VALUE_INTEGER, .integer = integer };
}

struct value value_real(double real)
{
    if (!isfinite(real))
        return value_error("overflows");
    return (struct value){ .type = VALUE_REAL, .real = real };
}

struct value value_string(struct slice string)
{
    return (struct value){ .type = VALUE_STRING, .string = string };
}

bool value_is_number(struct value value)
{
    return value.type == VALUE_BOOLEAN || value.type == VALUE_INTEGER || value.type == VALUE_REAL;
}

bool value_is_true(struct value value)
{
    return value.type == VALUE_BOOLEAN && value.integer;
}

bool value_is_false(struct value value)
{
    return value.type == VALUE_BOOLEAN && !value.integer;
}

struct value value_truth(struct value value)
{
    if (value.type == VALUE_UNDEFINED || value.type == VALUE_ERROR)
        return value;
    if (!value_is_number(value))
        return value_error("uses text or a list where true or false is needed");
    return value_boolean(value.type == VALUE_REAL ? value.real != 0 : value.integer != 0);
}

const char *value_type_name(enum value_type type)
{
    static const char *const names[] = {
        [VALUE_UNDEFINED] = "undefined", [VALUE_ERROR] = "an error", [VALUE_BOOLEAN] = "a boolean",
        [VALUE_INTEGER] = "a number",    [VALUE_REAL] = "a number",  [VALUE_STRING] = "text",
        [VALUE_LIST] = "a list",
    };
    return names[type];
}

static const char *skip_digits(const char *at)
{
    while (isdigit((unsigned char)*at))
        at++;
    return at;
}

size_t number_length(const char *text)
{
    if (!isdigit((unsigned char)text[*text == '.']))
        return 0;
    const char *end = skip_digits(text);
    if (*end == '.')
        end = skip_digits(end + 1);
    if (*end == 'e' || *end == 'E') {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        if (isdigit((unsigned char)*exponent))
            end = skip_digits(exponent);
    }
    return (size_t)(end - text);
}

/* The user's locale may write a comma for the point. */
static double read_real(const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    assert(plain);
    double real = strtod_l(text, NULL, plain);
    freelocale(plain);
    return real;
}

struct value number_read(struct slice number)
{
    AUTO_FREE char *text = xstrndup(number.data, number.length);
    if (strpbrk(text, ".eE"))
        return value_real(read_real(text));
    errno = 0;
    int64_t integer = strtoll(text, NULL, 10);
    return errno ? value_error("overflows") : value_integer(integer);
}
