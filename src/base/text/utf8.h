/* utf8.h - what little tessel must know of UTF-8, whatever the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Decodes one character from the `size` bytes at `text`. Returns its length, or 0 where the
 * bytes are not UTF-8 (overlong forms and surrogates are not). */
size_t utf8_decode(const char *text, size_t size, uint32_t *ret_code);

bool utf8_valid(const char *text, size_t size);

/* The largest length up to `limit` that does not split a character. Reads text[limit]. */
size_t utf8_cut(const char *text, size_t limit);
