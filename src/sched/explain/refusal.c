/* Why a job's needs can never be met, and what the machine has instead. */
#include <inttypes.h>

#include "base/text/suggest.h"
#include "match/match.h"
#include "model/resources.h"
#include "sched/explain/explain.h"
#include "sched/explain/partition_rules.h"

static void list_models(const struct sched *sched, struct strbuf *out)
{
    const struct machine *machine = sched->machine;
    for (size_t first = 0; first < machine->n_cards; first++) {
        size_t count = 0;
        for (size_t i = first; i < machine->n_cards; i++)
            count += sched->place->card_facts[i].model == first;
        if (!count)
            continue;
        const struct card *card = &machine->cards[first];
        strbuf_printf(out, "%s%zu x %s (%s", first ? ", " : "", count, card_short_name(card),
                      card->mem ? format_size(card_nominal_mem(card)).text : "memory unknown");
        if (card->capability_major)
            strbuf_printf(out, ", capability %d.%d", card->capability_major,
                          card->capability_minor);
        else if (*card->arch)
            strbuf_printf(out, ", arch %s", card->arch);
        strbuf_puts(out, ")");
    }
}

static void say_card_shortage(const struct sched *sched, const struct group *group,
                              const struct matcher *matcher, const int64_t *extra,
                              struct strbuf *out)
{
    const struct machine *machine = sched->machine;
    bool filtered = card_filter_is_set(&group->needs.filter);
    int64_t cards = extra[DEMAND_CARDS];
    if (!cards) {
        AUTO_STRBUF struct strbuf hint = { 0 };
        matcher_hint(matcher, machine->cards, machine->n_cards, &hint);
        strbuf_printf(out, "no card%s matches%s%s",
                      group->needs.partition ? " of that partition" : "", hint.length ? ": " : "",
                      strbuf_text(&hint));
    } else if (group->needs.share_mem) {
        strbuf_printf(out, "the largest%s card has %s", filtered ? " such" : "",
                      format_size_exact(extra[DEMAND_SHARE_MEM]).text);
    } else {
        strbuf_printf(out, "there %s only %" PRId64 "%s%s%s", cards == 1 ? "is" : "are", cards,
                      filtered ? " such" : "",
                      machine_has_two_vendors(machine) ? " of one vendor" : "",
                      group->needs.partition ? " in that partition"
                      : machine->n_nodes > 1 ? " in one partition"
                                             : "");
    }
    strbuf_puts(out, "; this machine has ");
    list_models(sched, out);
}

static int refuse_gpus(const struct sched *sched, const struct group *group, const int64_t *room,
                       struct error *err)
{
    const struct machine *machine = sched->machine;
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    if (matcher_compile(&group->needs.filter, &matcher, err) < 0)
        return error_result(err);

    AUTO_STRBUF struct strbuf text = { 0 };
    needs_describe_gpus(&group->needs, &text);
    strbuf_puts(&text, ", but ");
    if (machine->n_cards)
        say_card_shortage(sched, group, matcher, room + sched->n_resources, &text);
    else
        strbuf_puts(&text, "this machine has none");
    if (machine->gpu_problem)
        strbuf_printf(&text, "; %s", machine->gpu_problem);
    else if (!machine->n_cards)
        strbuf_puts(&text, "; leave the GPU out, or declare cards under machine.gpus");
    return error_set(err, ERANGE, "the job needs %s", text.data);
}

static int refuse_unknown_resource(const struct machine *machine, const char *name,
                                   struct error *err)
{
    struct suggestion near = { .typed = name };
    AUTO_STRBUF struct strbuf known = { 0 };
    for (size_t i = 0; i < machine->n_counted; i++) {
        suggestion_consider(&near, machine->counted[i].name);
        strbuf_separate(&known, ", ");
        strbuf_printf(&known, "%s=%" PRId64, machine->counted[i].name, machine->counted[i].amount);
    }
    if (suggestion_is_close(&near))
        return error_set(err, ERANGE, "there is no resource '%s'; did you mean '%s'?", name,
                         near.best);
    return error_set(err, ERANGE,
                     "there is no resource '%s' (this machine has %s); "
                     "declare it under `resources` in the configuration",
                     name, known.length ? known.data : "none");
}

static int refuse_counted(const struct machine *machine, const struct needs *needs,
                          struct error *err)
{
    for (size_t i = 0; i < needs->n_uses; i++) {
        const struct counted *use = &needs->uses[i];
        ssize_t at = machine_find_counted(machine, use->name);
        if (at < 0)
            return refuse_unknown_resource(machine, use->name, err);
        if (use->amount > machine->counted[at].amount)
            return error_set(err, ERANGE,
                             "the job needs %" PRId64 " of %s, but this machine has %" PRId64
                             "; lower --use",
                             use->amount, use->name, machine->counted[at].amount);
    }
    return 0;
}

static int refuse_unknown_partition(const struct machine *machine, const char *name,
                                    struct error *err)
{
    AUTO_STRBUF struct strbuf known = { 0 };
    for (size_t i = 0; i < machine->n_nodes && machine->nodes[i].name; i++)
        strbuf_printf(&known, "%s%s", i ? ", " : "", machine->nodes[i].name);
    return error_set(err, ERANGE, "there is no partition '%s'; this machine has %s", name,
                     known.length ? known.data : "only 'default'");
}

int refusal_explain(const struct sched *sched, const struct group *group, struct error *err)
{
    const struct needs *needs = &group->needs;
    if (group->lane->first_node == group->lane->end_node)
        return refuse_unknown_partition(sched->machine, needs->partition, err);
    if (group->lane->barred && partition_rules_refuse(sched, group, err) < 0)
        return error_result(err);
    const char *where = needs->partition              ? "that partition"
                        : sched->machine->n_nodes > 1 ? "the largest partition"
                                                      : "this machine";
    int64_t room[VECTOR_MAX] = { 0 };
    struct lane unbarred = partition_rules_lifted(group->lane);
    fit_most_room(sched, &sched->place->idle, &unbarred, room);

    for (size_t i = sched->n_resources; i < sched->n_demands; i++)
        if (group->demand[i] > room[i])
            return refuse_gpus(sched, group, room, err);
    if (needs->cpu_milli > room[RESOURCE_CPU])
        return error_set(err, ERANGE, "the job needs %s CPU%s, but %s has %s; ask for less with -c",
                         format_milli(needs->cpu_milli).text, needs->cpu_milli > 1000 ? "s" : "",
                         where, format_milli(room[RESOURCE_CPU]).text);
    if (group->demand[RESOURCE_MEM] > room[RESOURCE_MEM])
        return error_set(err, ERANGE,
                         "the job needs %s of memory%s, but %s has %s (%" PRId64
                         "M); ask for less with -m",
                         format_size(group->demand[RESOURCE_MEM]).text,
                         group->demand[RESOURCE_MEM] > needs->mem
                             ? " with its share of a card that uses the host's"
                             : "",
                         where, format_size(room[RESOURCE_MEM]).text, room[RESOURCE_MEM] / MIB);
    for (size_t i = NODE_RESOURCES; i < RESOURCE_FIRST_COUNTED; i++)
        if (group->demand[i] > room[i])
            return error_set(
                err, ERANGE,
                "the job needs %s, but this machine has %s; lower --%s, or set machine.%s",
                dimension_format(sched->machine, i, group->demand[i]).text,
                resource_format(i, room[i]).text, resource_kinds[i].name, resource_kinds[i].name);
    if (refuse_counted(sched->machine, needs, err) < 0)
        return error_result(err);
    if (group->room &&
        (room_exempts_until(group->room) || !room_could_hold(sched, group->room, group)))
        return booking_refuse(sched, group, err);
    if (!limit_ever_allows(sched, group))
        return limit_refuse(sched, group, err);
    if (fit_anywhere(sched, &sched->place->idle, group))
        return quota_refuse(sched, group, err);
    AUTO_STRBUF struct strbuf text = { 0 };
    needs_describe(needs, &text);
    return error_set(err, ERANGE,
                     "no one partition has all that the job needs (%s); "
                     "`tessel status` shows what each has",
                     text.data);
}

bool refusal_is_for_size(const struct sched *sched, const struct group *group)
{
    for (size_t i = 0; i < group->needs.n_uses; i++)
        if (machine_find_counted(sched->machine, group->needs.uses[i].name) < 0)
            return false;
    if (group->lane->barred && partition_rules_refuse(sched, group, &(struct error){ 0 }) < 0)
        return false;
    return group->lane->first_node != group->lane->end_node &&
           !fit_anywhere(sched, &sched->place->idle, group);
}
