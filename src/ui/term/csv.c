#include "ui/term/csv.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text/escape.h"

/* Excel takes no longer text in a formula. */
enum { LITERAL_MAX_BYTES = 250 };

static bool is_part_of_a_date(const char *word, size_t length)
{
    static const char *const names[] = {
        "january",   "february",  "march",   "april",    "may",      "june",   "july",
        "august",    "september", "october", "november", "december", "monday", "tuesday",
        "wednesday", "thursday",  "friday",  "saturday", "sunday",
    };
    for (size_t i = 0; length >= 3 && i < COUNT_OF(names); i++)
        if (strncasecmp(names[i], word, length) == 0)
            return true;
    return false;
}

/* Whether some word rules out a number and a date. After a digit, a short one does not: 1e5, 9am.
 */
static bool has_plain_word(const char *text)
{
    for (const char *word = text; *word;) {
        size_t length = 0;
        while (isalpha((unsigned char)word[length]))
            length++;
        if (length > (word == text ? 0 : 2) && !is_part_of_a_date(word, length))
            return true;
        word += length ?: 1;
    }
    return false;
}

static bool stays_text(const char *text)
{
    if (!*text)
        return true;
    return !strchr("=+-@'# ", *text) && text[strlen(text) - 1] != ' ' &&
           strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0 &&
           (!strpbrk(text, "0123456789") || has_plain_word(text));
}

static void write_quoted(const char *text, struct strbuf *out)
{
    strbuf_put(out, '"');
    for (const char *at = text; *at; at++)
        strbuf_printf(out, "%c%s", *at, *at == '"' ? "\"" : "");
    strbuf_put(out, '"');
}

/* Spreadsheets disagree on how a formula escapes a quote, and on what a backslash does there. */
static void write_formula(const char *text, struct strbuf *out)
{
    strbuf_puts(out, "=\"");
    for (const char *at = text, *literal = text; *at; at++) {
        if (at - literal >= LITERAL_MAX_BYTES && (*at & 0xC0) != 0x80) {
            strbuf_puts(out, "\"&\"");
            literal = at;
        }
        if (*at == '"' || *at == '\\')
            strbuf_printf(out, "\"&CHAR(%d)&\"", *at);
        else
            strbuf_add(out, at, 1);
    }
    strbuf_puts(out, "\"");
}

void csv_write_text(struct strbuf *out, const char *text)
{
    AUTO_FREE char *safe = escape_text(text);
    AUTO_STRBUF struct strbuf formula = { 0 };
    if (!stays_text(safe))
        write_formula(safe, &formula);
    if (formula.length || strpbrk(safe, "\",;"))
        write_quoted(formula.data ?: safe, out);
    else
        strbuf_puts(out, safe);
}
