#include "host/cgroup/spare.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"
#include "host/cgroup/files.h"

#define SPARE_PREFIX "spare"

/* Of caches and the like, which the next job would be charged for. */
#define LEFT_MAX_BYTES MIB
enum { LEFT_MAX_PARTS_OF_CAP = 32 };

struct cgroup cgroup_spare_of(const struct cgroup *cgroup)
{
    struct cgroup spare = { 0 };
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        const char *folder = cgroup->folders[control];
        if (!folder || cgroup_is_v2(cgroup, control))
            continue;
        const char *name = strrchr(folder, '/') + 1;
        spare.folders[control] =
            xasprintf("%.*s" SPARE_PREFIX "%s", (int)(name - folder), folder, strchrnul(name, '-'));
    }
    return spare;
}

/* Controllers may share a folder. */
static bool is_first_with_folder(const struct cgroup *cgroup, enum control control)
{
    const char *folder = cgroup->folders[control];
    for (enum control other = 0; folder && other < control; other++)
        if (cgroup_has(cgroup, other) && strcmp(cgroup->folders[other], folder) == 0)
            return false;
    return folder;
}

static bool has_no_children(const char *folder)
{
    struct stat info;
    return stat(folder, &info) == 0 && info.st_nlink == 2;
}

/* systemd may have moved a process out of most hierarchies, but never out of the cpuset's. */
bool cgroup_may_become_spare(const struct cgroup *cgroup)
{
    if (!cgroup_has(cgroup, CONTROL_CPUSET) || cgroup_is_v2(cgroup, CONTROL_CPUSET))
        return false;
    AUTO_FREE char *path = xasprintf("%s/tasks", cgroup->folders[CONTROL_CPUSET]);
    AUTO_STRBUF struct strbuf tasks = { 0 };
    return file_read(path, 0, &tasks) == 0 && /* which takes only an empty file */
           has_no_children(cgroup->folders[CONTROL_CPUSET]);
}

static bool reset(const char *folder, const char *name, const char *value)
{
    struct error ignored;
    return cgroup_write(folder, name, &ignored, "%s", value) == 0;
}

static bool has_cap(const char *folder, int64_t cap)
{
    int64_t set = cgroup_read_number(folder, "memory.limit_in_bytes", NULL);
    return cap ? set == cap - cap % getpagesize() : set > INT64_MAX / 2;
}

static bool reset_memory(const char *folder, int64_t cap)
{
    int64_t left = cgroup_read_number(folder, "memory.memsw.usage_in_bytes", NULL);
    if (left < 0)
        left = cgroup_read_number(folder, "memory.usage_in_bytes", NULL);
    AUTO_FREE char *oom = cgroup_read(folder, "memory.oom_control");
    return left >= 0 && left <= LEFT_MAX_BYTES && (!cap || left <= cap / LEFT_MAX_PARTS_OF_CAP) &&
           cgroup_find_number(oom, "oom_kill") == 0 &&
           cgroup_find_number(oom, "oom_kill_disable") == 0 && has_cap(folder, cap) &&
           reset(folder, "memory.max_usage_in_bytes", "0");
}

static bool make_new(const char *folder, enum control control, int64_t mem)
{
    return control == CONTROL_MEMORY       ? reset_memory(folder, mem)
           : control == CONTROL_ACCOUNTING ? reset(folder, "cpuacct.usage", "0")
           : control == CONTROL_FREEZER    ? reset(folder, "freezer.state", "THAWED")
                                           : true;
}

/* Those of the controls that `spare` has. */
static bool rename_folders(const struct cgroup *spare, const struct cgroup *from,
                           const struct cgroup *to)
{
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if (is_first_with_folder(spare, control) &&
            (!cgroup_has(to, control) || rename(from->folders[control], to->folders[control]) < 0))
            return false;
    return true;
}

bool cgroup_set_aside(const struct cgroup *cgroup, const struct cgroup *spare, int64_t mem)
{
    if (!cgroup_may_become_spare(cgroup))
        return false;
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if ((cgroup_has(spare, control) && !make_new(cgroup->folders[control], control, mem)) ||
            (is_first_with_folder(spare, control) && !has_no_children(cgroup->folders[control])))
            return false;
    if (cgroup->unified && rmdir(cgroup->unified) < 0)
        return false;
    if (rename_folders(spare, cgroup, spare))
        return true;
    cgroup_destroy(spare);
    return false;
}

bool cgroup_spare_is_taken(const struct cgroup *spare)
{
    const char *last = NULL;
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        last = is_first_with_folder(spare, control) ? spare->folders[control] : last;
    return !last || access(last, F_OK) < 0;
}

int cgroup_create_from(const struct cgroup *cgroup, const struct cgroup *spare,
                       const struct cgroup_settings *settings, struct error *err)
{
    if (!rename_folders(spare, spare, cgroup))
        return cgroup_create(cgroup, settings, err);
    struct cgroup rest = *cgroup;
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if (cgroup_has(spare, control))
            rest.folders[control] = NULL;
    if (cgroup_create(&rest, settings, err) < 0 ||
        (cgroup_has(spare, CONTROL_CPUSET) &&
         cgroup_set_cpus(cgroup, settings->cpu_ids, settings->n_cpu_ids, err) < 0)) {
        cgroup_remove_if_bare(cgroup);
        return error_result(err);
    }
    return 0;
}

void cgroup_remove_spares(const struct cgroup *tree)
{
    const char *folders[CONTROL_COUNT];
    for (size_t i = 0, count = cgroup_list_folders(tree, folders); i < count; i++) {
        AUTO(close_folder) DIR *entries = opendir(folders[i]);
        for (const struct dirent *entry; entries && (entry = readdir(entries));)
            if (strncmp(entry->d_name, SPARE_PREFIX, strlen(SPARE_PREFIX)) == 0)
                unlinkat(dirfd(entries), entry->d_name, AT_REMOVEDIR);
    }
}
