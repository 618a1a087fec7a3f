#include "gitlab/executor/parked.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/fd_pass.h"
#include "base/os/file.h"

int park_folder(const char *path)
{
    struct error err;
    if (make_folders(path, 0700, &err) < 0)
        return error_result(&err);
    int ends[2];
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int sender = ends[0];
    AUTO_CLOSE int parked = ends[1];
    return fds_send(sender, &folder, 1) ?: take_fd(&parked);
}

int parked_open(int parked)
{
    int folder = -1;
    errno = -(parked < 0 ? parked : fds_peek(parked, &folder, 1));
    return folder;
}

int parked_open_file(int parked, const char *name, int flags)
{
    AUTO_CLOSE int folder = parked_open(parked);
    return folder < 0 ? -1 : openat(folder, name, flags | O_CLOEXEC, 0666);
}

int parked_make_temporary(int parked, char *name)
{
    AUTO_CLOSE int folder = parked_open(parked);
    if (folder < 0)
        return -1;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/%s", folder, name);
    struct error ignored;
    make_parent_folders(path, 0700, &ignored);
    int file = mkostemp(path, O_CLOEXEC);
    memcpy(name, path + strlen(path) - strlen(name), strlen(name) + 1);
    return file;
}

void parked_remove(int parked, const char *name)
{
    AUTO_CLOSE int folder = parked_open(parked);
    unlinkat(folder, name, 0);
}
