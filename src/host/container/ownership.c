#include "host/container/ownership.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { DEPTH_MAX = 500 };

/* Above the ranges that useradd and systemd hand out. */
uid_t ownership_first_id(const struct keeper *keeper)
{
    return 0x70000000U + keeper->record->uid % 4000 * CONTAINER_IDS;
}

/* The files of `count` users from `from` on are to be `uid`'s. */
struct transfer {
    uid_t from, count, uid;
    gid_t gid;
    uint64_t mount;
};

/* On an overlay, files are on other devices than their folder; only old kernels say no more. */
static uint64_t mount_of(int fd, const struct stat *file)
{
#ifdef STATX_MNT_ID
    struct statx more;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &more) == 0 && more.stx_mask & STATX_MNT_ID)
        return more.stx_mnt_id;
#endif
    (void)fd;
    return file->st_dev;
}

/* Another name of a file of root's could be anywhere on the host. */
static bool is_due(const struct transfer *transfer, const struct stat *file)
{
    bool anybodys = transfer->count > CONTAINER_IDS;
    return file->st_uid - transfer->from < transfer->count &&
           (!anybodys || S_ISDIR(file->st_mode) || file->st_nlink == 1);
}

/* What is judged is what is changed, and no link is followed, whatever moves meanwhile. */
static void transfer_below(const struct transfer *transfer, int folder, int depth)
{
    DIR *entries = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        AUTO_CLOSE int fd = openat(folder, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat file;
        if (fstat(fd, &file) < 0 || mount_of(fd, &file) != transfer->mount ||
            (is_due(transfer, &file) &&
             fchownat(fd, "", transfer->uid, transfer->gid, AT_EMPTY_PATH) < 0))
            continue;
        if (S_ISDIR(file.st_mode) && depth < DEPTH_MAX)
            transfer_below(transfer, fd, depth + 1);
    }
    if (entries)
        closedir(entries);
}

static void transfer_all(const struct keeper *keeper, struct transfer transfer)
{
    struct stat top;
    if (fstat(keeper->folders->fd, &top) < 0 || top.st_uid != keeper->record->uid)
        return;
    transfer.mount = mount_of(keeper->folders->fd, &top);
    transfer_below(&transfer, keeper->folders->fd, 0);
}

static bool is_privileged(const struct keeper *keeper)
{
    return json_get_bool(keeper->launch->spec->gitlab, "privileged");
}

void ownership_lend(const struct keeper *keeper)
{
    uid_t root = is_privileged(keeper) ? 0 : ownership_first_id(keeper);
    if (keeper_is_foreign(keeper))
        transfer_all(keeper, (struct transfer){ keeper->record->uid, 1, root, root, 0 });
}

/* A privileged container could have made a file of anybody's, and is trusted as root is. */
void ownership_restore(const struct keeper *keeper)
{
    AUTO_STRBUF struct strbuf said = { 0 };
    bool any = is_privileged(keeper);
    if (keeper_is_foreign(keeper))
        transfer_all(keeper, (struct transfer){ any ? 0 : ownership_first_id(keeper),
                                                any ? (uid_t)-1 : CONTAINER_IDS,
                                                keeper->record->uid, keeper->record->gid, 0 });
    else
        spawn_and_read((const char *[]){ "podman", "unshare", "chown", "-hR", "0:0",
                                         keeper->folders->path, NULL },
                       keeper->podman_env, &said);
}
