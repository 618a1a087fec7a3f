/* For LD_PRELOAD: a disk that takes writes, but is slow to sync while $FAKE_SYNC_WAITS exists, and
 * fails to while $FAKE_SYNC_FAILS does. */
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool file_exists_for(const char *variable)
{
    const char *path = getenv(variable);
    return path && access(path, F_OK) == 0;
}

int fsync(int fd)
{
    while (file_exists_for("FAKE_SYNC_WAITS"))
        usleep(5000);
    if (!file_exists_for("FAKE_SYNC_FAILS"))
        return (int)syscall(SYS_fsync, fd);
    errno = EIO;
    return -1;
}

int fdatasync(int fd)
{
    return fsync(fd);
}
