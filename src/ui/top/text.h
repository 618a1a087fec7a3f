/* text.h - anybody's text, measured and cut in the terminal's cells. */
#pragma once

#include "base/text/strv.h"

/* Escaped, and with a ? for each character that this terminal has no width for. The other
 * functions take only text that has been through this. The caller frees it. */
char *text_printable(const char *text);

int text_width(const char *text);
/* How many bytes fit in `width` cells; a character keeps its combining marks. */
size_t text_fitting(const char *text, int width);
/* Appends it as lines of at most `width` cells, broken at spaces where there are any. */
void text_wrap(const char *text, int width, struct strv *out);

const char *text_glyph(const char *unicode, const char *ascii);
