#include "exec/scratch.h"

#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/identity.h"
#include "base/log.h"

int scratch_make(const char *parent, int64_t job, struct record *record, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/tessel-%" PRId64 "-XXXXXX", parent, job);
    if (!mkdtemp(path))
        return error_set(err, EIO, "cannot make a scratch folder in %s: %m", parent);
    snprintf(record->scratch, sizeof record->scratch, "%s", path);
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

void scratch_remove(const struct record *record)
{
    const char *path = record->scratch;
    if (!*path)
        return;
    identity_borrow(record->uid, record->gid);
    remove_tree(path);
    identity_return();
    rmdir(path); /* the owner may not write to its parent */
    if (access(path, F_OK) == 0)
        log_line("cannot remove all of %s", path);
}
