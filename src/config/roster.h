/* roster.h - who belongs to which project. */
#pragma once

#include "base/os/identity.h"
#include "model/quotas.h"

/* A project's groups, by number. */
struct roster {
    struct roster_group {
        size_t node;
        gid_t gid;
    } * groups;
    size_t n_groups;
};

/* It may wait on a directory server. A group that does not exist has no members. */
struct roster roster_build(const struct quotas *quotas);
void roster_free(struct roster *roster);

/* Appends a warning for each member that this host does not know. It may wait likewise. */
void roster_check(const struct quotas *quotas, struct strv *out);

struct person {
    const char *name;
    const struct identity *identity;
};

/* Whether the project names them, or a group of theirs. */
bool roster_lists(const struct roster *roster, const struct quotas *quotas, size_t node,
                  struct person person);

/* Appends the names of the projects that do. If there is just one, it is their default. */
void roster_list_projects(const struct roster *roster, const struct quotas *quotas,
                          struct person person, struct strv *out);

/* By name or number; -1 if there is none. It may wait on a directory server. */
int64_t roster_find_group(const char *name);
