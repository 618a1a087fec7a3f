/* cgroup.h - one group of processes, on cgroup v2, on v1's many hierarchies, or on a mix.
 *
 * A struct cgroup only names folders; { 0 } is no cgroup at all, on which every call does nothing.
 * Whatever needs a control that the cgroup lacks is skipped. */
#pragma once

#include "base/json/json.h"
#include "base/os/process.h"

enum control {
    CONTROL_MEMORY,
    CONTROL_CPU,
    CONTROL_CPUSET,
    CONTROL_PIDS,
    CONTROL_DEVICES,
    CONTROL_FREEZER, /* which killing needs too */
    CONTROL_ACCOUNTING,
    CONTROL_COUNT,
};

/* The rest are part of v2 itself. */
static inline bool control_needs_controller(enum control control)
{
    return control <= CONTROL_PIDS;
}

/* As v1 calls it. */
const char *control_name(enum control control);

struct cgroup {
    char *folders[CONTROL_COUNT]; /* NULL where it lacks the control; several may be the same */
    char *unified;                /* the one that is on v2 */
    char *scope;                  /* the systemd unit of a user, if it lies within one */
};

#define AUTO_CGROUP AUTO(cgroup_free)

static inline bool cgroup_has(const struct cgroup *cgroup, enum control control)
{
    return cgroup->folders[control] != NULL;
}

bool cgroup_is_v2(const struct cgroup *cgroup, enum control control);

/* Fills `ret` with each folder once, and counts them. */
size_t cgroup_list_folders(const struct cgroup *cgroup, const char *ret[CONTROL_COUNT]);
bool cgroup_is_set(const struct cgroup *cgroup);

/* These only name it. */
struct cgroup cgroup_child(const struct cgroup *parent, const char *name);
struct cgroup cgroup_parent(const struct cgroup *child);

/* The last `depth` names of its path, which are the same in every hierarchy; NULL for no cgroup. */
const char *cgroup_tail(const struct cgroup *cgroup, int depth);

json_t *cgroup_to_json(const struct cgroup *cgroup);
struct cgroup cgroup_from_json(const json_t *json);
void cgroup_free(struct cgroup *cgroup);

/* limits.c */

struct device {
    int major, minor; /* of a character device */
};

struct devices {
    struct device *items;
    size_t count;
};

/* 0 sets no limit. */
struct cgroup_settings {
    int64_t mem;
    bool outlives_oom;  /* a kill for memory takes one process, and not all */
    int64_t cpu_weight; /* 1 to 10000; 100 is a process's own */
    int64_t cpu_limit_milli;
    const int *cpu_ids;
    size_t n_cpu_ids;
    int64_t processes;
    struct devices forbidden;
};

enum { CGROUP_WEIGHT_MAX = 10000 };
/* So that one CPU weighs as much as a process outside. */
enum { MILLI_FOR_A_WEIGHT = 10 };

/* Leaves nothing behind if it fails. */
int cgroup_create(const struct cgroup *cgroup, const struct cgroup_settings *settings,
                  struct error *err);
/* Moves its processes, and those beneath it, at once. With no ids: to all of its parent's. */
int cgroup_set_cpus(const struct cgroup *cgroup, const int *ids, size_t count, struct error *err);
/* So that cgroups beneath it can have limits. On v2 it can then hold no process itself. */
int cgroup_hand_down(const struct cgroup *cgroup, struct error *err);

/* members.c: these cover the cgroups beneath it too. */

int cgroup_add(const struct cgroup *cgroup, pid_t pid, struct error *err);
/* As fork(), for a caller with one thread, but the child starts out in the cgroup. That avoids the
 * kernel-wide lock of a move, which takes 10 to 20 ms after a quiet spell. In the child,
 * *ret_placed says whether it worked; if not, the child needs cgroup_add(). */
pid_t cgroup_fork(const struct cgroup *cgroup, bool *ret_placed);
/* Appends those that are not in `out` yet. */
void cgroup_list(const struct cgroup *cgroup, struct processes *out);

/* Moves back those of these processes that are outside it. */
void cgroup_gather(const struct cgroup *cgroup, const struct processes *processes);

/* Only asks: freezing takes a moment. */
int cgroup_freeze(const struct cgroup *cgroup, bool frozen, struct error *err);
bool cgroup_is_frozen(const struct cgroup *cgroup);

/* Sends SIGKILL to every process, however fast they fork. They take a moment to go. */
void cgroup_kill(const struct cgroup *cgroup);
/* Whether it is gone; it stays while it holds a process. Never waits. */
bool cgroup_remove(const struct cgroup *cgroup);
/* Only if no other cgroup is beneath it. */
void cgroup_remove_if_bare(const struct cgroup *cgroup);
/* A container runtime repeats a path in the v1 hierarchies that tessel does not use. This removes
 * what is empty of that, beneath the caller's own cgroups; `depth` is the number of names in it. */
void cgroup_remove_namesakes(const struct cgroup *cgroup, int depth);
/* Kills and removes, for as long as that takes. */
void cgroup_destroy(const struct cgroup *cgroup);

/* usage.c: each is -1 if unknown. */

int64_t cgroup_cpu_ms(const struct cgroup *cgroup);
/* What its going would free: not file cache. */
int64_t cgroup_memory(const struct cgroup *cgroup);
/* Its file cache, which outlasts its processes. */
int64_t cgroup_memory_cached(const struct cgroup *cgroup);
/* With file cache, as the cap counts it. */
int64_t cgroup_memory_peak(const struct cgroup *cgroup);

enum oom {
    OOM_NONE,
    OOM_AT_CAP,
    OOM_ELSEWHERE, /* the machine, or a cgroup above, ran out */
};

/* Whether the kernel has killed one of its processes for memory. */
enum oom cgroup_oom(const struct cgroup *cgroup);

/* On v1, which kills only one process: an eventfd that is readable just before it does. Else -1. */
int cgroup_watch_oom(const struct cgroup *cgroup);
