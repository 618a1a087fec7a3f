#include "ui/term/term.h"

#include <ctype.h>
#include <langinfo.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text/escape.h"
#include "base/text/strbuf.h"

static bool is_capable(int fd)
{
    const char *type = getenv("TERM");
    return isatty(fd) && !(type && strcmp(type, "dumb") == 0);
}

bool term_has_colour(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    return is_capable(fd) && !(refusal && *refusal);
}

const char *term_colour_code(enum colour colour)
{
    static const char *const codes[] = {
        [COLOUR_GREEN] = "\033[32m", [COLOUR_YELLOW] = "\033[33m", [COLOUR_RED] = "\033[31m",
        [COLOUR_CYAN] = "\033[36m",  [COLOUR_DIM] = "\033[2m",
    };
    return codes[colour];
}

static struct winsize window_size(int fd)
{
    struct winsize size = { 0 };
    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && !size.ws_col)
        size = (struct winsize){ .ws_row = 24, .ws_col = 80 };
    return size;
}

int term_rows(int fd)
{
    return window_size(fd).ws_row;
}

bool term_has_unicode(void)
{
    static int known = -1;
    if (known < 0)
        known = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    return known;
}

char *term_bar(double fraction, int width)
{
    int full = fraction >= 1 ? width : (int)(fraction * width + 0.5);
    if (fraction > 0 && fraction < 1)
        full = MAX(1, MIN(full, width - 1));
    const char *filled = term_has_unicode() ? "█" : "#", *empty = term_has_unicode() ? "░" : ".";
    struct strbuf bar = { 0 };
    for (int i = 0; i < width; i++)
        strbuf_puts(&bar, i < full ? filled : empty);
    return strbuf_take(&bar);
}

const char *term_spark(double fraction)
{
    static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
    static const char *const plain[] = { "_", ".", ",", "-", "~", "=", "*", "#" };
    if (fraction < 0)
        return " ";
    return (term_has_unicode() ? blocks : plain)[(int)(MIN(fraction, 1) * 7 + 0.5)];
}

static const char *host;
static char *id_prefix;

const char *term_host(void)
{
    return host;
}

void term_set_host(const char *name)
{
    host = name;
    free(id_prefix);
    id_prefix = xasprintf("%s:", name);
}

const char *term_id_prefix(void)
{
    return id_prefix ?: "";
}

char *term_adapt_hints(const char *text)
{
    static const char opening[] = "`tessel ";
    struct strbuf out = { 0 };
    for (const char *hint; host && (hint = strstr(text, opening));) {
        hint += strlen(opening);
        size_t verb = strcspn(hint, " `");
        bool has_id = hint[verb] == ' ' && isdigit((unsigned char)hint[verb + 1]);
        const char *end = has_id ? hint + verb + 1 : hint;
        strbuf_add(&out, text, (size_t)(end - text));
        if (has_id)
            strbuf_puts(&out, id_prefix);
        else if (strncmp(hint, "-H", 2) != 0 && !memchr(hint, ':', strcspn(hint, "`")))
            strbuf_printf(&out, "-H %s ", host);
        text = end;
    }
    strbuf_puts(&out, text);
    return strbuf_take(&out);
}

void term_line(const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    AUTO_FREE char *text = xvasprintf(fmt, args);
    va_end(args);
    AUTO_FREE char *adapted = term_adapt_hints(text);
    AUTO_FREE char *safe = escape_text(adapted);
    puts(safe);
}

void term_say(const char *fmt, ...)
{
    char text[2048];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    AUTO_FREE char *adapted = term_adapt_hints(text);
    AUTO_FREE char *safe = escape_text(adapted);
    fflush(stdout);
    fprintf(stderr, "tessel: %s\n", safe);
}

void term_progress(double fraction, const char *text)
{
    enum { BAR_WIDTH = 20 };
    if (!is_capable(STDERR_FILENO))
        return;
    AUTO_FREE char *bar = term_bar(fraction, BAR_WIDTH);
    int room = MAX(0, window_size(STDERR_FILENO).ws_col - BAR_WIDTH - 2);
    fprintf(stderr, "\r%s %.*s\033[K", bar, room, text);
}

void term_progress_clear(void)
{
    if (is_capable(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

enum { FIRST_DRAW_MS = 500, REDRAW_MS = 100 };

struct progress progress_start(size_t total, const char *unit)
{
    return (struct progress){ unit, total, .due_ms = clock_steady_ms() + FIRST_DRAW_MS };
}

void progress_update(struct progress *progress, size_t done)
{
    int64_t now = clock_steady_ms();
    if (now < progress->due_ms)
        return;
    AUTO_FREE char *text = xasprintf("%zu of %zu %s", done, progress->total, progress->unit);
    term_progress((double)done / (double)progress->total, text);
    progress->due_ms = now + REDRAW_MS;
    progress->drawn = true;
}

void progress_end(struct progress *progress)
{
    if (progress->drawn)
        term_progress_clear();
}
