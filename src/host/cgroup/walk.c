#include "host/cgroup/walk.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

void cgroup_walk(const char *folder, struct strv *out)
{
    /* A folder has two links, and one more for each folder in it. */
    struct stat info;
    DIR *entries = stat(folder, &info) == 0 && info.st_nlink != 2 ? opendir(folder) : NULL;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        AUTO_FREE char *child = xasprintf("%s/%s", folder, entry->d_name);
        cgroup_walk(child, out);
    }
    if (entries)
        closedir(entries);
    strv_add(out, folder);
}
