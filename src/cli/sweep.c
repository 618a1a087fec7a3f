#include "cli/sweep.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "model/tasks.h"

static const struct text_limit list_limit = { 48 * MIB, "submit it in parts" };

int sweep_read_list(const char *path, bool skip_comments, struct strv *out, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "stdin" : path;
    if ((is_stdin ? text_read_fd(STDIN_FILENO, name, list_limit, &text, err)
                  : text_read(path, list_limit, &text, err)) < 0)
        return error_set(err, EINVAL, "%s", err->text);
    struct text_lines lines = { .rest = text.data };
    for (const char *line; (line = text_next_line(&lines));) {
        if (strlen(line) > ITEM_MAX_BYTES)
            return error_set(err, EINVAL,
                             "%s:%zu: the line is over %d bytes; put its data in a file", name,
                             lines.number, ITEM_MAX_BYTES);
        if (!skip_comments || *line != '#')
            strv_add(out, line);
        if (out->count > TASKS_MAX)
            return error_set(err, EINVAL, "%s has over %d lines; submit it in parts", name,
                             TASKS_MAX);
    }
    return out->count ? 0
                      : error_set(err, EINVAL, "%s has no lines, so there is nothing to run", name);
}
