#include "host/terminal/transcript.h"

#include <string.h>

#include "base/alloc.h"

enum { CANCEL = 0x18, ESCAPE = 0x1B, DELETE = 0x7F };

static void add_text(struct transcript *it, char byte, struct strbuf *out)
{
    if (it->full_screen)
        return;
    it->returned |= byte == '\r';
    bool is_control = (unsigned char)byte < ' ' || byte == DELETE;
    if (is_control && byte != '\n' && byte != '\t' && byte != '\b')
        return;
    if (it->returned && it->in_line && byte != '\n')
        strbuf_put(out, '\r');
    strbuf_put(out, byte);
    it->returned = false;
    it->in_line = byte != '\n';
}

static void add_to_escape(struct transcript *it, char byte)
{
    it->n_parameters = 0;
    it->full_screen &= byte != 'c'; /* a full reset */
    if (byte == '[')
        it->state = IN_CONTROL_SEQUENCE;
    else if (byte && strchr("]PX^_k", byte))
        it->state = IN_STRING;
    else if (byte < ' ' || byte > '/')
        it->state = IN_TEXT;
}

static void add_to_control_sequence(struct transcript *it, char byte)
{
    static const char *const alternate_screen[] = { "?1049", "?1047", "?47" };
    if (byte < '@') {
        if (it->n_parameters < sizeof it->parameters - 1)
            it->parameters[it->n_parameters++] = byte;
        return;
    }
    it->parameters[it->n_parameters] = '\0';
    for (size_t i = 0; (byte == 'h' || byte == 'l') && i < COUNT_OF(alternate_screen); i++)
        if (strcmp(it->parameters, alternate_screen[i]) == 0)
            it->full_screen = byte == 'h';
    it->state = IN_TEXT;
}

void transcript_add(struct transcript *it, const char *bytes, size_t size, struct strbuf *out)
{
    for (const char *at = bytes; at != bytes + size; at++) {
        /* The end of a line ends a sequence too, or a stray byte could hide all that follows. */
        if (*at == '\n' || *at == CANCEL || (*at == '\a' && it->state == IN_STRING))
            it->state = IN_TEXT;
        if (*at == ESCAPE)
            it->state = IN_ESCAPE;
        else if (it->state == IN_TEXT)
            add_text(it, *at, out);
        else if (it->state == IN_ESCAPE)
            add_to_escape(it, *at);
        else if (it->state == IN_CONTROL_SEQUENCE)
            add_to_control_sequence(it, *at);
    }
}
