#include "container/stage.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"

/* Not in the state folder, where removing that could reach through a mount into a user's files. */
#define ROOTS_STAGES "/run/tessel-parts"

char *stage_path(const char *name)
{
    AUTO_FREE char *state = geteuid() == 0 ? NULL : getcwd(NULL, 0);
    return state ? xasprintf("%s/parts/%s", state, name) : xasprintf(ROOTS_STAGES "/%s", name);
}

/* podman takes a path, which it would resolve as root, and later. So the owner opens the folder,
 * and that very folder is mounted where only root can change the path. */
static int pin_folder(const struct keeper *keeper, const char *folder, const char *pin,
                      struct strbuf *options, struct error *err)
{
    AUTO_CLOSE int fd = keeper_open_as_owner(keeper, folder, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return error_set(err, EIO, "cannot enter %.200s: %s", folder, strerror(-fd));
    AUTO_FREE char *source = xasprintf("/proc/self/fd/%d", fd);
    struct statvfs disk;
    /* As a slave, or unmounting it would also unmount what is mounted beneath the original. */
    if (fstatvfs(fd, &disk) < 0 || mkdir(pin, 0700) < 0 ||
        mount(source, pin, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount(NULL, pin, NULL, MS_SLAVE | MS_REC, NULL) < 0)
        return error_set(err, EIO, "cannot mount %.200s: %m", folder);
    strbuf_printf(options, ":nosuid,nodev%s%s", disk.f_flag & ST_RDONLY ? ",ro" : "",
                  disk.f_flag & ST_NOEXEC ? ",noexec" : "");
    return 0;
}

static int add_folder(struct keeper *keeper, const char *folder, struct error *err)
{
    AUTO_FREE char *pin = xasprintf("%s/mount-%zu", keeper->stage, keeper->mounts.count);
    AUTO_STRBUF struct strbuf options = { 0 };
    if (keeper_is_foreign(keeper) && pin_folder(keeper, folder, pin, &options, err) < 0)
        return error_result(err);
    if (!keeper_is_foreign(keeper) && access(folder, X_OK) < 0)
        return error_set(err, EIO, "cannot enter %.200s: %m", folder);
    strv_add_owned(&keeper->mounts, xasprintf("%s:%s%s", keeper_is_foreign(keeper) ? pin : folder,
                                              folder, strbuf_text(&options)));
    return 0;
}

/* All parts share one loopback, and podman drops its own aliases on some networks. */
static int add_hosts(struct keeper *keeper, struct error *err)
{
    const struct parts *parts = &keeper->launch->spec->parts;
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_printf(&text, "127.0.0.1 localhost %s\n::1 localhost\n", keeper->name);
    for (size_t i = 1; i < parts->count; i++)
        strbuf_printf(&text, "127.0.0.1 %s\n", parts->items[i].alias);
    AUTO_FREE char *path = xasprintf("%s/hosts", keeper->stage);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0 || fd_write_all(fd, text.data, text.length) < 0)
        return error_set(err, EIO, "cannot write %s: %m", path);
    strv_add_owned(&keeper->mounts, xasprintf("%s:/etc/hosts:ro", path));
    return 0;
}

int stage_prepare(struct keeper *keeper, struct error *err)
{
    const struct spec *spec = keeper->launch->spec;
    if (make_folders(keeper->stage, 0700, err) < 0 || add_folder(keeper, spec->cwd, err) < 0 ||
        (*keeper->record->scratch && add_folder(keeper, keeper->record->scratch, err) < 0) ||
        (spec->parts.count > 1 && add_hosts(keeper, err) < 0))
        return error_result(err);
    return 0;
}

void stage_remove(const char *stage)
{
    DIR *entries = opendir(stage);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        AUTO_FREE char *path = xasprintf("%s/%s", stage, entry->d_name);
        if (*entry->d_name == '.')
            continue;
        if (mount(NULL, path, NULL, MS_SLAVE | MS_REC, NULL) == 0)
            umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
        remove(path);
    }
    if (entries)
        closedir(entries);
    rmdir(stage);
}
