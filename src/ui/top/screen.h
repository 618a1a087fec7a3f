/* screen.h - the terminal under ncurses, and a pen that writes only harmless text on it. */
#pragma once

#include <curses.h>

#include "base/error.h"

int screen_open(struct error *err);
void screen_close(void);

/* How many colours there are to tell projects apart: none with NO_COLOR. */
size_t screen_hues(void);
attr_t screen_hue(size_t number);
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
