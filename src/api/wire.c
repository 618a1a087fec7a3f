#include "api/wire.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/paths.h"

static const struct {
    int code;
    const char *name;
} error_names[] = {
    { EINVAL, "invalid" },     { ERANGE, "cannot_fit" }, { ENOENT, "not_found" },
    { EPERM, "forbidden" },    { EPROTO, "version" },    { EBUSY, "busy" },
    { EDEADLK, "inside_job" },
};

json_t *wire_error_to_json(const struct error *err)
{
    const char *name = "failed";
    for (size_t i = 0; i < COUNT_OF(error_names); i++)
        if (error_names[i].code == err->code)
            name = error_names[i].name;
    return json_pack("{ss so so*}", "code", name, "text", json_from_text(err->text), "transient",
                     err->code == ENOSPC ? json_true() : NULL);
}

int wire_error_from_json(const json_t *json, struct error *err)
{
    const char *name = json_get_string(json, "code");
    err->code = json_get_bool(json, "transient") ? ENOSPC : EIO;
    for (size_t i = 0; name && i < COUNT_OF(error_names); i++)
        if (strcmp(error_names[i].name, name) == 0)
            err->code = error_names[i].code;
    json_copy_text(json, "text", err->text, sizeof err->text);
    return error_result(err);
}

int wire_inside_job(int64_t job, struct error *err)
{
    return error_set(err, EDEADLK,
                     "the daemon is not running, and job %lld cannot start it from inside; "
                     "run `tessel daemon start` in a shell",
                     (long long)job);
}

/* An address holds only 108 bytes, so it goes through the folder's descriptor. */
static struct sockaddr_un address_in(int folder)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_FILE, folder);
    return address;
}

int wire_connect(int folder)
{
    struct sockaddr_un address = address_in(folder);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        return -errno;
    return take_fd(&fd);
}

static bool is_shared(int folder)
{
    struct stat info;
    return geteuid() == 0 && fstat(folder, &info) == 0 && info.st_mode & (S_IXGRP | S_IXOTH);
}

int wire_listen(int folder)
{
    struct sockaddr_un address = address_in(folder);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlinkat(folder, SOCKET_FILE, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (is_shared(folder) && fchmodat(folder, SOCKET_FILE, 0666, 0) < 0) ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

int wire_peer(int socket, struct ucred *ret)
{
    socklen_t size = sizeof *ret;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, ret, &size) < 0 ? -errno : 0;
}

/* Private, but for the system service's. */
static int make_folder(const char *path, struct error *err)
{
    bool system = strcmp(path, SYSTEM_STATE_DIR) == 0 || strcmp(path, SYSTEM_RUN_DIR) == 0;
    mode_t mask = umask(0);
    int result = make_folders(path, system ? 0755 : 0700, err);
    umask(mask);
    return result;
}

int wire_open_folder(const char *path, bool create, struct error *err)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT && create)
        return make_folder(path, err) ?: wire_open_folder(path, false, err);
    struct stat info;
    if (folder < 0 || fstat(folder, &info) < 0)
        return error_set(err, errno, "cannot open the state folder %s: %m", path);
    if (info.st_uid != geteuid() && info.st_uid != 0)
        return error_set(err, EPERM,
                         "the state folder %s belongs to user %u, whose daemon serves nobody "
                         "else; set TESSEL_HOME to a folder of yours",
                         path, info.st_uid);
    return take_fd(&folder);
}
