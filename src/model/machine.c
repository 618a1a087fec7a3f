#include "model/machine.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

int64_t machine_total(const struct machine *machine, size_t resource)
{
    if (resource >= RESOURCE_FIRST_COUNTED)
        return machine->counted[resource - RESOURCE_FIRST_COUNTED].amount;
    if (resource_is_machine_wide(resource))
        return machine->totals[resource];
    int64_t sum = 0;
    for (size_t i = 0; i < machine->n_nodes; i++)
        sum += resource == RESOURCE_CPU ? machine->nodes[i].cpu_milli : machine->nodes[i].mem;
    return sum;
}

bool machine_has_two_vendors(const struct machine *machine)
{
    for (size_t i = 1; i < machine->n_cards; i++)
        if (machine->cards[i].vendor != machine->cards[0].vendor)
            return true;
    return false;
}

ssize_t machine_find_node(const struct machine *machine, const char *name)
{
    for (size_t i = 0; i < machine->n_nodes; i++) {
        const char *own = machine->nodes[i].name;
        if (own && name ? strcasecmp(own, name) == 0 : own == name)
            return (ssize_t)i;
    }
    return -1;
}

ssize_t machine_find_card(const struct machine *machine, const char *uuid)
{
    for (size_t i = 0; i < machine->n_cards; i++)
        if (strcmp(machine->cards[i].uuid, uuid) == 0)
            return (ssize_t)i;
    return -1;
}

ssize_t machine_find_counted(const struct machine *machine, const char *name)
{
    for (size_t i = 0; i < machine->n_counted; i++)
        if (strcasecmp(machine->counted[i].name, name) == 0)
            return (ssize_t)i;
    return -1;
}

bool machine_has_partition_rules(const struct machine *machine)
{
    for (size_t i = 0; i < machine->n_nodes; i++)
        if (machine->nodes[i].max_time_ms || machine->nodes[i].members.count)
            return true;
    return false;
}

bool node_admits(const struct node *node, const struct user_standing *user, bool asked_for)
{
    bool admitted = !node->members.count || (user->admin && asked_for);
    for (size_t i = 0; i < user->names.count && !admitted; i++)
        admitted = strv_has(&node->members, user->names.items[i]);
    return admitted;
}

bool node_allows_time(const struct node *node, int64_t time_ms)
{
    return !node->max_time_ms || (time_ms && time_ms <= node->max_time_ms);
}

static int64_t *limit_at(const struct user_limits *limits, size_t limit)
{
    return (int64_t *)((char *)limits + limit);
}

static bool overrides(const struct named_limits *entry, const struct named_limits *other,
                      size_t limit)
{
    bool own = *entry->name != '@', other_own = *other->name != '@';
    return own != other_own ? own
                            : *limit_at(&entry->limits, limit) > *limit_at(&other->limits, limit);
}

/* The entry that decides one limit; NULL if none does. */
static const struct named_limits *find_entry(const struct machine *machine,
                                             const struct user_standing *user, size_t limit)
{
    const struct named_limits *best = NULL;
    for (size_t i = 0; i < machine->n_named_limits && user->names.count; i++) {
        const struct named_limits *entry = &machine->named_limits[i];
        if (*limit_at(&entry->limits, limit) && strv_has(&user->names, entry->name) &&
            (!best || overrides(entry, best, limit)))
            best = entry;
    }
    return best;
}

struct user_limits machine_user_limits(const struct machine *machine,
                                       const struct user_standing *user, struct user_limits usual)
{
    for (size_t limit = 0; limit < sizeof usual; limit += sizeof(int64_t)) {
        const struct named_limits *entry = find_entry(machine, user, limit);
        int64_t value = *limit_at(entry ? &entry->limits : &usual, limit);
        *limit_at(&usual, limit) = value == UNBOUNDED ? 0 : value;
    }
    return usual;
}

struct limit_source machine_limit_source(const struct machine *machine,
                                         const struct user_standing *user, size_t limit)
{
    const struct named_limits *entry = find_entry(machine, user, limit);
    struct limit_source source = { entry != NULL, "a user", "limits.per_user" };
    if (!entry)
        return source;
    bool group = *entry->name == '@';
    snprintf(source.who, sizeof source.who, "%s %s", group ? "a member of" : "the user",
             entry->name + group);
    snprintf(source.place, sizeof source.place, "limits.users.%s", entry->name);
    return source;
}

bool standing_equal(const struct user_standing *a, const struct user_standing *b)
{
    bool equal = a->admin == b->admin && a->names.count == b->names.count;
    for (size_t i = 0; i < a->names.count && equal; i++)
        equal = strv_has(&b->names, a->names.items[i]);
    return equal;
}

void standing_free(struct user_standing *standing)
{
    strv_free(&standing->names);
}

void counted_free(struct counted *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(list[i].name);
    free(list);
}

void machine_free(struct machine *machine)
{
    if (!machine)
        return;
    for (size_t i = 0; i < machine->n_nodes; i++) {
        free(machine->nodes[i].name);
        free(machine->nodes[i].cpu_ids);
        strv_free(&machine->nodes[i].members);
    }
    for (size_t i = 0; i < machine->n_named_limits; i++)
        free(machine->named_limits[i].name);
    free(machine->named_limits);
    for (size_t i = 0; i < machine->n_cards; i++)
        card_free(&machine->cards[i]);
    counted_free(machine->counted, machine->n_counted);
    free(machine->nodes);
    free(machine->cpus);
    free(machine->cards);
    free(machine->gpu_problem);
    quotas_free(&machine->quotas);
    free(machine);
}
