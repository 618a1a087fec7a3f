#include "host/exec/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/os/fd_pass.h"

int output_file_hand_over(int copier, int file, uid_t owner)
{
    AUTO_CLOSE int opened = file;
    struct stat info;
    if (fstat(opened, &info) == 0 && !S_ISREG(info.st_mode))
        return take_fd(&opened);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int reading = ends[0];
    AUTO_CLOSE int writing = ends[1];
    /* The pipe must be the user's, or the job could not open /dev/stdout. */
    if (owner != geteuid() && fchown(writing, owner, (gid_t)-1) < 0)
        return -errno;
    const int fds[HANDED_FDS] = { [HANDED_FILE] = opened, [HANDED_PIPE] = reading };
    return fds_send(copier, fds, HANDED_FDS) ?: take_fd(&writing);
}
