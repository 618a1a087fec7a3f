#include "host/exec/durable.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

void durable_sync_parents(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct stat file, info;
    if (lstat(path, &file) < 0)
        return;
    for (char *folder = copy; strcmp(folder, "/") != 0 && strcmp(folder, ".") != 0;) {
        folder = dirname(folder);
        AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            continue;
        /* On an overlay, a file's device is not its folder's. */
        if (fstat(fd, &info) < 0 || (S_ISDIR(file.st_mode) && info.st_dev != file.st_dev))
            return;
        fsync(fd);
        file = info;
    }
}
