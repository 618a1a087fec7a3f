/* screen.h - the terminal under ncurses: measuring, escaping and writing text. */
#pragma once

#include <curses.h>

#include "base/error.h"
#include "base/text/strv.h"

/* Escaped, and with a ? for each character that this terminal has no width for. The other
 * functions take only text that has been through this. The caller frees it. */
char *text_printable(const char *text);

int text_width(const char *text);
/* Appends it as lines of at most `width` cells, broken at spaces where there are any. */
void text_wrap(const char *text, int width, struct strv *out);

const char *text_glyph(const char *unicode, const char *ascii);

int screen_open(struct error *err);
void screen_close(void);

/* How many colours there are to tell projects apart: none with NO_COLOR. */
size_t screen_colours(void);
attr_t screen_colour(size_t number);
attr_t screen_warning(void);

/* Moves right along one row, and writes nothing from column `end` on. */
struct pen {
    int row, column, end;
};

struct pen pen_on_row(int row);
/* What does not fit ends in an ellipsis. */
PRINTF_LIKE(3, 4) void pen_write(struct pen *pen, attr_t style, const char *fmt, ...);
/* Hands the next `width` cells to a pen of their own. */
struct pen pen_take(struct pen *pen, int width);
/* Spaces, up to its end. */
void pen_fill(struct pen *pen, attr_t style);
