#include "host/cgroup/cgroup.h"

#include <string.h>

const char *control_name(enum control control)
{
    static const char *const names[CONTROL_COUNT] = {
        [CONTROL_MEMORY] = "memory",      [CONTROL_CPU] = "cpu",
        [CONTROL_CPUSET] = "cpuset",      [CONTROL_PIDS] = "pids",
        [CONTROL_DEVICES] = "devices",    [CONTROL_FREEZER] = "freezer",
        [CONTROL_ACCOUNTING] = "cpuacct",
    };
    return names[control];
}

bool cgroup_is_v2(const struct cgroup *cgroup, enum control control)
{
    return cgroup->unified && cgroup->folders[control] &&
           strcmp(cgroup->unified, cgroup->folders[control]) == 0;
}

size_t cgroup_list_folders(const struct cgroup *cgroup, const char *ret[CONTROL_COUNT])
{
    size_t count = 0;
    for (int control = CONTROL_COUNT - 1; control >= 0; control--) {
        const char *folder = cgroup->folders[control];
        for (size_t i = 0; folder && i < count; i++)
            if (strcmp(ret[i], folder) == 0)
                folder = NULL;
        if (folder)
            ret[count++] = folder;
    }
    return count;
}

bool cgroup_is_set(const struct cgroup *cgroup)
{
    const char *folders[CONTROL_COUNT];
    return cgroup_list_folders(cgroup, folders) > 0;
}

/* With no name, the folder above. */
static char *step(const char *folder, const char *name)
{
    if (!folder)
        return NULL;
    return name ? xasprintf("%s/%s", folder, name)
                : xstrndup(folder, (size_t)(strrchr(folder, '/') - folder));
}

struct cgroup cgroup_child(const struct cgroup *parent, const char *name)
{
    struct cgroup child = { .unified = step(parent->unified, name),
                            .scope = xstrdup(parent->scope) };
    for (int control = 0; control < CONTROL_COUNT; control++)
        child.folders[control] = step(parent->folders[control], name);
    return child;
}

struct cgroup cgroup_parent(const struct cgroup *child)
{
    return cgroup_child(child, NULL);
}

const char *cgroup_tail(const struct cgroup *cgroup, int depth)
{
    const char *folders[CONTROL_COUNT];
    if (!cgroup_list_folders(cgroup, folders))
        return NULL;
    const char *at = folders[0] + strlen(folders[0]);
    while (at > folders[0] && (at[-1] != '/' || --depth))
        at--;
    return at;
}

json_t *cgroup_to_json(const struct cgroup *cgroup)
{
    json_t *json = json_pack("{so so}", "unified", json_from_text(cgroup->unified), "scope",
                             json_from_text(cgroup->scope));
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        json_object_set_new(json, control_name(control), json_from_text(cgroup->folders[control]));
    return json;
}

struct cgroup cgroup_from_json(const json_t *json)
{
    struct cgroup cgroup = { .unified = json_get_text(json, "unified"),
                             .scope = json_get_text(json, "scope") };
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        cgroup.folders[control] = json_get_text(json, control_name(control));
    return cgroup;
}

void cgroup_free(struct cgroup *cgroup)
{
    for (int control = 0; control < CONTROL_COUNT; control++)
        free(cgroup->folders[control]);
    free(cgroup->unified);
    free(cgroup->scope);
    *cgroup = (struct cgroup){ 0 };
}
