#include "config/roster.h"

#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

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

static void add_group(struct roster *roster, const char *name)
{
    int64_t gid =
        *name == '@' && !json_object_get(roster->gids, name) ? roster_find_group(name + 1) : -1;
    if (gid >= 0)
        json_object_set_new(roster->gids, name, json_integer(gid));
}

static void add_groups(struct roster *roster, const struct strv *members)
{
    for (size_t i = 0; i < members->count; i++)
        add_group(roster, members->items[i]);
}

struct roster roster_build(const struct machine *machine)
{
    struct roster roster = { json_object() };
    for (size_t i = 0; i < machine->quotas.n_nodes; i++)
        add_groups(&roster, &machine->quotas.nodes[i].members);
    for (size_t i = 0; i < machine->n_nodes; i++)
        add_groups(&roster, &machine->nodes[i].members);
    for (size_t i = 0; i < machine->n_named_limits; i++)
        add_group(&roster, machine->named_limits[i].name);
    return roster;
}

void roster_free(struct roster *roster)
{
    json_decref(roster->gids);
}

/* The list is that of `kind` followed by `owner`. */
static void check_name(const char *name, const char *kind, const char *owner, struct strv *out)
{
    if (*name == '@' ? roster_find_group(name + 1) < 0 : !getpwnam(name) && number_of(name) < 0)
        strv_add_owned(out, xasprintf("%s%s lists '%s', but this host has no such %s", kind, owner,
                                      name, *name == '@' ? "group" : "user"));
}

void roster_check(const struct quotas *quotas, struct strv *out)
{
    for (const struct quota_node *it = quotas->nodes; it != quotas->nodes + quotas->n_nodes; it++)
        for (size_t i = 0; i < it->members.count && it->is_project; i++)
            check_name(it->members.items[i], "the project ", it->name, out);
}

void roster_check_rules(const struct machine *machine, struct strv *out)
{
    for (const struct node *it = machine->nodes; it != machine->nodes + machine->n_nodes; it++)
        for (size_t i = 0; i < it->members.count; i++)
            check_name(it->members.items[i], "the partition ", it->name, out);
    for (size_t i = 0; i < machine->n_named_limits; i++)
        check_name(machine->named_limits[i].name, "limits.users", "", out);
}

static bool means(const struct roster *roster, const char *name, struct person person)
{
    if (*name != '@')
        return strcmp(name, person.name) == 0 ||
               (isdigit((unsigned char)*name) && number_of(name) == person.identity->uid);
    const json_t *gid = json_object_get(roster->gids, name);
    return gid && identity_has_group(person.identity, (gid_t)json_integer_value(gid));
}

bool roster_lists(const struct roster *roster, const struct quotas *quotas, size_t node,
                  struct person person)
{
    const struct strv *members = &quotas->nodes[node].members;
    for (size_t i = 0; i < members->count; i++)
        if (means(roster, members->items[i], person))
            return true;
    return false;
}

void roster_list_projects(const struct roster *roster, const struct quotas *quotas,
                          struct person person, struct strv *out)
{
    for (size_t i = 0; i < quotas->n_nodes; i++)
        if (quotas->nodes[i].is_project && quotas->nodes[i].members.count &&
            roster_lists(roster, quotas, i, person))
            strv_add(out, quotas->nodes[i].name);
}

static void add_name(const struct roster *roster, const char *name, struct person person,
                     struct strv *names)
{
    if (means(roster, name, person) && !strv_has(names, name))
        strv_add(names, name);
}

struct user_standing roster_standing(const struct roster *roster, const struct machine *machine,
                                     struct person person, bool admin)
{
    struct user_standing standing = { 0 };
    for (const struct node *it = machine->nodes; it != machine->nodes + machine->n_nodes; it++) {
        standing.admin |= admin && it->members.count;
        for (size_t i = 0; i < it->members.count; i++)
            add_name(roster, it->members.items[i], person, &standing.names);
    }
    for (size_t i = 0; i < machine->n_named_limits; i++)
        add_name(roster, machine->named_limits[i].name, person, &standing.names);
    return standing;
}

bool roster_standing_needs_groups(const struct machine *machine)
{
    bool any = false;
    for (const struct node *it = machine->nodes; it != machine->nodes + machine->n_nodes; it++)
        for (size_t i = 0; i < it->members.count; i++)
            any |= *it->members.items[i] == '@';
    for (size_t i = 0; i < machine->n_named_limits; i++)
        any |= *machine->named_limits[i].name == '@';
    return any;
}
