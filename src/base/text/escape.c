#include "base/text/escape.h"

#include <string.h>

#include "base/text/utf8.h"

static bool is_harmless(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return !control && !reorders;
}

/* Characters in `quoted` get a backslash. Returns whether anything else had to be escaped. */
static bool add_escaped(struct strbuf *out, const char *text, const char *quoted)
{
    bool escaped = false;
    for (size_t left = strlen(text), length; left; text += length, left -= length) {
        for (length = 0; text[length] >= ' ' && text[length] <= '~' &&
                         !(*quoted && strchr(quoted, text[length]));)
            length++;
        if (length) { /* the usual case, in one piece */
            strbuf_add(out, text, length);
            continue;
        }
        uint32_t code;
        length = utf8_decode(text, left, &code);
        if (length && is_harmless(code)) {
            if (strchr(quoted, *text))
                strbuf_puts(out, "\\");
            strbuf_add(out, text, length);
            continue;
        }
        if (*text == '\n' || *text == '\t')
            strbuf_puts(out, *text == '\n' ? "\\n" : "\\t");
        else
            strbuf_printf(out, "\\x%02x", (unsigned char)*text);
        length = 1;
        escaped = true;
    }
    return escaped;
}

char *escape_text(const char *text)
{
    struct strbuf out = { 0 };
    add_escaped(&out, text, "");
    return strbuf_take(&out);
}

static void add_word(struct strbuf *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    AUTO_STRBUF struct strbuf escaped = { 0 };
    if (*word && !word[strspn(word, plain)])
        strbuf_puts(out, word);
    else if (add_escaped(&escaped, word, "'\\"))
        strbuf_printf(out, "$'%s'", escaped.data);
    else
        shell_quote(out, word);
}

char *escape_command(const struct strv *words)
{
    struct strbuf out = { 0 };
    for (size_t i = 0; i < words->count; i++) {
        strbuf_separate(&out, " ");
        add_word(&out, words->items[i]);
    }
    return strbuf_take(&out);
}

void shell_quote(struct strbuf *out, const char *text)
{
    strbuf_puts(out, "'");
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1) {
        strbuf_add(out, text, (size_t)(quote - text));
        strbuf_puts(out, "'\\''");
    }
    strbuf_printf(out, "%s'", text);
}

bool shell_is_name(const char *text)
{
    static const char characters[] =
        "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
    return *text && !memchr(characters, *text, 10) && !text[strspn(text, characters)];
}
