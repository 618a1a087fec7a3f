#include "host/exec/socket_folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/os/file.h"
#include "host/exec/scratch.h"

#define PARENT "/tmp"
#define PREFIX "tessel-tty-"
#define NOWHERE "/dev/null"

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool is_private_to(const struct stat *info, uid_t uid)
{
    return info->st_uid == uid && (info->st_mode & (S_IFMT | 0777)) == (S_IFDIR | 0700);
}

/* A new one is dated 1970, so that any change shows, however soon it comes. */
static bool is_untouched(int fd, uid_t uid)
{
    struct stat info;
    return fstat(fd, &info) == 0 && is_private_to(&info, uid) && !info.st_mtime;
}

static int make(struct socket_folder *folder, uid_t uid, gid_t gid)
{
    *folder = (struct socket_folder){ PARENT "/" PREFIX "XXXXXX", uid, gid };
    if (!mkdtemp(folder->path))
        *folder->path = '\0';
    AUTO_CLOSE int fd = open_folder(folder->path);
    if (fd >= 0 && futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, { 0 } }) == 0 &&
        (uid == geteuid() || fchown(fd, uid, gid) == 0))
        return take_fd(&fd);
    socket_folder_remove(folder);
    return -1;
}

int socket_folder_take(struct socket_folder *folder, struct record *record)
{
    int fd = *folder->path ? open_folder(folder->path) : -1;
    if (fd < 0 || !is_untouched(fd, record->uid)) {
        drop_fd(&fd);
        socket_folder_remove(folder);
        fd = make(folder, record->uid, record->gid);
    }
    flock(fd, LOCK_SH | LOCK_NB);
    memcpy(record->sockets, folder->path, sizeof record->sockets);
    return fd;
}

void socket_folder_give_back(struct socket_folder *folder, int lock)
{
    if (lock >= 0 && !is_untouched(lock, folder->uid))
        socket_folder_remove(folder);
    drop_fd(&lock);
}

void socket_folder_remove(struct socket_folder *folder)
{
    if (*folder->path && rmdir(folder->path) < 0)
        scratch_remove_as(folder->path, folder->uid, folder->gid);
    *folder->path = '\0';
}

void socket_folder_environment(const struct record *record, struct strv *forced)
{
    const char *path = *record->sockets ? record->sockets : NOWHERE;
    strv_add_owned(forced, xasprintf("TMUX_TMPDIR=%s", path));
    strv_add_owned(forced, xasprintf("SCREENDIR=%s/screen", path));
}

bool socket_folder_is_named_by(const char *variable)
{
    static const char *const starts[] = { "TMUX_TMPDIR=" PARENT "/" PREFIX, "TMUX_TMPDIR=" NOWHERE,
                                          "SCREENDIR=" PARENT "/" PREFIX, "SCREENDIR=" NOWHERE };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(variable, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

char *socket_folder_terminal_name(const char *state_dir, int64_t job)
{
    struct stat state = { 0 };
    stat(state_dir, &state);
    return xasprintf("job-%" PRId64 "-%jx-%jx", job, (uintmax_t)state.st_dev,
                     (uintmax_t)state.st_ino);
}

/* A server can have its client run any command, so only a folder of the caller's own is entered. */
char *socket_folder_find_terminal(const char *state_dir, int64_t job)
{
    AUTO_FREE char *name = socket_folder_terminal_name(state_dir, job);
    AUTO(close_folder) DIR *parent = opendir(PARENT);
    for (const struct dirent *entry; parent && (entry = readdir(parent));) {
        struct stat info;
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0 ||
            fstatat(dirfd(parent), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            !is_private_to(&info, geteuid()))
            continue;
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        snprintf(address.sun_path, sizeof address.sun_path, PARENT "/%.*s/%s", SOCKET_FOLDER_SIZE,
                 entry->d_name, name);
        AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (connect(probe, (struct sockaddr *)&address, sizeof address) == 0)
            return xstrdup(address.sun_path);
    }
    return NULL;
}
