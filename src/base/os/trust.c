#include "base/os/trust.h"

#include <string.h>
#include <unistd.h>

int trust_check(const char *path, const struct stat *info, struct error *err)
{
    if (geteuid() != 0)
        return 0;
    if (info->st_uid != 0)
        return error_set(err, EPERM,
                         "%s belongs to user %u, and a root daemon trusts only what root alone can "
                         "change; `chown root` it",
                         path, info->st_uid);
    if (info->st_mode & (S_IWGRP | S_IWOTH) && !S_ISLNK(info->st_mode))
        return error_set(err, EPERM,
                         "others can write to %s, and a root daemon trusts only what root alone "
                         "can change; `chmod go-w` it",
                         path);
    return 0;
}

/* Cuts off the last name of an absolute path; false at the root. */
static bool go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || !path[1])
        return false;
    slash[slash == path] = '\0';
    return true;
}

static int check_chain(const char *path, struct error *err)
{
    AUTO_FREE char *at = xstrdup(path);
    bool holds_roots_entry = false;
    do {
        struct stat info;
        if (lstat(at, &info) < 0)
            continue;
        /* In a sticky folder such as /tmp, others cannot replace what is root's. */
        if (holds_roots_entry && info.st_mode & S_ISVTX)
            info.st_mode &= ~(mode_t)(S_IWGRP | S_IWOTH);
        if (trust_check(at, &info, err) < 0)
            return error_result(err);
        holds_roots_entry = true;
    } while (go_up(at));
    return 0;
}

int trust_check_path(const char *path, struct error *err)
{
    AUTO_FREE char *real = geteuid() == 0 ? realpath(path, NULL) : NULL;
    if (geteuid() == 0 && (check_chain(path, err) < 0 || (real && check_chain(real, err) < 0)))
        return error_result(err);
    return 0;
}

int trust_check_command(const struct strv *command, const char *folder, struct error *err)
{
    for (size_t i = 0, files = 0; i < command->count && files < 2; i++) {
        const char *word = command->items[i];
        AUTO_FREE char *path = xasprintf("%s%s", *word == '/' ? "" : folder, word);
        struct stat info;
        bool is_file = stat(path, &info) == 0 && S_ISREG(info.st_mode);
        if (is_file && trust_check_path(path, err) < 0)
            return error_result(err);
        files += is_file || !i;
    }
    return 0;
}

bool folder_is_open_to_others(const char *path)
{
    AUTO_FREE char *at = realpath(path, NULL);
    for (bool more = at != NULL; more; more = go_up(at)) {
        struct stat info;
        if (stat(at, &info) == 0 && info.st_uid == 0 && !(info.st_mode & (S_IXGRP | S_IXOTH)))
            return false;
    }
    return true;
}
