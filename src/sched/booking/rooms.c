/* The list of bookings, and the room that each has on the present machine. */
#include "sched/booking/agenda.h"

struct agenda *agenda_new(void)
{
    return xmemdup(&(struct agenda){ .recalled = json_object(), .next_edge = NEVER },
                   sizeof(struct agenda));
}

static void free_room(struct agenda *agenda, struct room *room)
{
    map_remove(&agenda->rooms, room);
    booking_free(&room->booking);
    json_decref(room->place);
    free(room->key);
    free(room);
}

void agenda_free(struct sched *sched)
{
    MAP_FOREACH(struct room, room, &sched->agenda->rooms)
        free_room(sched->agenda, room);
    json_decref(sched->agenda->recalled);
    free(sched->agenda->edges);
    free(sched->agenda->active);
    free(sched->agenda);
}

static void locate_maintenance(const struct sched *sched, struct room *room)
{
    const struct machine *machine = sched->machine;
    const struct drain *part = &room->booking.part;
    struct ledger *amounts = &room->amounts;
    ledger_drain(sched, amounts, part);
    /* All the MIG instances of a card have its number, and are closed together. */
    ssize_t named = part->kind == DRAIN_CARD ? machine_find_card(machine, part->name) : -1;
    for (size_t i = 0; named >= 0 && i < machine->n_cards; i++)
        if (machine->cards[i].index == machine->cards[named].index)
            amounts->cards[i] = UNDER_MAINTENANCE;
    for (size_t at = 0; at < machine->n_nodes; at++) {
        const struct node *node = &machine->nodes[at];
        bool whole = *ledger_entry(amounts, at, RESOURCE_CPU);
        for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++) {
            if (!whole && !amounts->cards[i])
                continue;
            amounts->cards[i] = UNDER_MAINTENANCE;
            APPEND(room->holds, room->n_holds) =
                (struct card_hold){ i, card_capacity(&machine->cards[i]) };
        }
        *ledger_entry(amounts, at, RESOURCE_CPU) = whole ? UNDER_MAINTENANCE : 0;
    }
    if (part->kind == DRAIN_PARTITION)
        room->node = machine_find_node(machine, part->name);
}

static void locate_cards(const struct sched *sched, struct room *room)
{
    const struct needs *needs = &room->booking.needs;
    const struct node *node = &sched->machine->nodes[room->node];
    JSON_FOREACH(uuid, json_array_get(room->place, 1)) {
        ssize_t at = machine_find_card(sched->machine, json_string_value(uuid) ?: "");
        if (at < 0 || (size_t)at - node->first_card >= node->n_cards)
            continue;
        const struct card *card = &sched->machine->cards[at];
        int64_t amount = card->single_process ? INT64_MAX : place_amount_of_card(needs, card);
        room->amounts.cards[at] = MIN(amount, card_capacity(card));
        APPEND(room->holds, room->n_holds) =
            (struct card_hold){ (size_t)at, room->amounts.cards[at] };
        if (card->unified)
            *ledger_entry(&room->amounts, (size_t)room->node, RESOURCE_MEM) += needs->share_mem;
    }
}

static void locate_needs(const struct sched *sched, struct room *room)
{
    const struct needs *needs = &room->booking.needs;
    size_t node, end;
    const char *name = json_string_value(json_array_get(room->place, 0));
    partition_nodes(sched->machine, name ?: "default", &node, &end);
    if (!room->place || node == end)
        return;
    room->node = (ssize_t)node;
    for (size_t resource = 0; resource < RESOURCE_FIRST_COUNTED; resource++)
        *ledger_entry(&room->amounts, node, resource) = needs_amount(needs, resource);
    for (size_t i = 0; i < needs->n_uses; i++) {
        ssize_t at = machine_find_counted(sched->machine, needs->uses[i].name);
        if (at >= 0)
            *ledger_entry(&room->amounts, node, RESOURCE_FIRST_COUNTED + (size_t)at) =
                needs->uses[i].amount;
    }
    int64_t *cpus = ledger_entry(&room->amounts, node, RESOURCE_CPU);
    if (!needs->cpus_given)
        *cpus = MIN(*cpus, sched->machine->nodes[node].cpu_milli);
    locate_cards(sched, room);
}

static void bind_room(const struct sched *sched, struct room *room)
{
    room->node = -1;
    ledger_init(&room->amounts, sched->machine);
    ledger_init(&room->used, sched->machine);
    (room->booking.maintenance ? locate_maintenance : locate_needs)(sched, room);
    sched->agenda->changed = true;
}

static void unbind_room(struct room *room)
{
    ledger_free(&room->amounts);
    ledger_free(&room->used);
    free(TAKE(room->holds));
    room->n_holds = 0;
}

void agenda_bind(struct sched *sched)
{
    struct agenda *agenda = sched->agenda;
    ledger_init(&agenda->inside, sched->machine);
    ledger_init(&agenda->capacity, sched->machine);
    for (size_t node = 0; node < sched->machine->n_nodes; node++)
        for (size_t resource = 0; resource < sched->n_resources; resource++)
            *ledger_entry(&agenda->capacity, node, resource) =
                ledger_free_amount(sched, &sched->place->idle, node, resource);
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        agenda->capacity.cards[i] = sched->place->card_facts[i].capacity;
    MAP_FOREACH(struct room, room, &agenda->rooms)
        bind_room(sched, room);
    agenda_update(sched);
}

void agenda_unbind(struct sched *sched)
{
    agenda_drop_steps(sched);
    MAP_FOREACH(struct room, room, &sched->agenda->rooms)
        unbind_room(room);
    ledger_free(&sched->agenda->inside);
    ledger_free(&sched->agenda->capacity);
}

static char *key_of(const char *name)
{
    char *key = xstrdup(name);
    for (char *it = key; *it; it++)
        if (*it >= 'A' && *it <= 'Z')
            *it += 'a' - 'A';
    return key;
}

struct room *room_find(const struct sched *sched, const char *name)
{
    AUTO_FREE char *key = name ? key_of(name) : NULL;
    return key ? map_find(&sched->agenda->rooms, key, strlen(key)) : NULL;
}

struct room *room_put(struct sched *sched, const struct booking *booking)
{
    struct booking copy; /* first, as it may be the room's own */
    booking_copy(&copy, booking);
    struct room *room = room_find(sched, copy.name);
    if (room) {
        unbind_room(room);
        booking_free(&room->booking);
    } else {
        room = xcalloc(1, sizeof *room);
        room->key = key_of(copy.name);
        room->place = json_incref(json_object_get(sched->agenda->recalled, room->key));
        json_object_del(sched->agenda->recalled, room->key);
        map_add(&sched->agenda->rooms, room, room->key, strlen(room->key));
    }
    room->booking = copy;
    bind_room(sched, room);
    return room;
}

static void remember_place(struct sched *sched, const struct room *room, json_t *place)
{
    AUTO_FREE char *key = xasprintf("booking:%s", room->key);
    remember(sched, key, sched->now, json_incref(place));
}

void room_remove(struct sched *sched, struct room *room)
{
    remember_place(sched, room, NULL);
    unbind_room(room);
    free_room(sched->agenda, room);
    sched->agenda->changed = true;
    sched->agenda->n_removed++;
}

void room_move(struct sched *sched, struct room *room, const struct run *place)
{
    json_t *cards = json_array();
    for (size_t i = 0; i < place->n_holds; i++)
        json_array_append_new(cards, json_string(sched->machine->cards[place->holds[i].card].uuid));
    json_decref(room->place);
    room->place = json_pack("[s? o]", sched->machine->nodes[place->node].name, cards);
    remember_place(sched, room, room->place);
    unbind_room(room);
    bind_room(sched, room);
}

void room_recall(struct sched *sched, const char *key, const struct memo *memo)
{
    json_object_set(sched->agenda->recalled, key, memo->value);
}

bool room_shuns_card(const struct sched *sched, const struct room *room, size_t card)
{
    for (size_t i = 0; sched->place->drained.cards[card] && i < sched->drains.count; i++) {
        const struct drain *drain = &sched->drains.items[i];
        if (drain->kind == DRAIN_CARD && (!drain->passing || (room && room->active)) &&
            machine_find_card(sched->machine, drain->name) == (ssize_t)card)
            return true;
    }
    return false;
}

bool room_is_short(const struct sched *sched, const struct room *room)
{
    const struct needs *needs = &room->booking.needs;
    if (room->booking.maintenance)
        return false;
    bool is_short = room->node < 0 || (int64_t)room->n_holds < needs->gpus;
    for (size_t i = 0; i < room->n_holds; i++)
        is_short |= room_shuns_card(sched, room, room->holds[i].card);
    for (size_t i = 0; i < needs->n_uses; i++)
        is_short |= machine_find_counted(sched->machine, needs->uses[i].name) < 0;
    for (size_t i = 0; i < room->amounts.size; i++)
        is_short |= room->amounts.nodes[i] > sched->agenda->capacity.nodes[i];
    return is_short;
}

struct room *room_of_run(const struct run *run)
{
    struct room *room = run->job->group->room;
    return room && room->active && !run->claim && run->started_at >= room->period.from ? room
                                                                                       : NULL;
}

/* Its largest part of its node. */
static double part_of_node(const struct sched *sched, const struct room *room)
{
    const struct node *node = &sched->machine->nodes[room->node];
    const int64_t *amounts = ledger_entry(&room->amounts, (size_t)room->node, 0);
    double cards = 0;
    for (const struct card_hold *it = room->holds; it != room->holds + room->n_holds; it++)
        cards += (double)it->amount / (double)sched->place->card_facts[it->card].capacity;
    double cpus = (double)amounts[RESOURCE_CPU] / (double)MAX(node->cpu_milli, 1);
    double mem = (double)amounts[RESOURCE_MEM] / (double)MAX(node->mem, 1);
    return MAX(cards / (double)MAX(node->n_cards, 1), MAX(cpus, mem));
}

void room_confine(const struct sched *sched, const struct room *room, const struct ledger *used,
                  const struct ledger *others, struct ledger *ledger, int64_t *caps)
{
    const struct ledger *capacity = &sched->agenda->capacity;
    for (size_t i = 0; i < DIMENSIONS_MAX; i++)
        caps[i] = UNBOUNDED;
    ledger->caps = caps;
    for (size_t node = 0; node < sched->machine->n_nodes; node++)
        if ((ssize_t)node != room->node)
            ledger_close(ledger, node, RESOURCE_CPU);
    if (room->node < 0)
        return;
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        ledger->cards[i] =
            MAX(ledger->cards[i], capacity->cards[i] - room->amounts.cards[i] + used->cards[i]);
    size_t node = (size_t)room->node;
    for (size_t resource = 0; resource < sched->n_resources; resource++) {
        int64_t in_use = *ledger_entry(used, node, resource);
        caps[resource] = MAX(0, *ledger_entry(&room->amounts, node, resource) - in_use);
        if (resource == RESOURCE_CPU   ? room->booking.needs.cpus_given
            : resource == RESOURCE_MEM ? room->booking.needs.mem_limit != 0
                                       : true)
            continue;
        double most = part_of_node(sched, room) * (double)*ledger_entry(capacity, node, resource);
        caps[resource] += MIN(MAX(0, (int64_t)(most + 0.5) - in_use - caps[resource]),
                              ledger_free_amount(sched, others, node, resource));
    }
}

bool room_could_hold(const struct sched *sched, const struct room *room, const struct group *group)
{
    int64_t caps[DIMENSIONS_MAX];
    AUTO(ledger_free) struct ledger ledger;
    ledger_init(&ledger, sched->machine);
    room_confine(sched, room, &sched->place->idle, &sched->place->idle, &ledger, caps);
    return fit_anywhere(sched, &ledger, group);
}
