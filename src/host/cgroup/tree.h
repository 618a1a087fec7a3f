/* tree.h - the cgroup that holds a daemon's jobs.
 *
 * It is made beneath the process's own cgroups, and nothing else is changed. On v2 a cgroup cannot
 * both hold processes and hand controllers down, so a process that is alone in its cgroup steps
 * aside into a leaf, and one that is not asks systemd for a scope. */
#pragma once

#include "host/cgroup/cgroup.h"
#include "host/cgroup/mounts.h"

/* Why a control is lacking, and what would mend that; mostly a command. */
struct lack {
    char *cause, *fix;
};

struct cgroup_tree {
    struct cgroup cgroup;
    struct lack lacks[CONTROL_COUNT];
};

/* Puts this process, and so all that it starts, where a logout does not kill it, if there is such a
 * place. For any level of enforcement, and before cgroup_tree_open() with the same name. */
void cgroup_outlive_logout(const char *name);

/* Has systemd move the daemon into a scope of its own, if it needs one for its tree. This blocks,
 * so the caller may be a child of the daemon. Returns how it went. */
json_t *cgroup_ask_for_scope(const char *name, pid_t daemon);

/* Takes what it can get, which may be nothing, and never waits. `anchor` is what cgroup_anchor()
 * gave in another process, beneath whose cgroups the tree then goes. Otherwise it is NULL, and
 * `scope` is from cgroup_ask_for_scope(). */
struct cgroup_tree cgroup_tree_open(const char *name, const char *anchor, const json_t *scope);
/* The same within a view, and with no regard to systemd. */
struct cgroup_tree cgroup_tree_open_in(const struct cgroup_view *view, const char *name);

/* Makes the tree again if it was removed, and sets its weight among its neighbours. */
int cgroup_tree_mend(const struct cgroup *tree, int64_t weight, struct error *err);

/* Leaves the cgroups as they are. */
void cgroup_tree_free(struct cgroup_tree *tree);

/* For a process that only keeps a delegated unit alive: steps aside, and returns text for
 * cgroup_tree_open(). The caller frees it. */
char *cgroup_anchor(void);
