/* json.h - jansson, with tessel's conventions for bytes, figures and times. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text/strbuf.h"
#include "base/text/strv.h"

#define AUTO_JSON AUTO(json_decrefp)

/* jansson's loops, with variables of their own. */
/* NOLINTBEGIN(bugprone-macro-parentheses): names are declared */
#define JSON_FOREACH(item, array)                                                                  \
    for (size_t item##_at = 0, item##_once = 1; item##_once; item##_once = 0)                      \
        for (json_t * item; (item = json_array_get((array), item##_at)); item##_at++)
#define JSON_FOREACH_MEMBER(key, value, object)                                                    \
    for (const char *key, *key##_once = ""; key##_once; key##_once = NULL)                         \
        for (json_t * value; key##_once; key##_once = NULL)                                        \
            json_object_foreach(object, key, value)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A string, or {"base64": ...} where the bytes are not UTF-8 or hold a NUL. */
json_t *json_from_bytes(const char *data, size_t size);
/* The same for a C string; NULL gives null. */
json_t *json_from_text(const char *text);
json_t *json_from_strv(const struct strv *list);

/* value / scale: an integer where it is whole. */
json_t *json_from_scaled(int64_t value, int64_t scale);
/* null for a negative figure, which stands for "not measured". */
json_t *json_from_figure(int64_t value);
/* null for 0, which stands for "not yet". */
json_t *json_from_time(int64_t wall_ms);

/* The reverse of json_from_text(); the caller frees it. NULL for null, for any other type and for
 * bytes that hold a NUL. */
char *json_to_text(const json_t *value);
/* The reverse of json_from_scaled(), up to 2^62 either way; 0 for any other type. */
int64_t json_to_scaled(const json_t *value, int64_t scale);
/* Appends to `out`; false unless `value` is an array of texts. */
bool json_to_strv(const json_t *value, struct strv *out);

/* Lenient readers, for what tessel itself wrote: a missing member gives 0, false or NULL. */
int64_t json_get_int(const json_t *object, const char *key);
double json_get_real(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
const char *json_get_string(const json_t *object, const char *key);
char *json_get_text(const json_t *object, const char *key);
bool json_member_is(const json_t *object, const char *key, const char *text);
bool json_same_member(const json_t *a, const json_t *b, const char *key);
/* To show, as an argument of printf: empty if missing, and cut at the length of a path. */
struct shown_text {
    char text[PATH_MAX];
} json_show(const json_t *object, const char *key);
/* Into a buffer, cut to fit. */
void json_copy_text(const json_t *object, const char *key, char *to, size_t size);
/* The reverses of json_from_scaled() and json_from_figure(). */
int64_t json_get_scaled(const json_t *object, const char *key, int64_t scale);
int64_t json_get_figure(const json_t *object, const char *key);

/* Strict readers, for requests. A member that is missing or null leaves *ret untouched; one of the
 * wrong type or out of range is EINVAL. */
int json_read_scaled(const json_t *object, const char *key, int64_t scale, int64_t min, int64_t max,
                     int64_t *ret, struct error *err);
int json_read_int(const json_t *object, const char *key, int64_t min, int64_t max, int64_t *ret,
                  struct error *err);
int json_read_bool(const json_t *object, const char *key, bool *ret, struct error *err);
int json_read_text(const json_t *object, const char *key, size_t max_bytes, char **ret,
                   struct error *err);
int json_read_strv(const json_t *object, const char *key, size_t max_count, size_t max_bytes,
                   struct strv *ret, struct error *err);
/* Fails unless `object` is an object (or absent) whose keys are all in the NULL-terminated list. */
int json_check_keys(const json_t *object, const char *const *keys, struct error *err);

/* Any JSON value; NULL if the text is not one. */
json_t *json_parse(const char *text, size_t size);

/* Appends `value` on one line, with no newline; `flags` are jansson's, such as JSON_INDENT(2). */
void json_write(struct strbuf *out, const json_t *value, size_t flags);
void json_write_compact(struct strbuf *out, const json_t *value);
/* With spaces, and in ASCII alone, so that no character in users' text can act on a terminal. */
void json_write_line(struct strbuf *out, const json_t *value);

/* Prints `value` for people and programs alike, on stdout, and consumes it. */
void json_print(json_t *value);
