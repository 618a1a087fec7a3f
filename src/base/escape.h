/* escape.h - users' text, made safe to show on a terminal. The caller frees the results. */
#pragma once

#include "base/strv.h"

/* Control characters, characters that reorder text, and bytes that are not UTF-8 become \n, \t or
 * \xNN. */
NEVER_NULL char *escape_text(const char *text);

/* The words as they could be typed into bash, on one line. */
NEVER_NULL char *escape_command(const struct strv *words);
