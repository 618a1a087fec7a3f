/* Why a job waits, from the same room and demand that decide whether it starts. */
#include <inttypes.h>

#include "base/units.h"
#include "sched/fit.h"
#include "sched/refusal.h"

enum { HOLDERS_NAMED = 8 };

struct wait {
    const struct sched *sched;
    const struct group *group;
    size_t node;
    int64_t room[DEMANDS_MAX];
};

/* Of the nodes that could ever hold the job, the one that lacks the fewest things. */
static void find_nearest_node(struct wait *wait)
{
    const struct sched *sched = wait->sched;
    size_t fewest = SIZE_MAX;
    for (size_t node = 0; node < sched->machine->n_nodes; node++) {
        fit_room(sched, &sched->booked, wait->group->lane, node, wait->room);
        size_t shortfalls = fit_shortfalls(sched, wait->group->demand, wait->room);
        if (shortfalls < fewest && fit_on_node(sched, &sched->idle, wait->group, node)) {
            fewest = shortfalls;
            wait->node = node;
        }
    }
    fit_room(sched, &sched->booked, wait->group->lane, wait->node, wait->room);
}

static bool holds(const struct wait *wait, const struct run *run, size_t demand)
{
    if (demand < wait->sched->n_resources)
        return run->job->group->demand[demand] > 0 &&
               (demand >= RESOURCE_FIRST_COUNTED || run->node == (ssize_t)wait->node);
    const struct node *node = &wait->sched->machine->nodes[wait->node];
    for (size_t i = 0; i < run->n_bookings; i++) {
        size_t card = run->bookings[i].card;
        if (wait->group->lane->cards[card] && card - node->first_card < node->n_cards)
            return true;
    }
    return false;
}

static void say_holders(const struct wait *wait, size_t demand, struct strbuf *out)
{
    AUTO_STRBUF struct strbuf ids = { 0 };
    int64_t count = 0;
    for (const struct run *run = wait->sched->runs; run; run = run->next) {
        if (holds(wait, run, demand) && ++count <= HOLDERS_NAMED) {
            strbuf_separate(&ids, ", ");
            strbuf_printf(&ids, "%" PRId64, run->job->id);
        }
    }
    if (count)
        strbuf_printf(out, "; job%s %s", plural(count), ids.data);
    if (count > HOLDERS_NAMED)
        strbuf_printf(out, " and %" PRId64 " more", count - HOLDERS_NAMED);
    if (count)
        strbuf_printf(out, " hold%s %s", count == 1 ? "s" : "",
                      wait->room[demand] ? "the rest" : "all there is");
}

static void say_free_gpus(const struct wait *wait, size_t demand, struct strbuf *out)
{
    const struct needs *needs = &wait->group->needs;
    int64_t room = wait->room[demand];
    needs_describe_gpus(needs, out);
    if (!room)
        strbuf_puts(out, ": none free");
    else if (needs->share_mem)
        strbuf_printf(out, ": at most %s free on one card", format_size(room).text);
    else if (needs->share_fraction)
        strbuf_printf(out, ": at most %.2g of one card free", (double)room / WHOLE_CARD);
    else
        strbuf_printf(out, ": %" PRId64 " free%s", room,
                      wait->group->lane->mixed ? "" : " of one model");
}

static enum reason_code say_shortfall(const struct wait *wait, size_t demand, struct strbuf *out)
{
    int64_t wanted = wait->group->demand[demand], room = wait->room[demand];
    if (demand >= wait->sched->n_resources) {
        say_free_gpus(wait, demand, out);
        return REASON_GPUS;
    }
    if (demand == RESOURCE_CPU) {
        strbuf_printf(out, "%s CPU%s: %s free", format_milli(wanted).text, wanted > 1000 ? "s" : "",
                      room ? format_milli(room).text : "none");
        return REASON_CPUS;
    }
    if (demand == RESOURCE_MEM) {
        strbuf_printf(out, "%s of memory: %s free", format_size(wanted).text,
                      room ? format_size(room).text : "none");
        return REASON_MEM;
    }
    strbuf_printf(out, "%" PRId64 " of %s: %s free", wanted,
                  wait->sched->machine->counted[demand - RESOURCE_FIRST_COUNTED].name,
                  room ? format_milli(room * 1000).text : "none");
    return REASON_RESOURCE;
}

static void explain_wait(const struct sched *sched, const struct group *group, struct reason *ret)
{
    struct wait wait = { .sched = sched, .group = group };
    find_nearest_node(&wait);

    AUTO_STRBUF struct strbuf text = { 0 };
    enum reason_code first = REASON_NONE;
    /* From the end of the vector, which puts the scarcest things first. */
    for (size_t demand = sched->n_demands; demand-- > 0;) {
        if (group->demand[demand] <= wait.room[demand])
            continue;
        strbuf_puts(&text, first ? "; also for " : "waits for ");
        enum reason_code code = say_shortfall(&wait, demand, &text);
        say_holders(&wait, demand, &text);
        first = first ?: code;
    }
    if (first)
        reason_set(ret, first, "%s", text.data);
    else
        reason_set(ret, REASON_STARTING, "has room, and is about to start");
}

void sched_explain(const struct sched *sched, int64_t id, struct reason *ret)
{
    const struct job *job = map_find_id(&sched->jobs, id);
    struct error refusal;
    if (!job || (job->run && !job->run->stopping))
        reason_set(ret, REASON_NONE, "%s", "");
    else if (job->run)
        reason_set(ret, REASON_STOPPING, "was cancelled; its processes are being stopped");
    else if (job->state == JOB_HELD)
        reason_set(ret, REASON_HELD, "is held until `tessel release %" PRId64 "`", id);
    else if (!job->group->can_fit && refusal_explain(sched, job->group, &refusal) < 0)
        reason_set(ret, REASON_CANNOT_FIT, "no longer fits: %s", refusal.text);
    else if (job->client_away)
        reason_set(ret, REASON_CLIENT_AWAY,
                   "waits for its `tessel run` to reconnect; if that is suspended, resume it");
    else
        explain_wait(sched, job->group, ret);
}
