/* roster.h - whom the configuration's lists of users and groups mean. */
#pragma once

#include "base/os/identity.h"
#include "model/machine.h"

/* The groups that projects, partitions and named limits list. */
struct roster {
    json_t *gids; /* by "@name". One that does not exist is left out, and so has no members */
};

/* It may wait on a directory server. */
struct roster roster_build(const struct machine *machine);
void roster_free(struct roster *roster);

/* Each appends a warning for each name that this host does not know, and may wait likewise. The
 * first is for projects, and the second for partitions and named limits. */
void roster_check(const struct quotas *quotas, struct strv *out);
void roster_check_rules(const struct machine *machine, struct strv *out);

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

/* It holds only what the machine's rules ask about, so it is empty where there are none. */
struct user_standing roster_standing(const struct roster *roster, const struct machine *machine,
                                     struct person person, bool admin);
/* Whether anybody's standing depends on their groups. */
bool roster_standing_needs_groups(const struct machine *machine);

/* By name or number; -1 if there is none. It may wait on a directory server. */
int64_t roster_find_group(const char *name);
