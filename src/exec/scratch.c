#include "exec/scratch.h"

#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

int scratch_make(const char *parent, int64_t job, char *ret_path, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/tessel-%" PRId64 "-XXXXXX", parent, job);
    if (!mkdtemp(path))
        return error_set(err, EIO, "cannot make a scratch folder in %s: %m", parent);
    snprintf(ret_path, PATH_MAX, "%s", path);
    return 0;
}

void scratch_remove(const char *path)
{
    char *roots[] = { (char *)path, NULL };
    FTS *tree = *path ? fts_open(roots, FTS_PHYSICAL | FTS_XDEV, NULL) : NULL;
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
    if (access(path, F_OK) == 0)
        log_line("cannot remove all of %s", path);
}
