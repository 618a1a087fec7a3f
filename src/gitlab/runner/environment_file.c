#include "gitlab/runner/environment_file.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "base/text/utf8.h"

static const struct text_limit file_limit = { MIB, "shorten it" };

bool environment_file_can_hold(const char *entry)
{
    size_t length = strcspn(entry, "= \t\r\n");
    return length && entry[length] == '=' && *entry != '#' && utf8_valid(entry, length);
}

/* NULL if it is not NAME=VALUE. */
static json_t *read_variable(char *line)
{
    const char *name = text_trim(strsep(&line, "="));
    if (!line)
        return NULL;
    const char *value = text_trim(line);
    AUTO_JSON json_t *quoted = *value == '"' ? json_loads(value, JSON_DECODE_ANY, NULL) : NULL;
    AUTO_FREE char *entry = xasprintf("%s=%s", name, json_string_value(quoted) ?: value);
    return environment_file_can_hold(entry) ? json_from_text(entry) : NULL;
}

int environment_file_load(json_t *runner, struct error *err)
{
    AUTO_FREE char *path = json_get_text(runner, "environment_file");
    AUTO_STRBUF struct strbuf text = { 0 };
    if (path && text_read(path, file_limit, &text, err) < 0)
        return error_result(err);
    struct text_lines lines = { .rest = text.data };
    for (char *line; (line = text_next_line(&lines));) {
        if (*line == '#')
            continue;
        if (!json_is_array(json_object_get(runner, "environment")))
            json_object_set_new(runner, "environment", json_array());
        if (json_array_append_new(json_object_get(runner, "environment"), read_variable(line)) < 0)
            return error_set(err, EINVAL,
                             "%s:%zu: this is not NAME=VALUE; write that, with no `export`, or "
                             "start a comment with #",
                             path, lines.number);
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
