/* For LD_PRELOAD: a disk that takes writes, but fails to sync while $FAKE_SYNC_FAILS exists. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd)
{
    const char *path = getenv("FAKE_SYNC_FAILS");
    if (!path || access(path, F_OK) < 0)
        return (int)syscall(SYS_fsync, fd);
    errno = EIO;
    return -1;
}

int fdatasync(int fd)
{
    return fsync(fd);
}
