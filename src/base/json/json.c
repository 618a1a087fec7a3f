#include "base/json/json.h"

#include <string.h>

#include "base/clock.h"
#include "base/text/base64.h"
#include "base/text/utf8.h"

json_t *json_from_bytes(const char *data, size_t size)
{
    if (utf8_valid(data, size) && !memchr(data, '\0', size))
        return json_stringn_nocheck(data, size);
    AUTO_STRBUF struct strbuf encoded = { 0 };
    base64_encode(data, size, &encoded);
    return json_pack("{ss}", "base64", strbuf_text(&encoded));
}

json_t *json_from_text(const char *text)
{
    return text ? json_from_bytes(text, strlen(text)) : json_null();
}

json_t *json_from_strv(const struct strv *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_from_text(list->items[i]));
    return array;
}

json_t *json_from_scaled(int64_t value, int64_t scale)
{
    return value % scale ? json_real((double)value / (double)scale) : json_integer(value / scale);
}

json_t *json_from_figure(int64_t value)
{
    return value < 0 ? json_null() : json_integer(value);
}

json_t *json_from_time(int64_t wall_ms)
{
    return wall_ms ? json_string(format_timestamp(wall_ms).text) : json_null();
}

char *json_to_text(const json_t *value)
{
    if (json_is_string(value))
        return xstrdup(json_string_value(value));
    const char *encoded = json_get_string(value, "base64");
    AUTO_STRBUF struct strbuf bytes = { 0 };
    if (!encoded || !base64_decode(encoded, &bytes) || strlen(strbuf_text(&bytes)) != bytes.length)
        return NULL;
    return strbuf_take(&bytes);
}

bool json_to_strv(const json_t *value, struct strv *out)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        char *text = json_to_text(json_array_get(value, i));
        if (!text)
            return false;
        strv_add_owned(out, text);
    }
    return json_is_array(value);
}

int64_t json_get_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double json_get_real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

char *json_get_text(const json_t *object, const char *key)
{
    return json_to_text(json_object_get(object, key));
}

bool json_member_is(const json_t *object, const char *key, const char *text)
{
    const char *value = json_get_string(object, key);
    return value && strcmp(value, text) == 0;
}

bool json_same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

void json_copy_text(const json_t *object, const char *key, char *to, size_t size)
{
    AUTO_FREE char *text = json_get_text(object, key);
    snprintf(to, size, "%s", text ? text : "");
}

struct shown_text json_show(const json_t *object, const char *key)
{
    struct shown_text out;
    json_copy_text(object, key, out.text, sizeof out.text);
    return out;
}

int64_t json_to_scaled(const json_t *value, int64_t scale)
{
    /* Converting a double that does not fit is undefined. */
    double scaled = json_number_value(value) * (double)scale + 0.5;
    return (int64_t)MIN(MAX(scaled, -0x1p62), 0x1p62);
}

int64_t json_get_scaled(const json_t *object, const char *key, int64_t scale)
{
    return json_to_scaled(json_object_get(object, key), scale);
}

int64_t json_get_figure(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static const json_t *present(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

int json_read_scaled(const json_t *object, const char *key, int64_t scale, int64_t min, int64_t max,
                     int64_t *ret, struct error *err)
{
    const json_t *value = present(object, key);
    if (!value)
        return 0;
    double number = json_number_value(value) * (double)scale;
    if (!json_is_number(value) || number < (double)min - 0.5 || number > (double)max)
        return error_set(err, EINVAL, "\"%s\" must be a number from %.15g to %.15g", key,
                         (double)min / (double)scale, (double)max / (double)scale);
    *ret = MAX(min, (int64_t)(number + 0.5));
    return 0;
}

int json_read_int(const json_t *object, const char *key, int64_t min, int64_t max, int64_t *ret,
                  struct error *err)
{
    const json_t *value = present(object, key);
    if (!value)
        return 0;
    int64_t number = json_integer_value(value);
    if (!json_is_integer(value) || number < min || number > max)
        return error_set(err, EINVAL, "\"%s\" must be a whole number from %lld to %lld", key,
                         (long long)min, (long long)max);
    *ret = number;
    return 0;
}

int json_read_bool(const json_t *object, const char *key, bool *ret, struct error *err)
{
    const json_t *value = present(object, key);
    if (!value)
        return 0;
    if (!json_is_boolean(value))
        return error_set(err, EINVAL, "\"%s\" must be true or false", key);
    *ret = json_is_true(value);
    return 0;
}

int json_read_text(const json_t *object, const char *key, size_t max_bytes, char **ret,
                   struct error *err)
{
    const json_t *value = present(object, key);
    if (!value)
        return 0;
    AUTO_FREE char *text = json_to_text(value);
    if (!text)
        return error_set(err, EINVAL, "\"%s\" must be a string, or {\"base64\": ...} with no NUL",
                         key);
    if (strlen(text) > max_bytes)
        return error_set(err, EINVAL, "\"%s\" is over %zu bytes; shorten it", key, max_bytes);
    free(*ret);
    *ret = TAKE(text);
    return 0;
}

int json_read_strv(const json_t *object, const char *key, size_t max_count, size_t max_bytes,
                   struct strv *ret, struct error *err)
{
    const json_t *value = present(object, key);
    if (!value)
        return 0;
    if (json_array_size(value) > max_count)
        return error_set(err, EINVAL, "\"%s\" has over %zu entries; give fewer", key, max_count);
    if (!json_to_strv(value, ret))
        return error_set(err, EINVAL, "\"%s\" must be an array of strings", key);
    for (size_t i = 0; i < ret->count; i++)
        if (strlen(ret->items[i]) > max_bytes)
            return error_set(err, EINVAL, "an entry of \"%s\" is over %zu bytes; shorten it", key,
                             max_bytes);
    return 0;
}

int json_check_keys(const json_t *object, const char *const *keys, struct error *err)
{
    if (object && !json_is_null(object) && !json_is_object(object))
        return error_set(err, EINVAL, "expected a JSON object");
    JSON_FOREACH_MEMBER(key, value, (json_t *)object) {
        const char *const *known = keys;
        while (*known && strcmp(*known, key) != 0)
            known++;
        if (!*known)
            return error_set(err, EINVAL,
                             "unknown member \"%.60s\"; if the daemon is older than its client, "
                             "restart it with `tessel daemon stop`",
                             key);
    }
    return 0;
}

static int append_chunk(const char *chunk, size_t size, void *out)
{
    strbuf_add(out, chunk, size);
    return 0;
}

void json_write(struct strbuf *out, const json_t *value, size_t flags)
{
    /* 15 digits print 0.1 as 0.1, and are exact for every figure within tessel's limits. */
    flags |= JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
    if (json_dump_callback(value, append_chunk, out, flags) < 0)
        abort();
}

void json_write_compact(struct strbuf *out, const json_t *value)
{
    json_write(out, value, JSON_COMPACT);
}

void json_write_line(struct strbuf *out, const json_t *value)
{
    json_write(out, value, JSON_ENSURE_ASCII);
}

json_t *json_parse(const char *text, size_t size)
{
    return json_loadb(text, size, JSON_DECODE_ANY, NULL);
}

void json_print(json_t *value)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    /* ASCII only, so that no character in users' text can act on a terminal. */
    json_write(&text, value, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    puts(strbuf_text(&text));
    json_decref(value);
}
