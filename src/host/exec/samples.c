#include "host/exec/samples.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/json/json.h"
#include "base/os/file.h"

enum { SAMPLES_MAX_BYTES = 1 << 16 };

void samples_write(int *fd, const char *path, json_t *figures)
{
    struct error ignored;
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write_compact(&text, figures);
    json_decref(figures);
    if (*fd < 0 && make_parent_folders(path, 0700, &ignored) == 0)
        *fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (*fd >= 0 && pwrite(*fd, text.data, text.length, 0) < 0)
        drop_fd(fd);
}

/* The end of a longer, earlier text may follow it. */
json_t *samples_read(const char *path)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    if (file_read(path, SAMPLES_MAX_BYTES, &text) < 0)
        return NULL;
    return json_loadb(strbuf_text(&text), text.length, JSON_DISABLE_EOF_CHECK, NULL);
}
