#include "simulate/input.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int check_is_text(const char *path, const struct strbuf *content, struct error *err)
{
    const char *text = strbuf_text(content);
    if (starts_with(text, "\x1f\x8b"))
        return error_set(err, EBADMSG, "%s is compressed; unpack it with gunzip", path);
    if (strlen(text) != content->length)
        return error_set(err, EBADMSG, "%s is binary or UTF-16; save it as plain UTF-8 text", path);
    return 0;
}

static void tidy_text(char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *from = text + (starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0);
    for (; *from; from++) {
        if (*from != '\r')
            *text++ = *from;
        else if (from[1] != '\n')
            *text++ = '\n';
    }
    *text = '\0';
}

/* Reads no further than it takes to see that the file is too large, or is not text. */
static int read_text(const char *path, struct strbuf *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return -errno;
    if (info.st_size > INPUT_MAX_BYTES)
        return -EFBIG;
    char start[4096];
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, start, sizeof start));
    if (got <= 0)
        return got < 0 ? -errno : 0;
    strbuf_add(out, start, (size_t)got);
    return strlen(out->data) < out->length ? 0
                                           : fd_read_all(fd, INPUT_MAX_BYTES - out->length, out);
}

int input_open(const char *path, struct input *ret, struct error *err)
{
    AUTO_STRBUF struct strbuf content = { 0 };
    int result = read_text(path, &content);
    if (result == -EFBIG)
        return error_set(err, EFBIG, "%s is over %s; use a part of the trace", path,
                         format_size(INPUT_MAX_BYTES).text);
    if (result < 0)
        return error_set(err, EIO, "cannot read %s: %s", path, strerror(-result));
    if (check_is_text(path, &content, err) < 0)
        return error_result(err);

    char *text = strbuf_take(&content);
    tidy_text(text);
    *ret = (struct input){ .path = path, .text = text, .next = text };
    return 0;
}

void input_close(struct input *input)
{
    free(TAKE(input->text));
}

char *input_line(struct input *input)
{
    if (!input->next || !*input->next)
        return NULL;
    input->line++;
    return strsep(&input->next, "\n");
}

int input_integer(const struct input *input, const char *name, const char *text, int64_t min,
                  int64_t max, int64_t *ret, struct error *err)
{
    /* Data frames write 8 as 8.0. Not so 8.000, which may mean eight thousand. */
    const char *point = strchr(text, '.');
    AUTO_FREE char *whole = NULL;
    if (point && (strcmp(point, ".0") == 0 || strcmp(point, ".00") == 0))
        whole = xstrndup(text, (size_t)(point - text));
    if (parse_integer(whole ?: text, min, max, ret, err) < 0)
        return input_error(input, err, "%s: %s; correct it or remove the line", name, err->text);
    return 0;
}

char *trim_blanks(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && (text[length - 1] == ' ' || text[length - 1] == '\t'))
        text[--length] = '\0';
    return text;
}
