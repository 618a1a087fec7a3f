#include "base/os/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fd_read_all(int fd, size_t limit, struct strbuf *out)
{
    char chunk[8192];
    for (size_t total = 0;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got <= 0)
            return got < 0 ? -errno : 0;
        total += (size_t)got;
        if (total > limit)
            return -EFBIG;
        strbuf_add(out, chunk, (size_t)got);
    }
}

int file_read(const char *path, size_t limit, struct strbuf *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_all(fd, limit, out);
}

int fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (wrote < 0)
            return -errno;
        done += (size_t)wrote;
    }
    return 0;
}

int file_in_memory(const struct strbuf *content)
{
    AUTO_CLOSE int fd = memfd_create("tessel", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : fd_write_all(fd, content->data, content->length);
    if (result < 0)
        return result;
    lseek(fd, 0, SEEK_SET);
    return take_fd(&fd);
}

int file_write_existing(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

int make_folders(const char *path, mode_t mode, struct error *err)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    AUTO_FREE char *partial = xstrdup(path);
    for (char *end = partial; *end;) {
        end = strchrnul(end + 1, '/');
        char saved = *end;
        *end = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return error_set(err, errno, "cannot create the folder %s: %m", partial);
        *end = saved;
    }
    return 0;
}

int make_parent_folders(const char *path, mode_t mode, struct error *err)
{
    AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    return make_folders(folder, mode, err);
}

void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (long fd = sysconf(_SC_OPEN_MAX) - 1; fd >= first; fd--)
        close((int)fd);
}

void reserve_standard_fds(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return;
}

void sync_parent_folders(const char *path)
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
