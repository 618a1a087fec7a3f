#include "cli/sweep.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "base/utf8.h"
#include "model/tasks.h"

#define LIST_MAX_BYTES (48 * MIB)

static int read_whole(const char *path, struct strbuf *out, struct error *err)
{
    int result = strcmp(path, "-") == 0 ? fd_read_all(STDIN_FILENO, LIST_MAX_BYTES, out)
                                        : file_read(path, LIST_MAX_BYTES, out);
    if (result == -EFBIG)
        return error_set(err, EINVAL, "%s is over %s; submit it in parts", path,
                         format_size(LIST_MAX_BYTES).text);
    if (result < 0)
        return error_set(err, EINVAL, "cannot read %s: %s", path, strerror(-result));
    if (strlen(strbuf_text(out)) != out->length)
        return error_set(err, EINVAL, "%s holds NUL bytes; if it is UTF-16, save it as UTF-8",
                         path);
    return 0;
}

int sweep_read_list(const char *path, bool skip_comments, struct strv *out, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    if (read_whole(path, &text, err) < 0)
        return error_result(err);
    for (const char *at = utf8_skip_bom(strbuf_text(&text)); *(at += strspn(at, " \t\r\n"));) {
        size_t length = strcspn(at, "\r\n"), kept = length;
        while (strchr(" \t", at[kept - 1]))
            kept--;
        if (kept > ITEM_MAX_BYTES)
            return error_set(err, EINVAL, "%s has a line of over %d bytes, which begins '%.20s'",
                             path, ITEM_MAX_BYTES, at);
        if (!skip_comments || *at != '#')
            strv_add_owned(out, xstrndup(at, kept));
        if (out->count > TASKS_MAX)
            return error_set(err, EINVAL, "%s has over %d lines; submit it in parts", path,
                             TASKS_MAX);
        at += length;
    }
    return out->count ? 0
                      : error_set(err, EINVAL, "%s has no lines, so there is nothing to run", path);
}
