/* For LD_PRELOAD: a disk that takes writes, but is slow to sync while $FAKE_SYNC_WAITS exists, and
 * fails to while $FAKE_SYNC_FAILS does. Asking for its size hangs while $FAKE_STATVFS_WAITS does.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/statvfs.h>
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

int statvfs(const char *path, struct statvfs *ret)
{
    while (file_exists_for("FAKE_STATVFS_WAITS"))
        usleep(5000);
    int fd = open(path, O_RDONLY), result = fstatvfs(fd, ret);
    close(fd);
    return result;
}
