#include "config/roster.h"

#include <grp.h>
#include <pwd.h>

/* -1 unless the text is a number. */
static int64_t number_of(const char *text)
{
    struct error ignored;
    int64_t number;
    return parse_integer(text, 0, UINT32_MAX - 1, &number, &ignored) == 0 ? number : -1;
}

int64_t roster_find_group(const char *name)
{
    const struct group *group = getgrnam(name);
    return group ? (int64_t)group->gr_gid : number_of(name);
}

struct roster roster_build(const struct quotas *quotas)
{
    struct roster roster = { 0 };
    for (size_t node = 0; node < quotas->n_nodes; node++) {
        const struct strv *members = &quotas->nodes[node].members;
        for (size_t i = 0; i < members->count && quotas->nodes[node].is_project; i++) {
            int64_t gid =
                members->items[i][0] == '@' ? roster_find_group(members->items[i] + 1) : -1;
            if (gid >= 0)
                APPEND(roster.groups, roster.n_groups) = (struct roster_group){ node, (gid_t)gid };
        }
    }
    return roster;
}

void roster_free(struct roster *roster)
{
    free(roster->groups);
}

void roster_check(const struct quotas *quotas, struct strv *out)
{
    for (const struct quota_node *it = quotas->nodes; it != quotas->nodes + quotas->n_nodes; it++) {
        for (size_t i = 0; i < it->members.count && it->is_project; i++) {
            const char *name = it->members.items[i];
            if (*name == '@' ? roster_find_group(name + 1) < 0
                             : !getpwnam(name) && number_of(name) < 0)
                strv_add_owned(out,
                               xasprintf("the project %s lists '%s', but this host has no such %s",
                                         it->name, name, *name == '@' ? "group" : "user"));
        }
    }
}

bool roster_lists(const struct roster *roster, const struct quotas *quotas, size_t node,
                  struct person person)
{
    AUTO_FREE char *number = xasprintf("%u", person.identity->uid);
    const struct strv *members = &quotas->nodes[node].members;
    bool listed = strv_has(members, person.name) || strv_has(members, number);
    for (size_t i = 0; i < roster->n_groups && !listed; i++)
        listed = roster->groups[i].node == node &&
                 identity_has_group(person.identity, roster->groups[i].gid);
    return listed;
}

void roster_list_projects(const struct roster *roster, const struct quotas *quotas,
                          struct person person, struct strv *out)
{
    for (size_t i = 0; i < quotas->n_nodes; i++)
        if (quotas->nodes[i].is_project && quotas->nodes[i].members.count &&
            roster_lists(roster, quotas, i, person))
            strv_add(out, quotas->nodes[i].name);
}
