#include "gitlab/environment_file.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "base/utf8.h"

#define FILE_MAX_BYTES MIB
#define SPACES " \t"

static char *trim(char *text)
{
    size_t length = strlen(text);
    while (length && strchr(SPACES, text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, SPACES);
}

/* As strsep(), at LF, CRLF or CR. */
static char *next_line(char **rest)
{
    const char *end = *rest + strcspn(*rest, "\r\n");
    bool is_pair = end[0] == '\r' && end[1] == '\n';
    char *line = strsep(rest, "\r\n");
    if (is_pair)
        ++*rest;
    return line;
}

/* NULL if it is not NAME=VALUE. */
static json_t *read_variable(char *line)
{
    char *name = trim(strsep(&line, "="));
    if (!line || !*name || strpbrk(name, SPACES) || !utf8_valid(name, strlen(name)))
        return NULL;
    const char *value = trim(line);
    AUTO_JSON json_t *quoted = *value == '"' ? json_loads(value, JSON_DECODE_ANY, NULL) : NULL;
    AUTO_FREE char *entry = xasprintf("%s=%s", name, json_string_value(quoted) ?: value);
    return json_from_text(entry);
}

int environment_file_load(json_t *runner, struct error *err)
{
    AUTO_FREE char *path = json_get_text(runner, "environment_file");
    AUTO_STRBUF struct strbuf text = { 0 };
    int result = path ? file_read(path, FILE_MAX_BYTES, &text) : 0;
    if (result == -EFBIG)
        return error_set(err, EINVAL, "the environment_file %s is over %s; shorten it", path,
                         format_size(FILE_MAX_BYTES).text);
    if (result < 0)
        return error_set(err, EIO, "cannot read the environment_file %s: %s", path,
                         strerror(-result));
    if (strlen(strbuf_text(&text)) != text.length)
        return error_set(err, EINVAL, "%s is not plain text; save it as UTF-8", path);
    char *rest = text.length ? (char *)utf8_skip_bom(text.data) : NULL;
    for (size_t number = 1; rest; number++) {
        char *line = trim(next_line(&rest));
        if (!*line || *line == '#')
            continue;
        if (!json_is_array(json_object_get(runner, "environment")))
            json_object_set_new(runner, "environment", json_array());
        if (json_array_append_new(json_object_get(runner, "environment"), read_variable(line)) < 0)
            return error_set(err, EINVAL, "line %zu of %s is not NAME=VALUE", number, path);
    }
    return 0;
}

int environment_file_save(const char *path, const json_t *variables, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *entry = json_string_value(json_array_get(variables, i)) ?: "",
                   *equals = strchrnul(entry, '=');
        AUTO_JSON json_t *value = json_string(equals + (*equals == '='));
        strbuf_printf(&text, "%.*s=", (int)(equals - entry), entry);
        json_write(&text, value, JSON_ENCODE_ANY);
        strbuf_puts(&text, "\n");
    }
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || fd_write_all(file, text.data, text.length) < 0 || fsync(file) < 0)
        return error_set(err, EIO, "cannot write %s: %m", path);
    return 0;
}
