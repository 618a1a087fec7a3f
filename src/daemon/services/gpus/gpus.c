#include "daemon/services/gpus/gpus.h"

#include <string.h>

#include "base/log.h"
#include "daemon/services/hooks/hooks.h"

enum { FIRST_LOOK_PATIENCE_MS = 3000 };

#define BEING_LOOKED_AT "it is being looked at"

static const struct card *card_at(const struct gpus *gpus, size_t position)
{
    return &sched_machine(daemon_sched(gpus->daemon))->cards[position];
}

const struct reading *gpus_reading(const struct gpus *gpus, size_t card)
{
    const struct report *report = watchers_report(gpus->watchers, card_at(gpus, card));
    return report ? report_find(report, card_at(gpus, card)->uuid) : NULL;
}

/* How the card differs from what was discovered; NULL if it does not. */
static const char *find_change(const struct gpus *gpus, size_t card)
{
    const struct report *report = watchers_report(gpus->watchers, card_at(gpus, card));
    const struct reading *reading = gpus_reading(gpus, card);
    if (!reading)
        return report && report->finding.health == HEALTH_GOOD
                   ? "it has been divided differently, and is being looked at"
                   : NULL;
    return reading->finding.health == HEALTH_GOOD &&
                   reading->single_process != card_at(gpus, card)->single_process
               ? "its compute mode has changed, and it is being looked at"
               : NULL;
}

static struct finding find_health(const struct gpus *gpus, size_t card)
{
    const struct report *report = watchers_report(gpus->watchers, card_at(gpus, card));
    const struct reading *reading = gpus_reading(gpus, card);
    struct finding finding = report ? report->finding : (struct finding){ 0 };
    if (reading)
        finding_raise(&finding, reading->finding.health, "%s", reading->finding.text);
    if (!report || find_change(gpus, card))
        finding_raise(&finding, HEALTH_UNKNOWN, "%s", find_change(gpus, card) ?: BEING_LOOKED_AT);
    return finding;
}

static void raise_drain(struct daemon *daemon, const struct card *card, const struct drain *drain)
{
    const char *why = drain->reason ?: "an administrator asked for that";
    AUTO_FREE char *text = xasprintf("GPU %s is drained: %s", card_number(card).text, why);
    hooks_raise(daemon, "card_drained", card->uuid, text,
                json_pack("{si ss so}", "card", card->index, "uuid", card->uuid, "why",
                          json_from_text(why)));
}

/* A person's own drain gains the reason, since the card's jobs must be able to give it. */
static void drain_as_sick(struct gpus *gpus, const struct card *card, const struct finding *finding)
{
    struct daemon *daemon = gpus->daemon;
    if (!drains_find(daemon_drains(daemon), DRAIN_CARD, card->uuid))
        drains_add(daemon_drains(daemon), DRAIN_CARD, card->uuid);
    struct drain *drain = drains_find(daemon_drains(daemon), DRAIN_CARD, card->uuid);
    if (drain->reason)
        return;
    drain->reason = xasprintf("GPU %s failed: %s", card_number(card).text, finding->text);
    log_line("%s (%s); it is drained", drain->reason, card->uuid);
    store_set_drains(daemon_store(daemon), daemon_drains(daemon));
    raise_drain(daemon, card, drain); /* here too, since a lost card is not the machine's */
    gpus->drains_changed = true;
}

static void fail_job(struct gpus *gpus, int64_t job, const struct card *card,
                     const struct finding *finding)
{
    struct reason reason;
    reason_set(&reason, REASON_GPU_FAILED, "was killed because GPU %s failed: %s",
               card_number(card).text, finding->text);
    daemon_backend(gpus->daemon)->ops->fail(daemon_backend(gpus->daemon), job, &reason, 0);
}

static void check_health(struct gpus *gpus, size_t card)
{
    struct finding finding = find_health(gpus, card);
    if (finding.health < HEALTH_SUSPECT)
        return;
    drain_as_sick(gpus, card_at(gpus, card), &finding);
    const struct ids *holders = &gpus->cards[card].holders;
    for (size_t i = 0; finding.health == HEALTH_DEAD && i < holders->count; i++)
        fail_job(gpus, holders->items[i], card_at(gpus, card), &finding);
}

static void add_holder(void *holders, int64_t id, int64_t fraction)
{
    (void)fraction;
    struct ids *ids = holders;
    if (id < FIRST_OFFER_ID)
        APPEND(ids->items, ids->count) = id;
}

static void list_holders(struct gpus *gpus)
{
    for (size_t i = 0; i < gpus->n_cards; i++) {
        struct ids *holders = &gpus->cards[i].holders;
        holders->count = 0;
        if (!card_at(gpus, i)->stand_in)
            sched_card_holders(daemon_sched(gpus->daemon), i, add_holder, holders);
        ids_sort(holders);
    }
}

static void on_report(void *argument)
{
    struct gpus *gpus = argument;
    list_holders(gpus);
    for (size_t i = 0; i < gpus->n_cards; i++) {
        if (card_at(gpus, i)->stand_in)
            continue;
        occupancy_update(&gpus->cards[i].occupancy, gpus->daemon, gpus_reading(gpus, i),
                         &gpus->cards[i].holders);
        check_health(gpus, i);
    }
    gpu_jobs_check(gpus);
}

static bool is_closed(const struct gpus *gpus, enum drain_kind kind, const char *name)
{
    return drains_find(daemon_drains(gpus->daemon), kind, name) ||
           drains_find(&gpus->maintained, kind, name);
}

static bool is_in_service(const struct gpus *gpus, size_t position)
{
    const struct card *card = card_at(gpus, position);
    bool drained = is_closed(gpus, DRAIN_MACHINE, "") || is_closed(gpus, DRAIN_CARD, card->uuid);
    return !card->stand_in && (!drained || gpus->cards[position].holders.count);
}

static struct readiness *readiness_of(const struct gpus *gpus, size_t card)
{
    return gpus->readiness[card_at(gpus, card)->vendor];
}

/* A card that is open cannot be reset, nor its driver reloaded. So one that is drained, or whose
 * driver takes no new programs, is let go once its jobs have ended. */
static bool should_watch(const struct gpus *gpus, size_t card)
{
    return is_in_service(gpus, card) &&
           (!readiness_problem(readiness_of(gpus, card)) || gpus->cards[card].holders.count);
}

/* Nothing touches the drivers of a drained machine. */
static void look_after_drivers(struct gpus *gpus)
{
    bool in_service[VENDOR_COUNT] = { 0 }, held = false;
    bool changed = sched_machine(daemon_sched(gpus->daemon))->gpu_problem;
    for (size_t i = 0; i < gpus->n_cards; i++) {
        in_service[card_at(gpus, i)->vendor] |= is_in_service(gpus, i);
        changed |= find_change(gpus, i) != NULL;
    }
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        readiness_update(gpus->readiness[vendor], in_service[vendor]);
        held |= in_service[vendor] && readiness_problem(gpus->readiness[vendor]);
    }
    rediscovery_want(gpus->rediscovery, changed && !held && !is_closed(gpus, DRAIN_MACHINE, ""));
}

static void on_trial(void *argument, bool recovered)
{
    struct gpus *gpus = argument;
    gpus->driver_is_back |= recovered;
    if (recovered)
        rediscovery_begin(gpus->rediscovery);
}

/* A watcher knows only the parts that its card had when it began. */
static void on_rediscovery(void *argument)
{
    struct gpus *gpus = argument;
    gpus->driver_is_back = false;
    for (size_t i = 0; i < gpus->n_cards; i++)
        if (find_change(gpus, i) && !gpus_reading(gpus, i))
            watchers_drop(gpus->watchers, card_at(gpus, i));
}

static void choose_watchers(struct gpus *gpus)
{
    AUTO_FREE const struct card **cards = NULL;
    size_t count = 0;
    for (size_t i = 0; i < gpus->n_cards; i++) {
        if (should_watch(gpus, i))
            APPEND(cards, count) = card_at(gpus, i);
        else
            occupancy_free(&gpus->cards[i].occupancy);
    }
    watchers_choose(gpus->watchers, cards, count);
}

static char *describe_passing_trouble(const struct gpus *gpus, size_t card)
{
    struct short_text number = card_number(card_at(gpus, card));
    struct finding finding = find_health(gpus, card);
    const char *cause = readiness_problem(readiness_of(gpus, card));
    if (!cause && (finding.health == HEALTH_UNREADY || finding.health == HEALTH_UNKNOWN))
        cause = finding.text;
    if (!cause && (readiness_is_unknown(readiness_of(gpus, card)) || gpus->driver_is_back))
        cause = BEING_LOOKED_AT;
    if (cause)
        return xasprintf("GPU %s is not handed out: %s", number.text, cause);
    AUTO_STRBUF struct strbuf outsiders = { 0 };
    if (daemon_config(gpus->daemon)->outside_gpu_use == OUTSIDE_USE_AVOID)
        occupancy_describe_outsiders(&gpus->cards[card].occupancy, gpus->daemon, &outsiders);
    return outsiders.length
               ? xasprintf("GPU %s is in use outside tessel, by %s", number.text, outsiders.data)
               : NULL;
}

static bool same_drains(const struct drains *a, const struct drains *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (strcmp(a->items[i].name, b->items[i].name) != 0 ||
            strcmp(a->items[i].reason, b->items[i].reason) != 0)
            return false;
    return a->count == b->count;
}

static void raise_drains(const struct gpus *gpus)
{
    for (size_t i = 0; i < gpus->n_cards; i++) {
        const struct card *card = card_at(gpus, i);
        const struct drain *drain =
            drains_find(daemon_drains(gpus->daemon), DRAIN_CARD, card->uuid);
        drain = drain ?: drains_find(&gpus->maintained, DRAIN_CARD, card->uuid);
        if (drain)
            raise_drain(gpus->daemon, card, drain);
        else
            hooks_clear(gpus->daemon, "card_drained", card->uuid);
    }
}

static void update_drains(struct gpus *gpus)
{
    struct drains passing = { 0 };
    for (size_t i = 0; i < gpus->n_cards; i++) {
        AUTO_FREE char *reason = is_in_service(gpus, i) ? describe_passing_trouble(gpus, i) : NULL;
        if (reason)
            drains_append(&passing, (struct drain){ DRAIN_CARD, (char *)card_at(gpus, i)->uuid,
                                                    reason, .passing = true });
    }
    gpus->drains_changed |= !same_drains(&passing, &gpus->passing);
    drains_free(&gpus->passing);
    gpus->passing = passing;
    if (!gpus->drains_changed)
        return;
    AUTO(drains_free) struct drains all = { 0 };
    const struct drains *stored = daemon_drains(gpus->daemon);
    for (size_t i = 0; i < stored->count + passing.count; i++)
        drains_append(&all,
                      i < stored->count ? stored->items[i] : passing.items[i - stored->count]);
    daemon_tell(gpus->daemon, (struct sched_event){ EVENT_DRAINS, .drains = &all });
    gpus->drains_changed = false;
}

/* Before each pass, and again for the jobs that it has started. */
static void settle(void *context)
{
    struct gpus *gpus = context;
    list_holders(gpus);
    look_after_drivers(gpus);
    choose_watchers(gpus);
    gpu_jobs_check(gpus);
    update_drains(gpus);
    raise_drains(gpus);
    if (daemon_is_stopping(gpus->daemon))
        gpu_jobs_store_all(gpus);
}

static void forget_cards(struct gpus *gpus)
{
    for (size_t i = 0; i < gpus->n_cards; i++) {
        occupancy_free(&gpus->cards[i].occupancy);
        ids_free(&gpus->cards[i].holders);
    }
    free(gpus->cards);
}

void gpus_reset(struct gpus *gpus)
{
    forget_cards(gpus);
    gpus->n_cards = sched_machine(daemon_sched(gpus->daemon))->n_cards;
    gpus->cards = xcalloc(gpus->n_cards, sizeof *gpus->cards);
    gpus->drains_changed = true;
    on_report(gpus);
    settle(gpus);
}

/* A watcher remembers them, so its card gets a new one. Cards are drained to be changed, too. */
void gpus_forgive(struct gpus *gpus)
{
    for (size_t i = 0; i < gpus->n_cards; i++)
        if (find_health(gpus, i).health >= HEALTH_SUSPECT &&
            !drains_find(daemon_drains(gpus->daemon), DRAIN_CARD, card_at(gpus, i)->uuid))
            watchers_drop(gpus->watchers, card_at(gpus, i));
    if (daemon_hardware(gpus->daemon)->n_cards)
        rediscovery_begin(gpus->rediscovery);
}

/* A lost card tells no UUID, but the driver cannot renumber cards while a job has one open. */
static void check_for_lost_cards(void *argument, int64_t job, const struct needs *needs,
                                 int64_t since)
{
    (void)needs, (void)since;
    static const struct finding lost = { HEALTH_DEAD,
                                         "its driver had lost it when the daemon started" };
    struct gpus *gpus = argument;
    const struct hardware *hardware = daemon_hardware(gpus->daemon);
    const struct grant *grant = sched_grant(daemon_sched(gpus->daemon), job);
    for (size_t i = 0; grant && i < grant->n_cards; i++) {
        struct card card = { .index = grant->cards[i].index };
        memcpy(card.uuid, grant->cards[i].uuid, sizeof card.uuid);
        for (size_t j = 0; j < hardware->n_lost; j++) {
            if (hardware->lost[j] != card.index ||
                machine_find_card(sched_machine(daemon_sched(gpus->daemon)), card.uuid) >= 0)
                continue;
            drain_as_sick(gpus, &card, &lost);
            fail_job(gpus, job, &card, &lost);
        }
    }
}

/* Blocks for a few seconds at most, for a first look. */
static void start(void *context)
{
    struct gpus *gpus = context;
    gpus->started = true;
    sched_each_running(daemon_sched(gpus->daemon), check_for_lost_cards, gpus);
    gpus_reset(gpus);
    int64_t deadline = clock_steady_ms() + FIRST_LOOK_PATIENCE_MS;
    watchers_await(gpus->watchers, deadline);
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++)
        readiness_await(gpus->readiness[vendor], deadline);
}

/* If the driver is why a job failed, the next one would fail too. */
static bool take_end(void *context, int64_t job, const struct outcome *outcome)
{
    struct gpus *gpus = context;
    const struct sched *sched = daemon_sched(gpus->daemon);
    const struct grant *grant = sched_grant(sched, job);
    ssize_t card =
        grant && grant->n_cards ? machine_find_card(sched_machine(sched), grant->cards->uuid) : -1;
    if (card >= 0 && !outcome->reason.code && outcome->exit_code != 0)
        readiness_doubt(readiness_of(gpus, (size_t)card));
    return gpu_jobs_take_end(gpus, job, outcome);
}

const char *gpus_problem(const struct gpus *gpus, size_t card)
{
    const char *uuid = card_at(gpus, card)->uuid;
    const struct drain *stored = drains_find(daemon_drains(gpus->daemon), DRAIN_CARD, uuid);
    const struct drain *passing = drains_find(&gpus->passing, DRAIN_CARD, uuid);
    return stored && stored->reason ? stored->reason : passing ? passing->reason : NULL;
}

void gpus_describe(const struct gpus *gpus, size_t card, json_t *json)
{
    const struct reading *reading = gpus_reading(gpus, card);
    json_object_set_new(json, "util",
                        reading && reading->percent >= 0 ? json_from_scaled(reading->percent, 100)
                                                         : json_null());
    json_object_set_new(json, "mem_used", json_from_figure(reading ? reading->mem : -1));
    json_object_set_new(json, "outside",
                        occupancy_outsiders_json(&gpus->cards[card].occupancy, gpus->daemon));
    json_object_set_new(json, "problem", json_from_text(gpus_problem(gpus, card)));
}

static void *create(struct daemon *daemon)
{
    struct gpus *gpus = xcalloc(1, sizeof *gpus);
    gpus->daemon = daemon;
    for (enum vendor vendor = 0; vendor < VENDOR_COUNT; vendor++)
        gpus->readiness[vendor] = readiness_new(daemon_loop(daemon), vendor, on_trial, gpus);
    gpus->rediscovery = rediscovery_new(daemon, on_rediscovery, gpus);
    gpus->watchers = watchers_new(daemon_loop(daemon), gpus->readiness, on_report, gpus);
    gpus->tick = timer_new(daemon_loop(daemon), gpu_jobs_sample, gpus);
    return gpus;
}

static void destroy(void *context)
{
    struct gpus *gpus = context;
    gpu_jobs_free(gpus);
    watchers_free(gpus->watchers);
    rediscovery_free(gpus->rediscovery);
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++)
        readiness_free(gpus->readiness[vendor]);
    timer_free(gpus->tick);
    forget_cards(gpus);
    drains_free(&gpus->passing);
    drains_free(&gpus->maintained);
    free(gpus);
}

static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct gpus *gpus = context;
    AUTO_FREE char *settings = config_gpu_settings(daemon_config(gpus->daemon));
    watchers_configure(gpus->watchers, settings);
    if (gpus->started)
        gpus_reset(gpus);
}

const struct service gpus_service = {
    .name = "gpus",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .start = start,
    .before_pass = settle,
    .after_commit = settle,
    .takes_end = take_end,
};
