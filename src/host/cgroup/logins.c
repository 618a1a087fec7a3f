#include "host/cgroup/logins.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/paths.h"
#include "host/cgroup/devices.h"
#include "host/cgroup/files.h"
#include "host/cgroup/systemd.h"

#define LIST_NAME "login-gpus"
#define LIST_FILE SYSTEM_STATE_DIR "/" LIST_NAME

/* Any other number may be another device's after a boot, such as a display's. */
enum { NVIDIA_MAJOR = 195 };

/* The boot's id, and then a line of "MAJOR MINOR" for each. */
static int write_list(const struct devices *devices, struct error *err)
{
    if (!devices->count)
        return unlink(LIST_FILE) < 0 && errno != ENOENT
                   ? error_set(err, errno, "cannot remove " LIST_FILE ": %m")
                   : 0;
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_puts(&text, process_boot_id() ?: "");
    for (size_t i = 0; i < devices->count; i++)
        strbuf_printf(&text, "\n%d %d", devices->items[i].major, devices->items[i].minor);
    AUTO_FREE char *old = cgroup_read(SYSTEM_STATE_DIR, LIST_NAME);
    if (strcmp(old, text.data) == 0)
        return 0;
    AUTO_CLOSE int fd = open(LIST_FILE ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, text.data, text.length) < 0 ||
        rename(LIST_FILE ".new", LIST_FILE) < 0)
        return error_set(err, errno, "cannot write " LIST_FILE ": %m");
    return 0;
}

struct devices logins_listed(void)
{
    struct devices devices = { 0 };
    AUTO_FREE char *text = cgroup_read(SYSTEM_STATE_DIR, LIST_NAME);
    char *rest = text;
    bool same_boot = strcmp(strsep(&rest, "\n"), process_boot_id() ?: "") == 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        int major = (int)strtol(line, &line, 10), minor = (int)strtol(line, NULL, 10);
        if (same_boot || major == NVIDIA_MAJOR)
            APPEND(devices.items, devices.count) = (struct device){ major, minor };
    }
    return devices;
}

int logins_deny(const struct devices *devices, struct error *err)
{
    return devices_forbid_users(LOGINS_CGROUP, devices, err) ?: write_list(devices, err);
}

int logins_restore(struct error *err)
{
    if (geteuid() != 0 || !systemd_is_running())
        return error_set(err, EPERM, "only tessel-logins.service runs this");
    struct devices devices = logins_listed();
    int result = devices_forbid_users(LOGINS_CGROUP, &devices, err);
    free(devices.items);
    return result;
}

bool logins_have_filter(void)
{
    return devices_are_forbidden_to_users(LOGINS_CGROUP);
}
