/* Scripts on the host share a user id with each other, and under a personal daemon with its owner,
 * so file permissions cannot keep them apart. Each job runs in namespaces of its own instead, where
 * it has only its own processes, and what is not its own is covered by mounts.
 *
 * That takes three processes: the one that the shim started, the first of the PID namespace, and
 * the one that goes on to run the job. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/paths.h"
#include "base/os/process.h"
#include "gitlab/executor/job.h"
#include "gitlab/executor/tree.h"
#include "model/context.h"

enum { SEARCHED_MAX = 20000, SEARCHED_IN_A_FOLDER = 1000 };

/* A folder that scripts get, wherever it lies. */
struct shown {
    char *path, *real_path;
    int fd;
    bool read_only;
};

struct layout {
    struct strv hidden;
    struct shown *shown;
    size_t n_shown;
    bool read_only; /* all that is not shown */
};

static void layout_free(struct layout *layout)
{
    for (size_t i = 0; i < layout->n_shown; i++) {
        free(layout->shown[i].path);
        free(layout->shown[i].real_path);
        drop_fd(&layout->shown[i].fd);
    }
    free(layout->shown);
    strv_free(&layout->hidden);
}

/* Appends this user's files and folders that others may not read. The kernel has no way to deny
 * those to their owner's id as a class, so they are searched for, the nearest to the root first. */
static void list_private_files(struct strv *out)
{
    static const char *const skipped[] = { "/proc", "/sys", "/dev", "/usr", "/tmp", NULL };
    AUTO_STRV struct strv queue = { 0 };
    size_t n_known = out->count, left = SEARCHED_MAX;
    strv_add(&queue, "");
    for (size_t i = 0; i < queue.count && left; i++) {
        DIR *folder = opendir(i ? queue.items[i] : "/");
        const struct dirent *entry;
        for (int n = 0; folder && left && n < SEARCHED_IN_A_FOLDER && (entry = readdir(folder));
             n++, left--) {
            AUTO_FREE char *path = xasprintf("%s/%s", queue.items[i], entry->d_name);
            struct stat info;
            if (name_matches_any(entry->d_name, (const char *[]){ ".", "..", NULL }) ||
                name_matches_any(path, skipped) || lstat(path, &info) < 0 ||
                strv_has(&(struct strv){ .items = out->items, .count = n_known }, path))
                continue;
            if (info.st_uid == geteuid() &&
                !(info.st_mode & (S_ISDIR(info.st_mode) ? S_IXOTH : S_IROTH)))
                strv_add(out, path);
            else if (S_ISDIR(info.st_mode))
                strv_add(&queue, path);
        }
        if (folder)
            closedir(folder);
    }
}

/* Resolves all paths before any is hidden, since a link to one may lie within another. */
static void list_hidden(const json_t *fence, struct layout *layout)
{
    AUTO_STRV struct strv paths = { 0 };
    json_to_strv(json_object_get(fence, "hide"), &paths);
    strv_add_all(&paths, (const char *[]){ SYSTEM_RUN_DIR, "/dev/mqueue", NULL });
    strv_add_owned(&paths, xasprintf("/run/user/%u", geteuid()));
    for (size_t i = 0; i < paths.count; i++)
        strv_add_owned(&layout->hidden, realpath(paths.items[i], NULL) ?: xstrdup(paths.items[i]));
    if (layout->read_only)
        list_private_files(&layout->hidden);
}

/* Leaves out what is no folder, or is out of reach anyway. */
static void add_shown(struct layout *layout, const char *source, const char *path, bool read_only)
{
    int fd = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        APPEND(layout->shown, layout->n_shown) =
            (struct shown){ xstrdup(path), realpath(path, NULL) ?: xstrdup(path), fd, read_only };
}

/* The host's side of each "/host:/container:options". */
static void add_volumes(struct layout *layout, const json_t *volumes)
{
    JSON_FOREACH(volume, volumes) {
        AUTO_FREE char *text = json_to_text(volume);
        char *options = text, *source = strsep(&options, ":");
        if (strsep(&options, ":") && *source == '/')
            add_shown(layout, source, source, options && strstr(options, "ro"));
    }
}

static bool is_shown(const struct layout *layout, size_t first, const char *real_path)
{
    for (size_t i = first; i < layout->n_shown; i++)
        if (strcmp(layout->shown[i].real_path, real_path) == 0)
            return true;
    return false;
}

/* Makes the mounts at and beneath the path read-only, and keeps later ones of the host's from
 * appearing there. glibc has mount_setattr() only from 2.36. */
static int freeze(const char *path, struct error *err)
{
    uint64_t change[] = { MS_RDONLY, 0, MS_PRIVATE, 0 }; /* set, clear, propagation, id map */
    return syscall(SYS_mount_setattr, AT_FDCWD, path, AT_RECURSIVE, change, sizeof change) < 0
               ? error_set(err, EPERM, "cannot make %s read-only, which takes Linux 5.12: %m", path)
               : 0;
}

/* What cannot be found is out of a script's reach too. */
static int cover(const char *path, const char *type, const char *options, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return 0;
    int result = S_ISDIR(info.st_mode) ? mount(type, path, type, MS_NOSUID, options)
                                       : mount("/dev/null", path, NULL, MS_BIND, NULL);
    return result < 0 && errno != ENOENT ? error_set(err, EPERM, "cannot cover %s: %m", path) : 0;
}

static int show(const struct shown *shown, const char *path, struct error *err)
{
    AUTO_FREE char *source = xasprintf("/proc/self/fd/%d", shown->fd);
    uint64_t thaw[] = { 0, MS_RDONLY, 0, 0 };
    if (make_folders(path, 0700, err) < 0)
        return error_result(err);
    /* With the mounts beneath it, so that what is covered there stays so. */
    if (mount(source, path, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_set(err, EPERM, "cannot mount %s: %m", path);
    if (shown->read_only)
        return freeze(path, err);
    /* These fail for what is read-only on the host, and so is to stay so. */
    if (syscall(SYS_mount_setattr, AT_FDCWD, path, AT_RECURSIVE, thaw, sizeof thaw) < 0)
        syscall(SYS_mount_setattr, AT_FDCWD, path, 0, thaw, sizeof thaw);
    return 0;
}

/* The job's /tmp is on the disk, beside its slot, so that it does not count as memory. */
static int list_shown(const struct job *job, const char *temporary, struct layout *layout,
                      struct error *err)
{
    static const char *const places[] = { "/tmp", "/var/tmp" };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_FREE char *folder = xasprintf("%s%s", temporary, places[i]);
        if (make_folders(folder, 0700, err) < 0)
            return error_result(err);
        chmod(folder, S_ISVTX | 0777);
        add_shown(layout, folder, places[i], false);
    }
    add_volumes(layout, json_object_get(job->allowed, "volumes"));
    add_shown(layout, job->home, job->home, false);
    add_shown(layout, job->slot, job->slot, false);
    return 0;
}

static int arrange_mounts(const struct layout *layout, struct error *err)
{
    int result = layout->read_only ? freeze("/", err) : 0;
    for (size_t i = 0; i < layout->hidden.count; i++)
        if (!is_shown(layout, 0, layout->hidden.items[i]))
            result = result ?: cover(layout->hidden.items[i], "tmpfs", "mode=0700", err);
    result = result ?: cover("/proc", "proc", NULL, err);
    result = result ?: cover("/dev/shm", "tmpfs", NULL, err);
    result = result ?: cover("/dev/pts", "devpts", "ptmxmode=0666", err);
    for (size_t i = 0; i < layout->n_shown; i++) {
        const struct shown *it = &layout->shown[i];
        if (is_shown(layout, i + 1, it->real_path)) /* a volume can take the place of /tmp */
            continue;
        result = result ?: show(it, it->real_path, err);
        if (strcmp(it->path, it->real_path) != 0)
            result = result ?: show(it, it->path, err);
    }
    return result;
}

static int enter_namespaces(struct error *err)
{
    if (unshare(CLONE_NEWPID) == 0) /* by the capability that root's daemon lends */
        return 0;
    AUTO_FREE char *user = xasprintf("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *group = xasprintf("%u %u 1", getegid(), getegid());
    prctl(PR_SET_DUMPABLE, 1); /* or the maps would be root's */
    int result = unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0 ? -errno : 0;
    result = result ?: file_write_existing("/proc/self/setgroups", "deny");
    result = result ?: file_write_existing("/proc/self/uid_map", user);
    result = result ?: file_write_existing("/proc/self/gid_map", group);
    prctl(PR_SET_DUMPABLE, 0);
    return result < 0 ? error_set(err, EPERM, "this machine gives no user namespace: %s",
                                  strerror(-result))
                      : 0;
}

static int drop_capabilities(struct error *err)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) < 0
               ? error_set(err, EPERM, "cannot give up capabilities: %m")
               : 0;
}

/* Returns only in a child. The parent passes signals on and collects orphans until that has ended,
 * removes `leftovers` if it is given, and exits as the child did. */
static int continue_in_child(struct job *job, const char *leftovers, struct error *err)
{
    pid_t child = fork();
    if (child <= 0)
        return child < 0 ? error_set(err, EAGAIN, "cannot fork: %m") : 0;
    drop_capabilities(err);
    drop_fd(&job->output[1]);
    sigset_t all;
    sigfillset(&all);
    int status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) != child;) {
        int signal = ended ? SIGCHLD : sigwaitinfo(&all, NULL);
        if (signal > 0 && signal != SIGCHLD)
            process_kill(child, signal);
    }
    if (leftovers)
        tree_remove(AT_FDCWD, leftovers);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int enter(struct job *job, const json_t *fence, struct error *err)
{
    AUTO(layout_free) struct layout layout = { .read_only = !json_get_bool(fence, "writable") };
    AUTO_FREE char *temporary = xasprintf("%s.tmp", job->slot);
    tree_remove(AT_FDCWD, temporary); /* of a job that was killed */
    list_hidden(fence, &layout);
    if (make_folders(job->home, 0700, err) < 0 || enter_namespaces(err) < 0 ||
        continue_in_child(job, temporary, err) < 0)
        return error_result(err);
    /* No set-uid program may trust mounts that a user has arranged. */
    if (unshare(CLONE_NEWNS | CLONE_NEWIPC) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(err, EPERM, "this machine gives no mount namespace: %m");
    if (list_shown(job, temporary, &layout, err) < 0 || arrange_mounts(&layout, err) < 0 ||
        drop_capabilities(err) < 0)
        return error_result(err);
    setenv("HOME", job->home, true);
    return continue_in_child(job, NULL, err);
}

bool sandbox_enter(struct job *job)
{
    const json_t *fence = json_object_get(job->runner, "fence");
    struct error err;
    return (fence && !job->contained ? enter(job, fence, &err) : drop_capabilities(&err)) == 0 ||
           job_fail(job, FAILURE_SYSTEM, -1,
                    "the script cannot be put in its sandbox (%s). Give the job an image; or, %s",
                    err.text,
                    json_get_bool(fence, "writable")
                        ? "if its projects trust each other, give the runner `executor: shell` "
                          "and `privileged: true`"
                        : "to trust scripts with your account, name yourself as the runner's "
                          "`user`");
}
