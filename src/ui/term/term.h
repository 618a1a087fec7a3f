/* term.h - the terminal's abilities, messages on stderr, and bars. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/alloc.h"

enum colour { COLOUR_NONE, COLOUR_GREEN, COLOUR_YELLOW, COLOUR_RED, COLOUR_CYAN, COLOUR_DIM };

/* On a terminal, and not with NO_COLOR. */
bool term_has_colour(int fd);
/* The escape sequence that starts it; NULL for none. */
const char *term_colour_code(enum colour colour);

/* 0 if `fd` is no terminal. */
int term_rows(int fd);

/* Loads the locale, which is too slow to do for every command. */
bool term_has_unicode(void);

/* A bar of `width` cells. Any amount shows, and so does any room. The caller frees it. */
char *term_bar(double fraction, int width);

/* One character, whose height is `fraction` of the highest; a space if that is negative. */
const char *term_spark(double fraction);

/* For a command that was sent here with -H: what its user calls this machine. Otherwise NULL. */
const char *term_host(void);
/* Keeps the pointer. */
void term_set_host(const char *host);
/* Goes before an id: "gpu2:" under -H, and otherwise "". */
const char *term_id_prefix(void);
/* Under -H, makes each "`tessel attach 42`" in the text one that its user can type. The caller
 * frees the result. The next two do this themselves. */
char *term_adapt_hints(const char *text);

/* Writes a line to stdout, escaped. */
PRINTF_LIKE(1, 2) void term_line(const char *fmt, ...);
/* Writes "tessel: ..." to stderr, escaped. */
PRINTF_LIKE(1, 2) void term_say(const char *fmt, ...);

/* Redraws one line on stderr, if that is a terminal; term_progress_clear() removes it. */
void term_progress(double fraction, const char *text);
void term_progress_clear(void);

/* Shows term_progress() only once a task has proved to be long. */
struct progress {
    const char *unit; /* "jobs" */
    size_t total;
    int64_t due_ms;
    bool drawn;
};

struct progress progress_start(size_t total, const char *unit);
/* Cheap enough to call at every step. */
void progress_update(struct progress *progress, size_t done);
/* Leaves no trace of the bar. */
void progress_end(struct progress *progress);
