#include "host/cgroup/files.h"

#include <ctype.h>
#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"

/* Room for millions of pids, or the mountinfo of a host with tens of thousands of mounts. */
#define FILE_MAX_BYTES ((size_t)(64 * MIB))

char *cgroup_read(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    struct strbuf text = { 0 };
    if (file_read(path, FILE_MAX_BYTES, &text) < 0)
        strbuf_free(&text);
    return strbuf_take(&text);
}

int64_t cgroup_find_number(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; *line; line = strchrnul(line, '\n'), line += *line == '\n')
        if (strncmp(line, key, length) == 0 && line[length] == ' ')
            return strtoll(line + length, NULL, 10);
    return -1;
}

int64_t cgroup_read_number(const char *folder, const char *name, const char *key)
{
    AUTO_FREE char *text = cgroup_read(folder, name);
    if (key)
        return cgroup_find_number(text, key);
    return isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : -1;
}

bool cgroup_file_has_word(const char *folder, const char *name, const char *word)
{
    AUTO_FREE char *text = cgroup_read(folder, name);
    for (char *rest = text; rest;)
        if (strcmp(strsep(&rest, " \n"), word) == 0)
            return true;
    return false;
}

bool cgroup_file_exists(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

int cgroup_write(const char *folder, const char *name, struct error *err, const char *fmt, ...)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    va_list args;
    va_start(args, fmt);
    AUTO_FREE char *text = xvasprintf(fmt, args);
    va_end(args);
    int result = file_write_existing(path, text);
    if (result < 0)
        return error_set(err, -result, "cannot write '%.*s' to %s: %s", (int)strcspn(text, "\n"),
                         text, path, strerror(-result));
    return 0;
}

int cgroup_enable(const char *folder, const char *controller, struct error *err)
{
    if (cgroup_file_has_word(folder, "cgroup.subtree_control", controller))
        return 0;
    return cgroup_write(folder, "cgroup.subtree_control", err, "+%s", controller);
}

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
