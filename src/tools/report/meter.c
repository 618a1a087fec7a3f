#include "tools/report/meter.h"

#include <inttypes.h>
#include <string.h>

#include "match/price_list.h"

static void forget_prices(struct meter *meter)
{
    while (meter->n_lists)
        json_decref(meter->lists[--meter->n_lists].prices);
    free(TAKE(meter->lists));
}

void meter_load_prices(struct meter *meter)
{
    forget_prices(meter);
    AUTO_JSON json_t *history = store_load_prices(meter->store);
    JSON_FOREACH(it, history) {
        int64_t since = json_get_int(it, "since");
        if (meter->n_lists)
            meter->lists[meter->n_lists - 1].range.until = since;
        APPEND(meter->lists, meter->n_lists) =
            (struct price_list){ { since, NEVER }, json_incref(json_object_get(it, "prices")) };
    }
}

static void holding_free(struct holding *holding)
{
    for (size_t i = 0; i < holding->n_portions; i++) {
        free(holding->portions[i].model);
        free(holding->portions[i].rates);
    }
    free(holding->portions);
    free(holding->key);
    free(holding->user);
    free(holding->project);
    free(holding);
}

static void forget_all(struct map *holdings)
{
    MAP_FOREACH(struct holding, holding, holdings) {
        map_remove(holdings, holding);
        holding_free(holding);
    }
}

void meter_forget(struct meter *meter)
{
    forget_all(&meter->holdings);
    forget_all(&meter->outside_holdings);
}

void meter_free(struct meter *meter)
{
    meter_forget(meter);
    forget_prices(meter);
}

static struct portion *find_portion(struct holding *holding, const char *model)
{
    for (size_t i = 0; i < holding->n_portions; i++)
        if (strcmp(holding->portions[i].model, model) == 0)
            return &holding->portions[i];
    APPEND(holding->portions, holding->n_portions) =
        (struct portion){ xstrdup(model), .unpriced_since = NEVER };
    return &holding->portions[holding->n_portions - 1];
}

/* While a card had no price, it takes the next that it was given. */
static void set_rates(const struct meter *meter, struct portion *portion)
{
    int64_t card = -1;
    portion->rates = xcalloc(meter->n_lists, sizeof *portion->rates);
    for (size_t i = meter->n_lists; i--;) {
        const json_t *prices = meter->lists[i].prices;
        int64_t own = *portion->model ? price_of_card(prices, portion->model) : 0;
        card = own >= 0 ? own : card;
        portion->rates[i][KIND_CPU] = price_of_cpus(prices, portion->held[KIND_CPU]);
        portion->rates[i][KIND_MEM] = price_of_mem(prices, portion->held[KIND_MEM]);
        portion->rates[i][KIND_GPU] = (double)MAX(card, 0) * portion->held[KIND_GPU];
        if (card < 0)
            portion->unpriced_since = meter->lists[i].range.since;
    }
}

static struct holding *read_label(const struct meter *meter, const struct attempt_use *use)
{
    AUTO_JSON json_t *label = store_load_label(meter->store, use);
    const json_t *needs = json_object_get(label, "needs"), *cards = json_object_get(label, "cards");
    struct holding *holding = xmalloc(sizeof *holding);
    *holding = (struct holding){
        .label = use->label,
        .user = json_get_text(label, "user") ?: xstrdup(""),
        .project = xstrdup(json_get_string(needs, "project") ?: DEFAULT_PROJECT),
    };
    JSON_FOREACH(card, cards) {
        struct portion *portion =
            find_portion(holding, card_name_without_maker(json_get_string(card, "model") ?: "?"));
        portion->weight++;
        portion->held[KIND_GPU] += json_get_real(card, "share");
    }
    if (!holding->n_portions)
        find_portion(holding, "")->weight = 1;
    for (struct portion *it = holding->portions; it != holding->portions + holding->n_portions;
         it++) {
        it->weight /= (double)MAX(json_array_size(cards), 1);
        it->held[KIND_CPU] = it->weight * json_get_real(needs, "cpus");
        it->held[KIND_MEM] = it->weight * (double)json_get_int(needs, "mem");
        if (!json_get_string(needs, "on")) /* the prices are this machine's */
            set_rates(meter, it);
    }
    return holding;
}

struct metered meter_attempt(struct meter *meter, const struct attempt_use *use)
{
    struct metered metered = { *use, map_find_id(&meter->holdings, use->label),
                               .owns_holding = !use->label };
    if (!metered.holding) {
        metered.holding = read_label(meter, use);
        if (use->label)
            map_add(&meter->holdings, metered.holding, &metered.holding->label, sizeof use->label);
    }
    if (use->paused_ms)
        metered.pauses = store_load_pauses(meter->store, use);
    return metered;
}

struct metered meter_outside_use(struct meter *meter, const struct outside_stretch *stretch)
{
    AUTO_FREE char *key = xasprintf("%s\n%s\n%s\n%" PRId64, stretch->user, stretch->project,
                                    stretch->model, stretch->fraction);
    struct holding *holding = map_find(&meter->outside_holdings, key, strlen(key));
    if (!holding) {
        holding = xmalloc(sizeof *holding);
        *holding = (struct holding){ .key = TAKE(key),
                                     .user = xstrdup(stretch->user),
                                     .project = xstrdup(stretch->project) };
        struct portion *portion = find_portion(holding, card_name_without_maker(stretch->model));
        portion->held[KIND_GPU] = (double)stretch->fraction / WHOLE_CARD;
        set_rates(meter, portion);
        map_add(&meter->outside_holdings, holding, holding->key, strlen(holding->key));
    }
    return (struct metered){ { .started_at = stretch->started_at,
                               .ended_at = stretch->ended_at,
                               .cpu_ms = -1,
                               .mem_mean = -1,
                               .mem_peak = -1,
                               .gpu_permille = -1 },
                             .holding = holding };
}

void metered_free(struct metered *metered)
{
    if (metered->owns_holding)
        holding_free(metered->holding);
    free(metered->pauses.items);
}

static int64_t end_of(const struct meter *meter, const struct metered *metered)
{
    return MAX(metered->use.ended_at ?: meter->now, metered->use.started_at);
}

struct time_range meter_life(const struct meter *meter, const struct metered *metered)
{
    int64_t started_at = metered->use.started_at;
    return (struct time_range){ started_at, MAX(end_of(meter, metered), started_at + 1) };
}

static int64_t mem_used(const struct attempt_use *use)
{
    return use->mem_mean >= 0 ? use->mem_mean : use->mem_peak;
}

bool metered_has_figure(const struct metered *metered, enum kind kind)
{
    const struct attempt_use *use = &metered->use;
    return (kind == KIND_CPU   ? use->cpu_ms
            : kind == KIND_MEM ? mem_used(use)
                               : use->gpu_permille) >= 0;
}

/* How long it has run by a moment of its life. Pauses whose times were not kept count as even. */
static double run_ms_by(const struct metered *metered, int64_t end, int64_t at)
{
    const struct attempt_use *use = &metered->use;
    int64_t held = at - use->started_at, paused = use->paused_at ? MAX(at - use->paused_at, 0) : 0,
            untimed = use->paused_ms;
    for (size_t i = 0; i < metered->pauses.count; i++) {
        struct time_range pause = metered->pauses.items[i];
        paused += MAX(MIN(pause.until, at) - pause.since, 0);
        untimed -= pause.until - pause.since;
    }
    double spread =
        untimed > 0 && held ? (double)untimed * (double)held / (double)(end - use->started_at) : 0;
    return MAX((double)(held - paused) - spread, 0);
}

static void add_costs(const struct meter *meter, const struct metered *metered,
                      const struct portion *portion, int64_t end, int64_t at, double *costs)
{
    for (size_t i = 0; portion->rates && i < meter->n_lists; i++) {
        int64_t from = MAX(meter->lists[i].range.since, metered->use.started_at),
                to = MIN(meter->lists[i].range.until, at);
        if (from >= to)
            continue;
        double run_ms = run_ms_by(metered, end, to) - run_ms_by(metered, end, from);
        for (enum kind kind = 0; kind < KINDS; kind++)
            costs[kind] += portion->rates[i][kind] *
                           (kind == KIND_CPU ? run_ms : (double)(to - from)) / HOUR_MS;
    }
}

static __int128 nearest(double value)
{
    return value < 0x1p62 ? (int64_t)(value + 0.5) : (__int128)value;
}

/* The readings at a moment after its start. */
static void read_at(const struct meter *meter, const struct metered *metered,
                    const struct portion *portion, int64_t at, struct figures *ret)
{
    const struct attempt_use *use = &metered->use;
    int64_t end = end_of(meter, metered);
    at = MIN(at, end);
    double held_ms = (double)(at - use->started_at), run_ms = run_ms_by(metered, end, at),
           whole_run_ms = run_ms_by(metered, end, end);
    const double allocated[KINDS] = { portion->held[KIND_CPU] * run_ms,
                                      portion->held[KIND_MEM] * held_ms / SECOND_MS,
                                      portion->held[KIND_GPU] * held_ms };
    const double used[KINDS] = {
        portion->weight * (double)use->cpu_ms * (whole_run_ms > 0 ? run_ms / whole_run_ms : 1),
        portion->weight * (double)mem_used(use) * held_ms / SECOND_MS,
        allocated[KIND_GPU] * (double)use->gpu_permille / 1000,
    };
    double costs[KINDS] = { 0 }, cost = 0, wasted_cost = 0, waste_us = 0;
    add_costs(meter, metered, portion, end, at, costs);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        bool measured = metered_has_figure(metered, kind);
        double idle = measured ? allocated[kind] - used[kind] : 0;
        ret->of[FIGURE_ALLOCATED + kind] = nearest(allocated[kind]);
        ret->of[FIGURE_USED + kind] = measured ? nearest(used[kind]) : 0;
        cost += costs[kind];
        if (idle > 0)
            wasted_cost += costs[kind] * idle / allocated[kind];
        if (idle > 0 && meter->machine[kind] > 0)
            waste_us += (kind == KIND_MEM ? 1e6 : 1e3) * idle / meter->machine[kind];
    }
    ret->of[FIGURE_RUN] = nearest(portion->weight * run_ms);
    ret->of[FIGURE_WASTE] = nearest(waste_us / (meter->machine[KIND_GPU] > 0 ? KINDS : KINDS - 1));
    ret->of[FIGURE_COST] = nearest(cost);
    ret->of[FIGURE_WASTED_COST] = nearest(wasted_cost);
}

void meter_read(const struct meter *meter, const struct metered *metered,
                const struct portion *portion, struct time_range range, struct figures *ret)
{
    if (range.until <= metered->use.started_at) {
        *ret = (struct figures){ 0 };
        return;
    }
    read_at(meter, metered, portion, range.until, ret);
    if (range.since <= metered->use.started_at)
        return;
    struct figures before;
    read_at(meter, metered, portion, range.since, &before);
    for (enum figure figure = 0; figure < FIGURES; figure++)
        ret->of[figure] -= before.of[figure];
}
