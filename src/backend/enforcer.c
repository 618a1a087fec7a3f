#include "backend/enforcer.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cgroup/files.h"
#include "cgroup/systemd.h"

/* The two minors above the cards' are the driver's own, which every job needs. */
enum { NVIDIA_MAJOR = 195, CARD_MINOR_MAX = 253, MILLI_FOR_A_WEIGHT = 10 };

static bool has_minor(const struct enforcer *enforcer, int minor)
{
    for (size_t i = 0; i < enforcer->n_nodes; i++)
        if (enforcer->nodes[i].minor == minor)
            return true;
    return false;
}

static void add_node(struct enforcer *enforcer, const char *uuid, int minor)
{
    if (minor > CARD_MINOR_MAX || (minor >= 0 && has_minor(enforcer, minor)))
        return;
    struct card_node node = { .minor = minor };
    snprintf(node.uuid, sizeof node.uuid, "%s", uuid);
    APPEND(enforcer->nodes, enforcer->n_nodes) = node;
}

/* Cards that the configuration leaves out, or that discovery missed, are no job's either. A
 * stand-in has the minor of its number, unless a real card does. */
static void list_nodes(struct enforcer *enforcer, const struct enforcer_settings *settings)
{
    const struct hardware *hardware = settings->hardware;
    enforcer->n_nodes = 0;
    for (size_t i = 0; i < hardware->n_cards; i++)
        add_node(enforcer, hardware->cards[i].uuid, hardware->cards[i].minor);
    for (size_t i = 0; i < settings->machine->n_cards; i++)
        if (settings->machine->cards[i].stand_in)
            add_node(enforcer, settings->machine->cards[i].uuid, settings->machine->cards[i].index);
    glob_t found = { 0 };
    glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat info;
        if (stat(found.gl_pathv[i], &info) == 0 && major(info.st_rdev) == NVIDIA_MAJOR)
            add_node(enforcer, "", (int)minor(info.st_rdev));
    }
    globfree(&found);
}

static int64_t usual_process_cap(void)
{
    int64_t pids = cgroup_read_number("/proc/sys/kernel", "pid_max", NULL);
    int64_t threads = cgroup_read_number("/proc/sys/kernel", "threads-max", NULL);
    return MAX(0, MIN(pids, threads) / 4);
}

/* One CPU weighs as much as a process outside, unless the machine is too large for that. */
static int64_t weight_of(const struct enforcer *enforcer, int64_t cpu_milli)
{
    int64_t unit = MAX(MILLI_FOR_A_WEIGHT, howmany(enforcer->total_cpu_milli, CGROUP_WEIGHT_MAX));
    return MIN(MAX(1, (cpu_milli + unit / 2) / unit), CGROUP_WEIGHT_MAX);
}

const struct cgroup *enforcer_tree(const struct enforcer *enforcer)
{
    static const struct cgroup none;
    return enforcer->on ? &enforcer->tree.cgroup : &none;
}

int enforcer_mend(const struct enforcer *enforcer, struct error *err)
{
    return cgroup_tree_mend(enforcer_tree(enforcer), weight_of(enforcer, enforcer->total_cpu_milli),
                            err);
}

void enforcer_configure(struct enforcer *enforcer, const struct enforcer_settings *settings)
{
    enforcer->on = !settings->advisory;
    if (enforcer->on && !enforcer->opened)
        enforcer->tree = cgroup_tree_open(settings->name, settings->anchor);
    enforcer->opened |= enforcer->on;
    enforcer->total_cpu_milli = machine_total(settings->machine, RESOURCE_CPU);
    enforcer->processes = settings->processes ?: usual_process_cap();
    list_nodes(enforcer, settings);
    struct error ignored; /* the first job meets it again */
    enforcer_mend(enforcer, &ignored);

    AUTO_FREE char *membership = cgroup_read("/proc/self", "cgroup");
    free(enforcer->logout_remedy);
    enforcer->logout_remedy = systemd_logout_remedy(membership);
}

struct cgroup enforcer_name(const struct enforcer *enforcer, const struct launch *launch)
{
    /* The pid keeps it from a job of a state folder that was deleted and made anew. */
    AUTO_FREE char *name =
        xasprintf("job-%" PRId64 ".%d-%d", launch->id, launch->attempt, getpid());
    return cgroup_child(enforcer_tree(enforcer), name);
}

static bool holds_card(const struct grant *grant, const char *uuid)
{
    for (size_t i = 0; i < grant->n_cards; i++)
        if (strcmp(grant->cards[i].uuid, uuid) == 0)
            return true;
    return false;
}

static struct devices list_forbidden(const struct enforcer *enforcer, const struct grant *grant)
{
    const struct card_node *end = enforcer->nodes + enforcer->n_nodes;
    bool owns_unknown = false;
    for (const struct card_node *node = enforcer->nodes; node != end; node++)
        owns_unknown |= node->minor < 0 && holds_card(grant, node->uuid);
    struct devices devices = { .major = NVIDIA_MAJOR };
    for (const struct card_node *node = enforcer->nodes; node != end; node++)
        if (node->minor >= 0 && (*node->uuid ? !holds_card(grant, node->uuid) : !owns_unknown))
            APPEND(devices.minors, devices.count) = node->minor;
    return devices;
}

int enforcer_create(const struct enforcer *enforcer, const struct cgroup *cgroup,
                    const struct launch *launch, struct error *err)
{
    const struct needs *needs = &launch->spec->needs;
    struct cgroup_settings settings = {
        .mem = needs->mem_limit,
        .cpu_weight = weight_of(enforcer, needs->cpu_milli),
        .cpu_limit_milli = needs->cpu_limit_milli,
        .cpu_ids = launch->grant->cpu_ids,
        .n_cpu_ids = launch->grant->n_cpu_ids,
        .processes = enforcer->processes,
        .forbidden = list_forbidden(enforcer, launch->grant),
    };
    int result = cgroup_create(cgroup, &settings, err);
    if (result < 0 && enforcer_mend(enforcer, err) == 0)
        result = cgroup_create(cgroup, &settings, err);
    free(settings.forbidden.minors);
    return result;
}

json_t *enforcer_to_json(const struct enforcer *enforcer)
{
    const struct cgroup *tree = enforcer_tree(enforcer);
    bool memory = cgroup_has(tree, CONTROL_MEMORY);
    const char *level = !memory                              ? "advisory"
                        : cgroup_is_v2(tree, CONTROL_MEMORY) ? "cgroup v2"
                                                             : "cgroup v1";
    const char *why = !enforcer->on ? "the configuration says `enforcement: advisory`" : NULL;
    for (int control = 0; control < CONTROL_COUNT; control++)
        why = why ?: enforcer->tree.lacks[control].cause;
    return json_pack("{ss ss ss ss ss ss so}", "level", level, "cpus",
                     cgroup_has(tree, CONTROL_CPU) ? "weight" : "affinity", "cores",
                     cgroup_has(tree, CONTROL_CPUSET) ? "cpuset" : "affinity", "mem",
                     memory ? "cap" : "sampling", "gpus",
                     cgroup_has(tree, CONTROL_DEVICES) ? "devices" : "environment", "processes",
                     cgroup_has(tree, CONTROL_PIDS) ? "cap" : "signals", "shortfall",
                     json_from_text(why));
}

void enforcer_free(struct enforcer *enforcer)
{
    cgroup_remove_if_bare(&enforcer->tree.cgroup);
    cgroup_tree_free(&enforcer->tree);
    free(enforcer->nodes);
    free(enforcer->logout_remedy);
}
