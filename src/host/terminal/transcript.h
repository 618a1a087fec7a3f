/* transcript.h - a terminal's output as plain text, for a log: with no escape sequences, and none
 * of what full-screen programs draw. */
#pragma once

#include <stdbool.h>

#include "base/text/strbuf.h"

/* Starts as { 0 }. */
struct transcript {
    enum { IN_TEXT, IN_ESCAPE, IN_CONTROL_SEQUENCE, IN_STRING } state;
    char parameters[16];
    size_t n_parameters;
    bool full_screen; /* the alternate screen is shown */
    bool in_line;     /* the last line has text and no end */
    bool returned;    /* a CR has come, which counts only if more text follows on that line */
};

/* A sequence may be split between calls. */
void transcript_add(struct transcript *transcript, const char *bytes, size_t size,
                    struct strbuf *out);
