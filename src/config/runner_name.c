#include "config/runner_name.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text/escape.h"
#include "base/text/utf8.h"

/* The length of the letter or digit at `text`, or 0. Beyond ASCII, no character means anything to a
 * shell or a path, so all count that are safe to show and that the configuration keeps. */
static size_t letter_at(const char *text)
{
    uint32_t code = 0;
    size_t length = utf8_decode(text, strnlen(text, 4), &code);
    if (code < 0x80)
        return isalnum((int)code) ? 1 : 0;
    AUTO_FREE char *character = xstrndup(text, length);
    AUTO_FREE char *shown = escape_text(character);
    return code != 0xA0 && strcmp(shown, character) == 0 ? length : 0;
}

bool runner_name_is_valid(const char *name)
{
    if (!letter_at(name) || strlen(name) > RUNNER_NAME_MAX_BYTES)
        return false;
    for (size_t length; *name; name += length)
        if (!(length = strchr("_-.", *name) ? 1 : letter_at(name)))
            return false;
    return true;
}

/* A size class's "cpu=4,mem=16G" gives "cpu4-mem16G". */
static void join_words(const char *text, struct strbuf *out)
{
    bool apart = false;
    for (size_t length; *text; text += MAX(length, 1)) {
        if (!(length = letter_at(text))) {
            apart |= *text != '=';
            continue;
        }
        strbuf_separate(out, apart ? "-" : "");
        strbuf_add(out, text, length);
        apart = false;
    }
}

char *runner_name_from(const char *text, int number)
{
    AUTO_STRBUF struct strbuf name = { 0 };
    char suffix[16] = "";
    if (runner_name_is_valid(text))
        strbuf_puts(&name, text);
    else
        join_words(text, &name);
    strbuf_puts(&name, name.length ? "" : "runner");
    if (number > 1)
        snprintf(suffix, sizeof suffix, "-%d", number);
    size_t length = utf8_cut(name.data, MIN(name.length, RUNNER_NAME_MAX_BYTES - strlen(suffix)));
    return xasprintf("%.*s%s", (int)length, name.data, suffix);
}
