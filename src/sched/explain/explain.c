/* Why a job waits, from the same room and demand that decide whether it starts. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "model/resources.h"
#include "sched/explain/explain.h"

enum { HOLDERS_NAMED = 8 };

struct wait {
    const struct sched *sched;
    const struct group *group;
    size_t node;
    int64_t room[VECTOR_MAX];
};

/* Of the nodes that could ever hold the job, the one that lacks the fewest things. */
static void find_nearest_node(struct wait *wait)
{
    const struct sched *sched = wait->sched;
    size_t fewest = SIZE_MAX;
    for (size_t node = wait->group->lane->first_node; node < wait->group->lane->end_node; node++) {
        fit_room(sched, &sched->place->booked, wait->group->lane, node, wait->room);
        size_t shortfalls = fit_shortfalls(sched, wait->group->demand, wait->room);
        if (shortfalls < fewest && fit_on_node(sched, &sched->place->drained, wait->group, node)) {
            fewest = shortfalls;
            wait->node = node;
        }
    }
    fit_room(sched, &sched->place->booked, wait->group->lane, wait->node, wait->room);
}

static size_t nearest_node(const struct sched *sched, const struct group *group)
{
    struct wait wait = { .sched = sched, .group = group };
    find_nearest_node(&wait);
    return wait.node;
}

static bool holds(const struct wait *wait, const struct run *run, size_t demand)
{
    if (demand == RESOURCE_MEM)
        return run_memory(wait->sched, run) > 0 && run->node == wait->node;
    if (demand < wait->sched->n_resources)
        return run->job->group->demand[demand] > 0 && !(run->paused && demand == RESOURCE_CPU) &&
               (demand >= NODE_RESOURCES || run->node == wait->node);
    const struct node *node = &wait->sched->machine->nodes[wait->node];
    for (size_t i = 0; i < run->n_holds; i++) {
        size_t card = run->holds[i].card;
        if (wait->group->lane->cards[card] && card - node->first_card < node->n_cards)
            return true;
    }
    return false;
}

static void say_holders(const struct wait *wait, size_t demand, struct strbuf *out)
{
    AUTO_STRBUF struct strbuf ids = { 0 };
    int64_t count = 0;
    for (const struct run *run = wait->sched->place->runs; run; run = run->next) {
        if (holds(wait, run, demand) && ++count <= HOLDERS_NAMED) {
            strbuf_separate(&ids, ", ");
            if (run->job->id >= FIRST_OFFER_ID)
                strbuf_puts(&ids, "(an offer)");
            else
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

static bool has_single_process_card(const struct wait *wait)
{
    for (size_t i = 0; i < wait->sched->machine->n_cards; i++)
        if (wait->group->lane->cards[i] && wait->sched->machine->cards[i].single_process)
            return true;
    return false;
}

static void say_free_gpus(const struct wait *wait, size_t demand, struct strbuf *out)
{
    const struct needs *needs = &wait->group->needs;
    int64_t room = wait->room[demand];
    needs_describe_gpus(needs, out);
    if (!room && needs_share(needs) && has_single_process_card(wait))
        strbuf_puts(out, ": none free, and a card in exclusive-process mode takes only one job");
    else if (!room)
        strbuf_puts(out, ": none free");
    else if (needs->share_mem)
        strbuf_printf(out, ": at most %s free on one card", format_size(room).text);
    else if (needs->share_fraction)
        strbuf_printf(out, ": at most %.2g of one card free", (double)room / WHOLE_CARD);
    else
        strbuf_printf(out, ": %" PRId64 " free%s", room,
                      !wait->group->lane->mixed                       ? " of one model"
                      : machine_has_two_vendors(wait->sched->machine) ? " of one vendor"
                                                                      : "");
}

static void say_shortfall(const struct wait *wait, size_t demand, struct strbuf *out)
{
    int64_t wanted = wait->group->demand[demand], room = wait->room[demand];
    if (demand >= wait->sched->n_resources) {
        say_free_gpus(wait, demand, out);
        return;
    }
    strbuf_printf(out, "%s: %s free", dimension_format(wait->sched->machine, demand, wanted).text,
                  room ? resource_format(demand, room).text : "none");
}

static bool lacks_memory(const struct wait *wait)
{
    size_t expected = wait->sched->n_resources + DEMAND_EXPECTED_MEM;
    return wait->group->demand[RESOURCE_MEM] > wait->room[RESOURCE_MEM] ||
           wait->group->demand[expected] > wait->room[expected];
}

static void say_memory_shortfall(const struct wait *wait, struct strbuf *out)
{
    const struct sched *sched = wait->sched;
    int64_t expected = wait->group->demand[sched->n_resources + DEMAND_EXPECTED_MEM];
    int64_t wanted = MAX(wait->group->demand[RESOURCE_MEM], expected),
            room = wait->room[RESOURCE_MEM];
    int64_t outside = sched_outside_memory(sched, (ssize_t)wait->node);
    strbuf_printf(out, "%s%smemory%s: %s free", wanted ? format_size(wanted).text : "",
                  wanted ? " of " : "",
                  expected ? ", which jobs like it have used (-m says otherwise)" : "",
                  room ? format_size(room).text : "none");
    if (outside)
        strbuf_printf(out, "; %s is in use outside tessel", format_size(outside).text);
}

static bool lacks(const struct wait *wait, size_t demand)
{
    return demand == RESOURCE_MEM ? lacks_memory(wait)
                                  : wait->group->demand[demand] > wait->room[demand];
}

static enum reason_code code_of_lack(const struct sched *sched, size_t demand)
{
    return demand >= sched->n_resources      ? REASON_GPUS
           : demand < RESOURCE_FIRST_COUNTED ? resource_kinds[demand].reason
                                             : REASON_RESOURCE;
}

/* The code that explain_lack() gives. */
static enum reason_code first_lack(const struct sched *sched, const struct group *group)
{
    struct wait wait = { .sched = sched, .group = group };
    find_nearest_node(&wait);
    for (size_t demand = sched->n_resources + DEMAND_EXPECTED_MEM; demand-- > 0;)
        if (lacks(&wait, demand))
            return code_of_lack(sched, demand);
    return REASON_NONE;
}

/* Returns the node that it speaks of. */
static size_t explain_lack(const struct sched *sched, const struct group *group, struct reason *ret)
{
    struct wait wait = { .sched = sched, .group = group };
    find_nearest_node(&wait);

    AUTO_STRBUF struct strbuf text = { 0 };
    const char *partition = sched->machine->nodes[wait.node].name;
    strbuf_printf(&text, "waits %s%s%sfor ", partition ? "in " : "", partition ?: "",
                  partition ? " " : "");
    enum reason_code first = REASON_NONE;
    /* From the end of the vector, which puts the scarcest things first. */
    for (size_t demand = sched->n_resources + DEMAND_EXPECTED_MEM; demand-- > 0;) {
        if (!lacks(&wait, demand))
            continue;
        strbuf_puts(&text, first ? "; also for " : "");
        if (demand == RESOURCE_MEM)
            say_memory_shortfall(&wait, &text);
        else
            say_shortfall(&wait, demand, &text);
        say_holders(&wait, demand, &text);
        first = first ?: code_of_lack(sched, demand);
    }
    reason_set(ret, first, "%s", text.data);
    return wait.node;
}

void reason_add(struct reason *reason, const char *fmt, ...)
{
    struct reason old = *reason;
    char sentence[sizeof old.text];
    va_list args;
    va_start(args, fmt);
    vsnprintf(sentence, sizeof sentence, fmt, args);
    va_end(args);
    reason_set(reason, old.code, "%s. %s", old.text, sentence);
    reason->expected_start = old.expected_start;
    reason->estimated_start = old.estimated_start;
}

/* Says why cards that it could use are not handed out. */
static void add_card_troubles(const struct sched *sched, const struct group *group,
                              struct reason *ret)
{
    const char *said = "";
    for (const struct drain *it = sched->drains.items;
         it != sched->drains.items + sched->drains.count; it++) {
        ssize_t card =
            it->kind == DRAIN_CARD && it->reason ? machine_find_card(sched->machine, it->name) : -1;
        if (card < 0 || !group->lane->cards[card] || strcmp(said, it->reason) == 0)
            continue;
        reason_add(ret, "%s", said = it->reason);
    }
}

static bool fits_once_troubles_pass(const struct sched *sched, const struct group *group)
{
    AUTO(ledger_free) struct ledger ledger;
    ledger_init(&ledger, sched->machine);
    for (size_t i = 0; i < sched->drains.count; i++)
        if (!sched->drains.items[i].passing)
            ledger_drain(sched, &ledger, &sched->drains.items[i]);
    return fit_anywhere(sched, &ledger, group);
}

static bool is_in_the_way(const struct sched *sched, const struct group *group,
                          const struct drain *drain)
{
    ssize_t card = machine_find_card(sched->machine, drain->name);
    size_t node = (size_t)machine_find_node(sched->machine, drain->name);
    if (drain->kind == DRAIN_CARD)
        return card >= 0 && group->lane->cards[card];
    return drain->kind == DRAIN_MACHINE ||
           (node >= group->lane->first_node && node < group->lane->end_node);
}

static void explain_drained(const struct sched *sched, const struct group *group,
                            struct reason *ret)
{
    AUTO_STRBUF struct strbuf cards = { 0 };
    needs_describe_gpus(&group->needs, &cards);
    if (fits_once_troubles_pass(sched, group))
        reason_set(ret, REASON_GPUS, "waits for %s", cards.data);
    else
        reason_set(ret, REASON_DRAINED, "waits for `tessel resume`: what it needs is drained");
    add_card_troubles(sched, group, ret);
    for (size_t i = 0; ret->code == REASON_DRAINED && i < sched->drains.count; i++)
        if (sched->drains.items[i].note && is_in_the_way(sched, group, &sched->drains.items[i])) {
            reason_add(ret, "It is drained %s", sched->drains.items[i].note);
            break;
        }
}

struct short_text span_until(int64_t at, int64_t now)
{
    return format_span(MAX(at - now, SECOND_MS));
}

static void add_estimate(const struct sched *sched, const struct job *job, size_t node,
                         const struct reservation *behind, int64_t now, struct reason *ret)
{
    int64_t at = estimate_start(sched, job, node, behind, now);
    if (at != NEVER && at > job->group->last_start)
        at = MAX(at, agenda_opening(sched, job->group).at);
    if (at == NEVER)
        return;
    ret->estimated_start = at;
    reason_add(ret, "The estimate is that it starts in %s", span_until(at, now).text);
}

static void add_outlook(const struct sched *sched, const struct job *job, size_t node, int64_t now,
                        struct reason *ret)
{
    const struct job *first = job->group->ready.jobs[0];
    const struct reservation *reservation = reserve_find(sched, job->id);
    int64_t back_at = reserve_lapsed_until(sched, job->group, node);
    if (reservation && reservation->promised) {
        ret->expected_start = MAX(reservation->at, now);
        reason_add(ret, "Room is being kept for it, and by time limits it starts within %s",
                   span_until(reservation->at, now).text);
        if (sched->settings.grace_ms)
            reason_add(ret, "A job at its limit has %s more to exit",
                       format_span(sched->settings.grace_ms).text);
        return;
    }
    if (reservation && reservation->holder.tier == TIER_BORROWING)
        reason_add(ret,
                   "Room is being kept for it, but not from other projects' jobs within quota");
    else if (reservation)
        reason_add(ret, "Room is being kept for it");
    else if (first != job)
        reason_add(ret, "It is behind job %" PRId64 ", which has the same needs", first->id);
    else if (back_at > now)
        reason_add(ret, "Keeping room behind long jobs has lapsed, for %s more",
                   span_until(back_at, now).text);
    add_estimate(sched, job, node, NULL, now, ret);
}

static bool fits_beside_first(const struct sched *sched, const struct group *group,
                              size_t reservations)
{
    AUTO(ledger_free) struct ledger ledger;
    reserve_only_ledger(sched, reservations, group_run_time(group), &ledger);
    ledger.caps = quota_caps(sched, group->lane, TIER_BORROWING);
    return fit_anywhere(sched, &ledger, group);
}

/* It fits in what is free, so that is kept: by the first reservation that is enough to stop it, or
 * else for a claim or a paused job. */
static void explain_reserved(const struct sched *sched, const struct job *job, int64_t now,
                             struct reason *ret)
{
    const struct group *group = job->group;
    size_t count = 1;
    while (count <= sched->calendar->n_reservations && fits_beside_first(sched, group, count))
        count++;
    struct reservation other = { .id = sched->place->claims ? sched->place->claims->job->id
                                                            : pause_find_awaiting(sched),
                                 .at = NEVER };
    const struct reservation *reservation = count > sched->calendar->n_reservations
                                                ? &other
                                                : &sched->calendar->reservations[count - 1];
    reason_set(ret, REASON_RESERVED, "would fit, but the room is being kept for %s",
               sched_job_label(reservation->id).text);
    int64_t gap_ms = MAX(reservation->at == NEVER ? 0 : reservation->at - now, reservation->gap_ms);
    if (gap_ms > 0)
        reason_add(ret, "With a time limit under %s it could go first",
                   span_until(now + gap_ms, now).text);
    if (reservation != &other)
        add_estimate(sched, job, reservation->node, reservation, now, ret);
}

/* With `brief`, only the code is right. */
static void explain_ready(const struct sched *sched, const struct job *job, int64_t now, bool brief,
                          struct reason *ret)
{
    const struct note *note = map_find_id(&sched->queue->notes, job->id);
    if (policy_script_decides(sched) && sched->queue->policy_error) {
        reason_set(ret, REASON_POLICY_ERROR, "waits because the policy script %s",
                   sched->queue->policy_error);
        return;
    }
    bool fits = fit_anywhere(sched, &sched->place->booked, job->group);
    bool unpicked = policy_script_decides(sched) && !(note && note->picked);
    if (unpicked && (fits || (note && note->reason))) {
        const char *why = note ? note->reason : NULL;
        reason_set(ret, REASON_POLICY, "waits for the policy script to pick it%s%s",
                   why ? ": " : "", why ?: "");
    } else if (!fits && brief) {
        ret->code = first_lack(sched, job->group);
    } else if (!fits) {
        add_outlook(sched, job, explain_lack(sched, job->group, ret), now, ret);
        if (ret->code == REASON_GPUS)
            add_card_troubles(sched, job->group, ret);
        AUTO_FREE char *sentence = quota_explain_no_preemption(sched, job->group, now);
        if (sentence)
            reason_add(ret, "%s", sentence);
    } else if (select_allows_any(sched, job->group, NULL)) {
        reason_set(ret, REASON_STARTING, "has room, and is about to start");
    } else if (!booking_explain_wait(sched, job->group, now, brief, ret)) {
        ret->code = REASON_RESERVED;
        if (!brief)
            explain_reserved(sched, job, now, ret);
    } else if (!brief) {
        add_outlook(sched, job, nearest_node(sched, job->group), now, ret);
    }
    if (sched->queue->policy_error && !brief)
        reason_add(ret, "The built-in order applies, since the policy script %s",
                   sched->queue->policy_error);
}

static void explain_remote(const struct job *job, struct reason *ret)
{
    const char *engine = job->group->needs.engine;
    if (job->cancelling)
        reason_set(ret, REASON_STOPPING, "was cancelled, and is being stopped on %s", engine);
    else if (job->state == JOB_RUNNING)
        reason_set(ret, REASON_NONE, "%s", "");
    else if (job->state == JOB_PENDING)
        reason_set(ret, REASON_ENGINE, "waits on %s", engine);
    else
        reason_set(ret, job->state == JOB_HELD ? REASON_HELD : REASON_ENGINE, "is %s on %s",
                   job->state == JOB_HELD ? "held" : "suspended", engine);
}

/* Whether only its backing off keeps it from borrowing. */
static bool explain_backoff(const struct sched *sched, const struct job *job, int64_t now,
                            struct reason *ret)
{
    struct ledger view =
        ledger_capped(&sched->place->booked, quota_caps(sched, job->group->lane, TIER_WITHIN));
    if (!job->backoff_until || !view.caps || fit_anywhere(sched, &view, job->group) ||
        (quota_allows(sched, job->group, TIER_WITHIN) &&
         !fit_anywhere(sched, &sched->place->booked, job->group)))
        return false;
    reason_set(
        ret, REASON_BACKOFF,
        "has been preempted %d time%s, so it does not borrow again for %s (preemption.backoff)",
        job->evictions, plural(job->evictions), span_until(job->backoff_until, now).text);
    return true;
}

static void explain(const struct sched *sched, int64_t id, int64_t now, bool brief,
                    struct reason *ret)
{
    const struct job *job = jobs_find(sched, id);
    struct error refusal;
    if (!job)
        reason_set(ret, REASON_NONE, "%s", "");
    else if (job->run && job->run->cut_ms && !job->run->paused && !run_is_leaving(job->run))
        booking_explain_cut(sched, job->run, now, ret);
    else if (job->run)
        quota_explain_run(job, ret);
    else if (job->sent)
        explain_remote(job, ret); /* NOLINT(bugprone-branch-clone): the cases between are not its */
    else if (job->claim)
        quota_explain_claim(sched, job, ret);
    else if (job->state == JOB_HELD)
        reason_set(ret, REASON_HELD, "is held until `tessel release %" PRId64 "`", id);
    else if (!job->group->can_fit && refusal_explain(sched, job->group, &refusal) < 0)
        quota_explain_unfit(sched, job->group, &refusal, ret);
    else if (job->deferred)
        reason_set(
            ret, REASON_HOOK,
            "waits because the administrator's before_job hook failed, and is tried again in %s",
            span_until(job->begin_at, now).text);
    else if (job->client_away)
        reason_set(ret, REASON_CLIENT_AWAY,
                   "waits for its `tessel run` to reconnect; if that is suspended, resume it");
    else if (job->begin_at || (job->batch && !job->admitted))
        explain_unadmitted(sched, job, now, ret);
    else if (needs_are_remote(&job->group->needs))
        explain_remote(job, ret);
    else if (job->group->user->unknown)
        reason_set(ret, REASON_OWNER_UNKNOWN, "waits for the user database to know its owner");
    else if (job->group->user->suspended)
        reason_set(ret, REASON_HELD, "waits while a command changes many of its owner's jobs");
    else if (job->group->user->throttled)
        reason_set(ret, REASON_HOOK,
                   "waits a moment, since the administrator's before_job hook fails for many of "
                   "its owner's jobs");
    else if (!job->group->can_run)
        explain_drained(sched, job->group, ret);
    else if (job->group->room)
        booking_explain_inside(sched, job->group, now, brief, ret);
    else if (group_is_shut_out(sched, job->group) && brief)
        ret->code = REASON_BOOKED;
    else if (group_is_shut_out(sched, job->group))
        booking_explain_shut_out(sched, job->group, now, ret);
    else if (!limit_allows(sched, job->group))
        limit_explain(sched, job->group, ret);
    else if (!explain_backoff(sched, job, now, ret) && !quota_explain_wait(sched, job->group, ret))
        explain_ready(sched, job, now, brief, ret);
}

void sched_explain(const struct sched *sched, int64_t id, int64_t now, struct reason *ret)
{
    explain(sched, id, now, false, ret);
    const struct job *job = jobs_find(sched, id);
    if (job && job->state == JOB_PENDING && job->group->needs.booking && !job->group->room)
        reason_add(ret, "Its booking %s is over or cancelled, so it waits as any other job does",
                   job->group->needs.booking);
}

enum reason_code sched_reason_code(const struct sched *sched, int64_t id, int64_t now)
{
    struct reason reason;
    explain(sched, id, now, true, &reason);
    return reason.code;
}

struct short_text sched_job_label(int64_t id)
{
    struct short_text label = { "a CI job that waits in GitLab" };
    if (id < FIRST_OFFER_ID)
        snprintf(label.text, sizeof label.text, "job %" PRId64, id);
    return label;
}
