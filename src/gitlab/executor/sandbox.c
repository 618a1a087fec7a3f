/* Under a personal daemon, a script on the host has the same user id as the runner, so file
 * permissions cannot keep the runner's tokens from it. It runs in a user and a mount namespace
 * instead, where those files are covered by mounts. From there the kernel also refuses it the
 * memory and the open files of the user's other processes. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/file.h"
#include "gitlab/executor/job.h"

/* A folder that scripts need, which may lie within a hidden one. */
struct kept {
    char *path, *real_path;
    int fd;
};

static int enter_namespaces(struct error *err)
{
    AUTO_FREE char *user = xasprintf("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *group = xasprintf("%u %u 1", getegid(), getegid());
    prctl(PR_SET_DUMPABLE, 1); /* or the maps would be root's */
    int result = unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ? -errno : 0;
    result = result ?: file_write_existing("/proc/self/setgroups", "deny");
    result = result ?: file_write_existing("/proc/self/uid_map", user);
    result = result ?: file_write_existing("/proc/self/gid_map", group);
    prctl(PR_SET_DUMPABLE, 0);
    return result < 0 ? error_set(err, EPERM, "this machine gives no user namespace: %s",
                                  strerror(-result))
                      : 0;
}

static int hide(const char *path, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0) /* out of a script's reach too */
        return 0;
    int result = S_ISDIR(info.st_mode)
                     ? mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700")
                     : mount("/dev/null", path, NULL, MS_BIND, NULL);
    return result < 0 ? error_set(err, EPERM, "cannot cover %s: %m", path) : 0;
}

static int show(int folder, const char *path, struct error *err)
{
    AUTO_FREE char *source = xasprintf("/proc/self/fd/%d", folder);
    if (make_folders(path, 0700, err) < 0)
        return error_result(err);
    /* With the mounts beneath it, so that what is covered there stays so. */
    return mount(source, path, NULL, MS_BIND | MS_REC, NULL) < 0
               ? error_set(err, EPERM, "cannot mount %s: %m", path)
               : 0;
}

static struct kept keep(const json_t *settings, const char *key)
{
    struct kept kept = { .path = json_get_text(settings, key) ?: xstrdup("/dev/null") };
    struct error ignored; /* show() fails then */
    make_folders(kept.path, 0700, &ignored);
    kept.real_path = realpath(kept.path, NULL) ?: xstrdup(kept.path);
    kept.fd = open(kept.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return kept;
}

static int arrange_mounts(const struct job *job, const json_t *fence, struct error *err)
{
    struct kept kept[] = { keep(fence, "home"), keep(job->allowed, "builds_dir"),
                           keep(job->allowed, "cache_dir") };
    AUTO_STRV struct strv hidden = { 0 };
    json_to_strv(json_object_get(fence, "hide"), &hidden);
    /* Resolve all paths before hiding any, since a link to one may lie within another. */
    AUTO_STRV struct strv real = { 0 };
    for (size_t i = 0; i < hidden.count; i++)
        strv_add_owned(&real, realpath(hidden.items[i], NULL) ?: xstrdup(hidden.items[i]));
    int result = 0;
    for (size_t i = 0; i < real.count; i++)
        result = result ?: hide(real.items[i], err);
    for (struct kept *it = kept; it != kept + COUNT_OF(kept); it++) {
        result = result ?: show(it->fd, it->real_path, err);
        if (strcmp(it->path, it->real_path) != 0)
            result = result ?: show(it->fd, it->path, err);
        free(it->path);
        free(it->real_path);
        drop_fd(&it->fd);
    }
    return result;
}

static int drop_capabilities(struct error *err)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) < 0
               ? error_set(err, EPERM, "cannot give up capabilities: %m")
               : 0;
}

bool sandbox_enter(struct job *job)
{
    const json_t *fence = json_object_get(job->runner, "fence");
    struct error err;
    if (!fence || job->contained)
        return true;
    if (enter_namespaces(&err) < 0 || arrange_mounts(job, fence, &err) < 0 ||
        drop_capabilities(&err) < 0)
        return job_fail(
            job, FAILURE_SYSTEM, -1,
            "the script cannot be kept from the runner's tokens (%s). Give the job an "
            "image, or run tessel as a service; or, to trust scripts with your account, "
            "name yourself as the runner's `user`",
            err.text);
    AUTO_FREE char *home = json_get_text(fence, "home");
    setenv("HOME", home ?: "/", true);
    return true;
}
