#include "ui/top/screen.h"

#include <stdarg.h>
#include <unistd.h>

#include "ui/term/term.h"
#include "ui/top/text.h"

enum { ESCAPE_DELAY_MS = 50, WARNING_PAIR = 1, FIRST_HUE_PAIR, LINE_MAX_BYTES = 4096 };

static SCREEN *screen;
static size_t n_hues;

static void choose_colours(void)
{
    /* Mid-tones, which show on a dark and on a light background. */
    static const short many[] = { 32, 172, 35, 170, 37, 99, 142, 167, 67, 137 };
    static const short few[] = { COLOR_CYAN, COLOR_MAGENTA, COLOR_GREEN, COLOR_BLUE, COLOR_RED };
    if (!term_has_colour(STDOUT_FILENO) || !has_colors() || start_color() == ERR)
        return;
    short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
    init_pair(WARNING_PAIR, COLOR_YELLOW, background);
    const short *hues = COLORS >= 256 ? many : few;
    n_hues = hues == many ? COUNT_OF(many) : COUNT_OF(few);
    for (size_t i = 0; i < n_hues; i++)
        init_pair((short)(FIRST_HUE_PAIR + i), hues[i], background);
}

int screen_open(struct error *err)
{
    term_has_unicode(); /* ncurses reads the locale once */
    /* An exported LINES or COLUMNS would outlast every resize. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    screen = newterm(NULL, stdout, stdin);
    if (!screen || !tigetstr("cup")) {
        screen_close();
        return error_set(err, ENOTTY,
                         "cannot draw on a terminal of type '%.60s'; set TERM, or use `tessel "
                         "status`",
                         getenv("TERM") ?: "");
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    choose_colours();
    return 0;
}

void screen_close(void)
{
    if (!screen)
        return;
    endwin();
    delscreen(TAKE(screen));
}

size_t screen_hues(void)
{
    return n_hues;
}

attr_t screen_hue(size_t number)
{
    return n_hues ? (attr_t)COLOR_PAIR(FIRST_HUE_PAIR + number % n_hues) : A_NORMAL;
}

attr_t screen_warning(void)
{
    return n_hues ? (attr_t)COLOR_PAIR(WARNING_PAIR) : A_BOLD;
}

struct pen pen_on_row(int row)
{
    return (struct pen){ row, 0, COLS };
}

static void put(struct pen *pen, attr_t style, const char *text)
{
    attrset((int)style);
    mvaddstr(pen->row, pen->column, text);
    pen->column += text_width(text);
}

void pen_write(struct pen *pen, attr_t style, const char *fmt, ...)
{
    char raw[LINE_MAX_BYTES];
    va_list args;
    va_start(args, fmt);
    vsnprintf(raw, sizeof raw, fmt, args);
    va_end(args);

    int room = pen->end - pen->column;
    if (room <= 0)
        return;
    AUTO_FREE char *text = text_printable(raw);
    bool cut = text_width(text) > room;
    if (cut)
        text[text_fitting(text, room - 1)] = '\0';
    put(pen, style, text);
    if (cut)
        put(pen, style, text_glyph("…", "~"));
}

struct pen pen_take(struct pen *pen, int width)
{
    struct pen part = { pen->row, pen->column, MIN(pen->column + width, pen->end) };
    pen->column = part.end;
    return part;
}

void pen_fill(struct pen *pen, attr_t style)
{
    while (pen->column < pen->end)
        put(pen, style, " ");
}
