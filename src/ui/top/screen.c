#include "ui/top/screen.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text/escape.h"
#include "base/text/utf8.h"
#include "ui/term/term.h"

/* Returns its length in bytes. A width is negative if the character cannot be shown. */
static size_t next_character(const char *text, int *ret_width)
{
    uint32_t code = 0;
    size_t length = utf8_decode(text, strnlen(text, 4), &code);
    *ret_width = length == 1 ? 1 : length && term_has_unicode() ? wcwidth((wchar_t)code) : -1;
    return length ?: 1;
}

char *text_printable(const char *text)
{
    AUTO_FREE char *escaped = escape_text(text);
    struct strbuf out = { 0 };
    for (const char *at = escaped; *at;) {
        int width;
        size_t length = next_character(at, &width);
        strbuf_add(&out, width < 0 ? "?" : at, width < 0 ? 1 : length);
        at += length;
    }
    return strbuf_take(&out);
}

/* How many bytes fit in `limit` cells; a character keeps its combining marks. */
static size_t measure(const char *text, int limit, int *ret_width)
{
    size_t size = 0;
    for (*ret_width = 0; text[size];) {
        int width;
        size_t length = next_character(text + size, &width);
        if (*ret_width + width > limit)
            break;
        *ret_width += width;
        size += length;
    }
    return size;
}

int text_width(const char *text)
{
    int width;
    measure(text, INT_MAX, &width);
    return width;
}

void text_wrap(const char *text, int width, struct strv *out)
{
    enum { WIDEST_CHARACTER = 2 };
    do {
        size_t size = measure(text, MAX(width, WIDEST_CHARACTER), &(int){ 0 });
        const char *space = text[size] ? memrchr(text + 1, ' ', size) : NULL;
        size = space ? (size_t)(space - text) : size;
        strv_add_owned(out, xstrndup(text, size));
        text += size + (space != NULL);
    } while (*text);
}

const char *text_glyph(const char *unicode, const char *ascii)
{
    return term_has_unicode() ? unicode : ascii;
}

enum { ESCAPE_DELAY_MS = 50, WARNING_PAIR = 1, FIRST_PROJECT_PAIR, LINE_MAX_BYTES = 4096 };

static SCREEN *screen;
static size_t n_colours;

static void choose_colours(void)
{
    /* Mid-tones, which show on a dark and on a light background. */
    static const short many[] = { 32, 172, 35, 170, 37, 99, 142, 167, 67, 137 };
    static const short few[] = { COLOR_CYAN, COLOR_MAGENTA, COLOR_GREEN, COLOR_BLUE, COLOR_RED };
    if (!term_has_colour(STDOUT_FILENO) || !has_colors() || start_color() == ERR)
        return;
    short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
    init_pair(WARNING_PAIR, COLOR_YELLOW, background);
    const short *colours = COLORS >= 256 ? many : few;
    n_colours = colours == many ? COUNT_OF(many) : COUNT_OF(few);
    for (size_t i = 0; i < n_colours; i++)
        init_pair((short)(FIRST_PROJECT_PAIR + i), colours[i], background);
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

size_t screen_colours(void)
{
    return n_colours;
}

attr_t screen_colour(size_t number)
{
    return n_colours ? (attr_t)COLOR_PAIR(FIRST_PROJECT_PAIR + number % n_colours) : A_NORMAL;
}

attr_t screen_warning(void)
{
    return n_colours ? (attr_t)COLOR_PAIR(WARNING_PAIR) : A_BOLD;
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
        text[measure(text, room - 1, &(int){ 0 })] = '\0';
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
