#include "base/json/json_quick.h"

#include <ctype.h>
#include <string.h>

#include "base/json/json.h"
#include "base/text/utf8.h"

enum { DEPTH_MAX = 16, KEY_MAX_BYTES = 63, DIGITS_MAX = 18 };

/* The short escapes: a letter, and what it stands for. */
static const char letters[] = "\"\\bfnrt", meanings[] = "\"\\\b\f\n\r\t";

static bool is_plain(char byte)
{
    return (unsigned char)byte >= ' ' && byte != '"' && byte != '\\';
}

struct cursor {
    const char *at, *end;
};

static bool skip(struct cursor *cursor, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(cursor->end - cursor->at) < length || memcmp(cursor->at, word, length) != 0)
        return false;
    cursor->at += length;
    return true;
}

/* Passes what needs no escape, and returns its length. */
static size_t skip_plain(struct cursor *cursor)
{
    const char *start = cursor->at, *at = start;
    while (at != cursor->end && is_plain(*at))
        at++;
    cursor->at = at;
    return (size_t)(at - start);
}

static json_t *string_if_utf8(const char *text, size_t size)
{
    return utf8_valid(text, size) ? json_stringn_nocheck(text, size) : NULL;
}

/* Each parser starts past the opening character, and returns NULL to give up. */
static json_t *parse_string(struct cursor *cursor)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    for (;;) {
        const char *start = cursor->at;
        size_t length = skip_plain(cursor);
        bool ends = skip(cursor, "\"");
        if (ends && !text.length)
            return string_if_utf8(start, length);
        strbuf_add(&text, start, length);
        if (ends)
            return string_if_utf8(text.data, text.length);
        const char *letter = skip(cursor, "\\") && cursor->at != cursor->end
                                 ? memchr(letters, *cursor->at++, sizeof letters - 1)
                                 : NULL;
        if (!letter)
            return NULL;
        strbuf_add(&text, &meanings[letter - letters], 1);
    }
}

static json_t *parse_number(struct cursor *cursor)
{
    const char *sign = cursor->at;
    bool negative = skip(cursor, "-");
    const char *start = cursor->at;
    json_int_t number = 0;
    for (; cursor->at != cursor->end && isdigit((unsigned char)*cursor->at); cursor->at++) {
        if (cursor->at - start == DIGITS_MAX || (cursor->at != start && !number))
            return NULL;
        number = number * 10 + (*cursor->at - '0');
    }
    if (!skip(cursor, "."))
        return cursor->at == start ? NULL : json_integer(negative ? -number : number);
    while (cursor->at != cursor->end && isdigit((unsigned char)*cursor->at))
        cursor->at++;
    return json_loadb(sign, (size_t)(cursor->at - sign), JSON_DECODE_ANY, NULL);
}

static bool parse_key(struct cursor *cursor, char ret[KEY_MAX_BYTES + 1])
{
    if (!skip(cursor, "\""))
        return false;
    const char *start = cursor->at;
    size_t length = skip_plain(cursor);
    if (length > KEY_MAX_BYTES || !utf8_valid(start, length))
        return false;
    memcpy(ret, start, length);
    ret[length] = '\0';
    return skip(cursor, "\":");
}

static json_t *parse_value(struct cursor *cursor, int depth);

static json_t *parse_object(struct cursor *cursor, int depth)
{
    AUTO_JSON json_t *object = json_object();
    for (bool first = true; !skip(cursor, "}"); first = false) {
        char key[KEY_MAX_BYTES + 1];
        if ((!first && !skip(cursor, ",")) || !parse_key(cursor, key) ||
            json_object_set_new_nocheck(object, key, parse_value(cursor, depth)) < 0)
            return NULL;
    }
    return TAKE(object);
}

static json_t *parse_array(struct cursor *cursor, int depth)
{
    AUTO_JSON json_t *array = json_array();
    for (bool first = true; !skip(cursor, "]"); first = false)
        if ((!first && !skip(cursor, ",")) ||
            json_array_append_new(array, parse_value(cursor, depth)) < 0)
            return NULL;
    return TAKE(array);
}

static json_t *parse_value(struct cursor *cursor, int depth)
{
    return depth == DEPTH_MAX      ? NULL
           : skip(cursor, "\"")    ? parse_string(cursor)
           : skip(cursor, "{")     ? parse_object(cursor, depth + 1)
           : skip(cursor, "[")     ? parse_array(cursor, depth + 1)
           : skip(cursor, "null")  ? json_null()
           : skip(cursor, "true")  ? json_true()
           : skip(cursor, "false") ? json_false()
                                   : parse_number(cursor);
}

json_t *json_parse(const char *text, size_t size)
{
    struct cursor cursor = { text, text + size };
    json_t *value = parse_value(&cursor, 0);
    if (!size || (value && cursor.at == cursor.end))
        return value;
    json_decref(value);
    return json_loadb(text, size, JSON_DECODE_ANY, NULL);
}

static void write_string(struct strbuf *out, const char *text, size_t size)
{
    strbuf_put(out, '"');
    for (struct cursor cursor = { text, text + size };; cursor.at++) {
        const char *start = cursor.at;
        strbuf_add(out, start, skip_plain(&cursor));
        if (cursor.at == cursor.end)
            break;
        const char *meaning = memchr(meanings, *cursor.at, sizeof meanings - 1);
        if (meaning)
            strbuf_add(out, (char[]){ '\\', letters[meaning - meanings] }, 2);
        else
            strbuf_printf(out, "\\u%04X", (unsigned)*cursor.at);
    }
    strbuf_put(out, '"');
}

static void write_integer(struct strbuf *out, json_int_t number)
{
    char digits[sizeof "-9223372036854775808"], *end = digits + sizeof digits, *at = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--at = '-';
    strbuf_add(out, at, (size_t)(end - at));
}

enum style { COMPACT, FOR_PRINTING };

static void write_text(struct strbuf *out, const char *text, size_t size, enum style style)
{
    size_t ascii = style == COMPACT ? size : 0;
    while (ascii < size && (unsigned char)text[ascii] < 0x80)
        ascii++;
    AUTO_JSON json_t *to_escape = ascii < size ? json_stringn_nocheck(text, size) : NULL;
    if (to_escape)
        json_write(out, to_escape, JSON_ENSURE_ASCII);
    else
        write_string(out, text, size);
}

static void write_separator(struct strbuf *out, char mark, enum style style)
{
    strbuf_put(out, mark);
    if (style == FOR_PRINTING)
        strbuf_put(out, ' ');
}

static void write_value(struct strbuf *out, const json_t *value, enum style style);

static void write_object(struct strbuf *out, json_t *object, enum style style)
{
    strbuf_put(out, '{');
    for (void *it = json_object_iter(object); it;) {
        const char *key = json_object_iter_key(it);
        write_text(out, key, strlen(key), style);
        write_separator(out, ':', style);
        write_value(out, json_object_iter_value(it), style);
        it = json_object_iter_next(object, it);
        if (it)
            write_separator(out, ',', style);
    }
    strbuf_put(out, '}');
}

static void write_array(struct strbuf *out, const json_t *array, enum style style)
{
    strbuf_put(out, '[');
    for (size_t i = 0, count = json_array_size(array); i < count; i++) {
        if (i)
            write_separator(out, ',', style);
        write_value(out, json_array_get(array, i), style);
    }
    strbuf_put(out, ']');
}

static void write_value(struct strbuf *out, const json_t *value, enum style style)
{
    if (json_is_string(value))
        write_text(out, json_string_value(value), json_string_length(value), style);
    else if (json_is_integer(value))
        write_integer(out, json_integer_value(value));
    else if (json_is_object(value))
        write_object(out, (json_t *)value, style);
    else if (json_is_array(value))
        write_array(out, value, style);
    else if (json_is_null(value) || json_is_boolean(value))
        strbuf_puts(out, json_is_null(value) ? "null" : json_is_true(value) ? "true" : "false");
    else
        json_write(out, value, 0);
}

void json_write_compact(struct strbuf *out, const json_t *value)
{
    write_value(out, value, COMPACT);
}

void json_write_line(struct strbuf *out, const json_t *value)
{
    write_value(out, value, FOR_PRINTING);
}
