#include "container/ownership.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { DEPTH_MAX = 500 };

/* Above the ranges that useradd and systemd hand out. */
uid_t ownership_first_id(const struct keeper *keeper)
{
    return 0x70000000U + keeper->record->uid % 4000 * (OTHER_IDS + 1U);
}

/* A privileged container could have made a file of anybody's, and is trusted as root is. */
static bool is_containers(const struct keeper *keeper, const struct stat *file)
{
    if (json_get_bool(keeper->launch->spec->gitlab, "privileged"))
        return file->st_uid != keeper->record->uid;
    return file->st_uid - ownership_first_id(keeper) < OTHER_IDS;
}

/* What is judged is what is changed, and no link is followed, whatever moves meanwhile. */
static void restore_below(const struct keeper *keeper, int folder, dev_t device, int depth)
{
    DIR *entries = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        AUTO_CLOSE int fd = openat(folder, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat file;
        if (fstat(fd, &file) < 0 || file.st_dev != device ||
            (is_containers(keeper, &file) &&
             fchownat(fd, "", keeper->record->uid, keeper->record->gid, AT_EMPTY_PATH) < 0))
            continue;
        if (S_ISDIR(file.st_mode) && depth < DEPTH_MAX)
            restore_below(keeper, fd, device, depth + 1);
    }
    if (entries)
        closedir(entries);
}

void ownership_restore(const struct keeper *keeper)
{
    const struct folder *folder = keeper->folders;
    struct stat top;
    AUTO_STRBUF struct strbuf said = { 0 };
    if (keeper_is_foreign(keeper) && fstat(folder->fd, &top) == 0 &&
        top.st_uid == keeper->record->uid)
        restore_below(keeper, folder->fd, top.st_dev, 0);
    else if (geteuid() != 0)
        spawn_and_read(
            (const char *[]){ "podman", "unshare", "chown", "-hR", "0:0", folder->path, NULL },
            keeper->podman_env, &said);
}
