#include "base/text/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text/units.h"
#include "base/text/utf8.h"

#define BYTE_ORDER_MARK "\ufeff"

static int refuse_size(const char *name, struct text_limit limit, struct error *err)
{
    return error_set(err, EINVAL, "%s: the file is over %s; %s", name,
                     format_size((int64_t)limit.bytes).text, limit.fix);
}

static int refuse_unreadable(const char *name, struct error *err)
{
    return error_set(err, errno, "cannot read %s: %m; check its path and permissions", name);
}

int text_read(const char *path, struct text_limit limit, struct strbuf *out, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? refuse_unreadable(path, err) : text_read_fd(fd, path, limit, out, err);
}

/* Reads no further than it takes to see that the file is too large, or is not text. */
int text_read_fd(int fd, const char *name, struct text_limit limit, struct strbuf *out,
                 struct error *err)
{
    struct stat info;
    if (fstat(fd, &info) == 0 && (size_t)info.st_size > limit.bytes)
        return refuse_size(name, limit, err);
    char chunk[8192];
    ssize_t got;
    do {
        if ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) < 0)
            return refuse_unreadable(name, err);
        if (out->length + (size_t)got > limit.bytes)
            return refuse_size(name, limit, err);
        strbuf_add(out, chunk, (size_t)got);
    } while (got && !memchr(chunk, '\0', (size_t)got));
    return text_decode(name, out, err);
}

int text_decode(const char *name, struct strbuf *text, struct error *err)
{
    strbuf_puts(text, "");
    const char *from = text->data, *end = from + text->length;
    char *to = text->data;
    size_t line = 1;
    /* A single line of UTF-16 may have no NUL to stop at. */
    bool wide = strncmp(from, "\xff\xfe", 2) == 0 || strncmp(from, "\xfe\xff", 2) == 0;
    for (; !wide; line++) {
        /* On any line, since files get joined with `cat`. */
        while (strncmp(from, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            from += strlen(BYTE_ORDER_MARK);
        size_t length = strcspn(from, "\r\n");
        to = (char *)memmove(to, from, length) + length;
        from += length;
        if (!*from)
            break;
        from += from[0] == '\r' && from[1] == '\n' ? 2 : 1;
        *to++ = '\n';
    }
    if (from != end)
        return error_set(err, EINVAL,
                         "%s:%zu: this is UTF-16, compressed or binary; save it as UTF-8, with "
                         "`iconv -f UTF-16 -t UTF-8` or `gunzip` if need be",
                         name, line);
    *to = '\0';
    text->length = (size_t)(to - text->data);
    return 0;
}

int text_require_utf8(const char *name, size_t line, const char *text, struct error *err)
{
    for (size_t length; *text; text += length + (text[length] == '\n'), line++) {
        length = strcspn(text, "\n");
        if (!utf8_valid(text, length))
            return error_set(err, EINVAL, "%s:%zu: this is not UTF-8; save it as UTF-8", name,
                             line);
    }
    return 0;
}

char *text_next_line(struct text_lines *lines)
{
    while (lines->rest && *lines->rest) {
        char *line = text_trim(strsep(&lines->rest, "\n"));
        lines->number++;
        if (*line)
            return line;
    }
    return NULL;
}

char *text_trim(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && (text[length - 1] == ' ' || text[length - 1] == '\t'))
        text[--length] = '\0';
    return text;
}
