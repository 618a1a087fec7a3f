/* escape.h - users' text, made safe to show on a terminal. The caller frees the results. */
#pragma once

#include "base/text/strbuf.h"
#include "base/text/strv.h"

/* Control characters, characters that reorder text, and bytes that are not UTF-8 become \n, \t or
 * \xNN. */
NEVER_NULL char *escape_text(const char *text);

/* The words as they could be typed into bash, on one line. */
NEVER_NULL char *escape_command(const struct strv *words);

/* Appends it as one word of any POSIX shell, byte for byte. */
void shell_quote(struct strbuf *out, const char *text);
/* Whether a shell can have a variable of that name. */
bool shell_is_name(const char *text);
