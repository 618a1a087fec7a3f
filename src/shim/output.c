#include "shim/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

enum { CHUNK_BYTES = 65536 };

int output_open(struct output *output, const char *log_path, struct error *err)
{
    if (make_parent_folders(log_path, 0700, err) < 0)
        return error_result(err);
    output->log = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int ends[2];
    if (output->log < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, EIO, "cannot open its log %s: %m", log_path);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    output->pipe = ends[0];
    return ends[1];
}

static void own_up(struct output *output)
{
    if (!output->dropped)
        return;
    AUTO_FREE char *note =
        xasprintf("\n[tessel: %" PRId64 " bytes of output are missing here: %s]\n", output->dropped,
                  strerror(output->drop_cause));
    if (fd_write_all(output->log, note, strlen(note)) == 0)
        output->dropped = 0;
}

static void store(struct output *output, const char *data, size_t size)
{
    own_up(output);
    while (size && !output->dropped) {
        ssize_t wrote = write(output->log, data, size);
        if (wrote < 0) {
            output->drop_cause = errno;
            break;
        }
        data += wrote;
        size -= (size_t)wrote;
    }
    output->dropped += (int64_t)size;
}

bool output_pump(struct output *output)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = read(output->pipe, chunk, sizeof chunk);
    if (got > 0)
        store(output, chunk, (size_t)got);
    else if (got == 0)
        drop_fd(&output->pipe);
    return got > 0;
}

void output_close(struct output *output)
{
    /* Only what is there now: the job may have passed the pipe to some process outside it. */
    int waiting = 0;
    if (output->pipe >= 0)
        ioctl(output->pipe, FIONREAD, &waiting);
    for (; waiting > 0 && output_pump(output); waiting -= CHUNK_BYTES)
        continue;
    own_up(output);
    if (output->dropped)
        log_line("the last %" PRId64 " bytes of a job's output are missing: %s", output->dropped,
                 strerror(output->drop_cause));
    drop_fd(&output->pipe);
    drop_fd(&output->log);
}
