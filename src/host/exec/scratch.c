#include "host/exec/scratch.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/map.h"
#include "base/os/file.h"
#include "base/os/identity.h"

#define PREFIX "tessel-"

/* It differs for a copy of the state folder, and for one that is made anew at the same path. It is
 * short, since programs make sockets in TMPDIR, whose paths are limited. */
static char *tag_for(const char *parent)
{
    struct statx state = { 0 };
    statx(AT_FDCWD, ".", 0, STATX_INO | STATX_BTIME, &state);
    AUTO_FREE char *path = getcwd(NULL, 0);
    AUTO_FREE char *facts = xasprintf("%s %s %llu %lld.%u", parent, path ?: "", state.stx_ino,
                                      state.stx_btime.tv_sec, state.stx_btime.tv_nsec);
    unsigned hash;
    HASH_FNV(facts, strlen(facts), hash);
    return xasprintf("%08x", hash);
}

static int note_place(const char *parent, const char *tag, struct error *err)
{
    AUTO_FREE char *link = xasprintf(SCRATCH_PLACES_FOLDER "/%s", tag);
    mkdir(SCRATCH_PLACES_FOLDER, 0700);
    if (symlink(parent, link) == 0)
        sync_parent_folders(link);
    else if (errno != EEXIST)
        return error_set(err, EIO, "cannot make %s in the state folder: %m", link);
    return 0;
}

int scratch_make_folder(const char *parent, int64_t job, int attempt, char ret[PATH_MAX],
                        struct error *err)
{
    AUTO_FREE char *tag = tag_for(parent);
    AUTO_FREE char *path =
        xasprintf("%s/" PREFIX "%" PRId64 ".%d-%sXXXXXX", parent, job, attempt, tag);
    if (note_place(parent, tag, err) < 0)
        return error_result(err);
    if (!mkdtemp(path))
        return error_set(err, EIO, "cannot make a scratch folder in %s: %m", parent);
    snprintf(ret, PATH_MAX, "%s", path);
    return 0;
}

int scratch_make(const char *parent, int64_t job, int attempt, struct record *record,
                 struct error *err)
{
    const char *path = record->scratch;
    if (scratch_make_folder(parent, job, attempt, record->scratch, err) < 0)
        return error_result(err);
    if (record->uid != geteuid() && lchown(path, record->uid, record->gid) < 0)
        return error_set(err, EIO, "cannot give %s to user %u: %m", path, record->uid);
    return 0;
}

static void remove_tree(const char *path)
{
    char *roots[] = { (char *)path, NULL };
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_XDEV, NULL);
    if (!tree)
        return;
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D) /* tools such as Go's leave folders read-only */
            chmod(entry->fts_accpath, 0700);
        else if (entry->fts_info == FTS_DP)
            rmdir(entry->fts_accpath);
        else
            unlink(entry->fts_accpath);
    }
    fts_close(tree);
}

void scratch_remove_as(const char *path, uid_t uid, gid_t gid)
{
    identity_borrow(uid, gid);
    remove_tree(path);
    identity_return();
    rmdir(path); /* the owner may not write to its parent */
    if (access(path, F_OK) == 0)
        log_line("cannot remove all of %s", path);
}

void scratch_remove(const struct record *record)
{
    if (*record->scratch)
        scratch_remove_as(record->scratch, record->uid, record->gid);
    if (*record->script)
        scratch_remove_as(record->script, geteuid(), getegid());
}

/* An attempt's pipe has a reader from before its folder is made. */
static bool is_abandoned(const char *name, const char *tag)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    char *rest;
    int64_t job = strtoll(name + strlen(PREFIX), &rest, 10);
    int attempt = *rest == '.' ? (int)strtol(rest + 1, &rest, 10) : 0;
    if (!attempt || *rest != '-' || strncmp(rest + 1, tag, strlen(tag)) != 0)
        return false;
    AUTO_FREE char *path = record_path(job, attempt, PIPE_SUFFIX);
    AUTO_CLOSE int pipe = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return pipe < 0 && (errno == ENXIO || errno == ENOENT);
}

/* Anybody can make a folder of such a name, so each goes with its own owner's rights. */
static void remove_abandoned_in(const char *parent)
{
    AUTO_FREE char *tag = tag_for(parent);
    AUTO(close_folder) DIR *folder = opendir(parent);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *path = xasprintf("%s/%s", parent, entry->d_name);
        struct stat info;
        if (is_abandoned(entry->d_name, tag) && lstat(path, &info) == 0 && S_ISDIR(info.st_mode) &&
            (geteuid() == 0 || info.st_uid == geteuid()))
            scratch_remove_as(path, info.st_uid, info.st_gid);
    }
}

void scratch_remove_abandoned(void)
{
    AUTO(close_folder) DIR *places = opendir(SCRATCH_PLACES_FOLDER);
    for (const struct dirent *entry; places && (entry = readdir(places));) {
        char parent[PATH_MAX] = "";
        if (readlinkat(dirfd(places), entry->d_name, parent, sizeof parent - 1) > 0)
            remove_abandoned_in(parent);
    }
}
