/* A cgroup's processes: adding, listing, freezing and killing them. */
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "host/cgroup/cgroup.h"
#include "host/cgroup/files.h"
#include "host/cgroup/mounts.h"
#include "host/cgroup/systemd.h"

/* A process that is stuck in a driver or on a file server never freezes. */
enum { FREEZE_PATIENCE_MS = 200 };

int cgroup_add(const struct cgroup *cgroup, pid_t pid, struct error *err)
{
    const char *folders[CONTROL_COUNT];
    for (size_t i = 0, count = cgroup_list_folders(cgroup, folders); i < count; i++) {
        int result = cgroup_write(folders[i], "cgroup.procs", err, "%d", pid);
        /* A user cannot take a process out of a login session, but may ask systemd to. */
        if (result == -EACCES && cgroup->scope)
            result = systemd_move(cgroup->scope, folders[i], pid, true, err);
        if (result < 0)
            return result;
    }
    return 0;
}

static bool join_v1(const struct cgroup *cgroup)
{
    const char *folders[CONTROL_COUNT];
    struct error ignored;
    for (size_t i = 0, count = cgroup_list_folders(cgroup, folders); i < count; i++)
        if ((!cgroup->unified || strcmp(folders[i], cgroup->unified) != 0) &&
            cgroup_write(folders[i], "tasks", &ignored, "0") < 0)
            return false;
    return true;
}

pid_t cgroup_fork(const struct cgroup *cgroup, bool *ret_placed)
{
    AUTO_CLOSE int folder =
        cgroup->unified ? open(cgroup->unified, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    struct clone_args args = { .flags = CLONE_INTO_CGROUP,
                               .exit_signal = SIGCHLD,
                               .cgroup = (unsigned)folder };
    pid_t pid = folder < 0 ? -1 : (pid_t)syscall(SYS_clone3, &args, sizeof args);
    bool in_unified = pid >= 0 || !cgroup->unified;
    if (pid < 0)
        pid = fork();
    *ret_placed = pid == 0 && in_unified && join_v1(cgroup);
    return pid;
}

struct pids {
    pid_t *items;
    size_t count;
};

static void pids_free(struct pids *pids)
{
    free(pids->items);
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static void pids_sort(struct pids *pids)
{
    if (pids->count > 1)
        qsort(pids->items, pids->count, sizeof(pid_t), compare_pids);
}

static bool pids_have(const struct pids *pids, pid_t pid)
{
    return pids->count && bsearch(&pid, pids->items, pids->count, sizeof pid, compare_pids);
}

/* From every hierarchy, since systemd moves a process in only some. Sorted, with repeats. */
static struct pids read_pids(const struct cgroup *cgroup)
{
    const char *tops[CONTROL_COUNT];
    AUTO_STRV struct strv folders = { 0 };
    for (size_t i = 0, count = cgroup_list_folders(cgroup, tops); i < count; i++)
        cgroup_walk(tops[i], &folders);
    struct pids pids = { 0 };
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *text = cgroup_read(folders.items[i], "cgroup.procs");
        for (char *rest = text; rest;) {
            pid_t pid = (pid_t)strtol(strsep(&rest, "\n"), NULL, 10);
            if (pid > 0)
                APPEND(pids.items, pids.count) = pid;
        }
    }
    pids_sort(&pids);
    return pids;
}

void cgroup_list(const struct cgroup *cgroup, struct processes *out)
{
    AUTO(pids_free) struct pids listed = read_pids(cgroup);
    AUTO(pids_free) struct pids known = { 0 };
    for (size_t i = 0; listed.count && i < out->count; i++)
        APPEND(known.items, known.count) = out->items[i].id.pid;
    pids_sort(&known);

    AUTO(processes_free) struct processes found = { 0 };
    for (size_t i = 0; i < listed.count; i++) {
        struct process process;
        pid_t pid = listed.items[i];
        if ((!i || pid != listed.items[i - 1]) && !pids_have(&known, pid) &&
            process_read(pid, &process))
            APPEND(found.items, found.count) = process;
    }
    if (!found.count)
        return;
    /* A pid may have passed to an outsider before its start time was read. */
    AUTO(pids_free) struct pids still = read_pids(cgroup);
    for (size_t i = 0; i < found.count; i++)
        if (pids_have(&still, found.items[i].id.pid))
            APPEND(out->items, out->count) = found.items[i];
}

void cgroup_gather(const struct cgroup *cgroup, const struct processes *processes)
{
    const char *folders[CONTROL_COUNT];
    for (size_t i = 0, count = cgroup_list_folders(cgroup, folders); i < count; i++) {
        AUTO(pids_free)
        struct pids inside = read_pids(&(struct cgroup){ .folders = { (char *)folders[i] } });
        struct error ignored;
        for (const struct process *it = processes->items; it != processes->items + processes->count;
             it++)
            if (!pids_have(&inside, it->id.pid) && process_exists(it->id))
                cgroup_write(folders[i], "cgroup.procs", &ignored, "%d", it->id.pid);
    }
}

int cgroup_freeze(const struct cgroup *cgroup, bool frozen, struct error *err)
{
    const char *folder = cgroup->folders[CONTROL_FREEZER];
    if (!folder)
        return error_set(err, ENOTSUP, "there is no freezer");
    if (cgroup_is_v2(cgroup, CONTROL_FREEZER))
        return cgroup_write(folder, "cgroup.freeze", err, "%d", frozen);
    return cgroup_write(folder, "freezer.state", err, "%s", frozen ? "FROZEN" : "THAWED");
}

bool cgroup_is_frozen(const struct cgroup *cgroup)
{
    const char *folder = cgroup->folders[CONTROL_FREEZER];
    if (cgroup_is_v2(cgroup, CONTROL_FREEZER))
        return cgroup_read_number(folder, "cgroup.events", "frozen") == 1;
    return folder && cgroup_file_has_word(folder, "freezer.state", "FROZEN");
}

static void kill_listed(const struct cgroup *cgroup)
{
    AUTO(processes_free) struct processes members = { 0 };
    cgroup_list(cgroup, &members);
    for (size_t i = 0; i < members.count; i++)
        process_signal(members.items[i].id, SIGKILL);
}

void cgroup_kill(const struct cgroup *cgroup)
{
    struct error ignored;
    /* One write does it since Linux 5.14. */
    bool done = cgroup->unified && cgroup_write(cgroup->unified, "cgroup.kill", &ignored, "1") == 0;
    bool freezing = !done && cgroup_freeze(cgroup, true, &ignored) == 0;
    for (int ms = 0; freezing && ms < FREEZE_PATIENCE_MS && !cgroup_is_frozen(cgroup); ms++)
        clock_sleep_ms(1);
    const char *folders[CONTROL_COUNT];
    if (!done || cgroup_list_folders(cgroup, folders) > 1)
        kill_listed(cgroup);
    cgroup_freeze(cgroup, false, &ignored); /* on v1, frozen processes do not die */
}

static bool remove_folder(const char *folder)
{
    return rmdir(folder) == 0 || errno == ENOENT;
}

bool cgroup_remove(const struct cgroup *cgroup)
{
    const char *tops[CONTROL_COUNT];
    for (size_t i = 0, count = cgroup_list_folders(cgroup, tops); i < count; i++) {
        if (remove_folder(tops[i]))
            continue;
        AUTO_STRV struct strv folders = { 0 };
        cgroup_walk(tops[i], &folders);
        for (size_t j = 0; j < folders.count; j++)
            if (!remove_folder(folders.items[j]) && errno == EBUSY)
                return false;
    }
    return true;
}

void cgroup_remove_if_bare(const struct cgroup *cgroup)
{
    const char *folders[CONTROL_COUNT];
    for (size_t i = 0, count = cgroup_list_folders(cgroup, folders); i < count; i++)
        rmdir(folders[i]);
}

void cgroup_remove_namesakes(const struct cgroup *cgroup, int depth)
{
    const char *tail = cgroup_tail(cgroup, depth);
    AUTO(cgroup_view_free) struct cgroup_view view = cgroup_view_read("");
    AUTO_FREE char *lines = xstrdup(view.membership);
    for (char *rest = lines, *line; tail && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controller = line ? strsep(&line, ",:") : "";
        AUTO_FREE char *own = *controller ? cgroup_view_folder(&view, controller) : NULL;
        AUTO_FREE char *folder = own ? xasprintf("%s/%s", own, tail) : NULL;
        /* A tree may hold the cgroups of jobs that are just starting. */
        if (depth == 1)
            cgroup_remove_if_bare(&(struct cgroup){ .folders = { folder } });
        else
            cgroup_remove(&(struct cgroup){ .folders = { folder } });
    }
}

void cgroup_destroy(const struct cgroup *cgroup)
{
    for (int64_t pause = 1; !cgroup_remove(cgroup); pause = MIN(2 * pause, SECOND_MS)) {
        cgroup_kill(cgroup);
        clock_sleep_ms(pause);
    }
}
