#include "daemon/services/budgets.h"

#include <event2/event.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text/moment.h"
#include "config/prices.h"
#include "daemon/services/hooks/hooks.h"
#include "store/outside.h"
#include "tools/report/meter.h"

enum { JOBS_IN_A_SLICE = 2000, CHECK_EVERY_MS = 1000, CHECK_OUTSIDE_EVERY_MS = 10000 };
#define ALL_COUNTED INT64_MAX

/* What a project has spent in the period: on attempts that are over, on the others, and outside
 * tessel. */
struct account {
    struct budget budget;
    struct time_range period;
    int64_t ended, running, outside;
};

struct running_attempt {
    struct map_entry entry;
    struct metered metered;
};

struct budgets {
    struct daemon *daemon;
    struct event *timer;
    struct meter meter;
    struct account *accounts; /* as the machine's quotas number them */
    size_t n_accounts;
    /* When the earliest of their periods began, and the first ends; NEVER with no budgets. */
    int64_t since, turns_at;
    int64_t counted_to;         /* the accounts have the jobs up to this id */
    struct map running;         /* by job */
    struct spent_budgets spent; /* as the scheduler has it */
    int64_t outside_counted_at;
    bool has_started, has_news;
    bool has_repriced; /* the last reload has changed the cost of the past */
};

static const struct quotas *quotas_of(const struct budgets *budgets)
{
    return &sched_machine(daemon_sched(budgets->daemon))->quotas;
}

/* NULL if its project has no budget. */
static struct account *account_of(const struct budgets *budgets, const struct metered *metered)
{
    struct portion *first = metered->holding->portions;
    if (!first->note) /* the machine itself, which is first, has none */
        first->note = &budgets->accounts[MAX(
            quotas_find_project(quotas_of(budgets), metered->holding->project), 0)];
    struct account *account = first->note;
    return account->budget.amount ? account : NULL;
}

static int64_t cost_of(const struct budgets *budgets, const struct metered *metered,
                       const struct account *account)
{
    int64_t cost = 0;
    for (size_t i = 0; i < metered->holding->n_portions; i++) {
        struct figures figures;
        meter_read(&budgets->meter, metered, &metered->holding->portions[i], account->period,
                   &figures);
        cost += (int64_t)figures.of[FIGURE_COST];
    }
    return cost;
}

static void forget_running(struct budgets *budgets, struct running_attempt *running)
{
    if (!running)
        return;
    map_remove(&budgets->running, running);
    metered_free(&running->metered);
    free(running);
}

static void count_attempt(void *argument, const struct attempt_use *use)
{
    struct budgets *budgets = argument;
    struct metered metered = meter_attempt(&budgets->meter, use);
    struct account *account = account_of(budgets, &metered);
    if (account && !use->ended_at) {
        struct running_attempt *running = xmalloc(sizeof *running);
        running->metered = metered;
        map_add(&budgets->running, running, &running->metered.use.job, sizeof use->job);
        return;
    }
    if (account)
        account->ended += cost_of(budgets, &metered, account);
    metered_free(&metered);
}

static void count_outside_use(void *argument, const struct outside_stretch *stretch)
{
    struct budgets *budgets = argument;
    AUTO(metered_free) struct metered metered = meter_outside_use(&budgets->meter, stretch);
    struct account *account = account_of(budgets, &metered);
    if (account)
        account->outside += cost_of(budgets, &metered, account);
}

static void count_slice(struct budgets *budgets)
{
    struct store *store = daemon_store(budgets->daemon);
    struct id_range jobs = { budgets->counted_to + 1, budgets->counted_to + JOBS_IN_A_SLICE };
    store_each_use_of(store, jobs, budgets->since, count_attempt, budgets);
    budgets->counted_to = jobs.last < store_next_id(store) ? jobs.last : ALL_COUNTED;
}

static void forget_accounts(struct budgets *budgets)
{
    MAP_FOREACH(struct running_attempt, running, &budgets->running)
        forget_running(budgets, running);
    meter_forget(&budgets->meter);
    free(TAKE(budgets->accounts));
}

static void begin_count(struct budgets *budgets)
{
    const struct quotas *quotas = quotas_of(budgets);
    forget_accounts(budgets);
    budgets->n_accounts = quotas->n_nodes;
    budgets->accounts = xcalloc(quotas->n_nodes, sizeof *budgets->accounts);
    budgets->since = budgets->turns_at = NEVER;
    for (size_t i = 0; i < quotas->n_nodes; i++) {
        struct budget budget = quotas->nodes[i].budget;
        if (!budget.amount)
            continue;
        struct time_range period = time_unit_around(budget.per, budgets->meter.now);
        budgets->accounts[i] = (struct account){ budget, .period = period };
        budgets->since = MIN(budgets->since, period.since);
        budgets->turns_at = MIN(budgets->turns_at, period.until);
    }
    budgets->counted_to = budgets->since == NEVER ? ALL_COUNTED : 0;
    budgets->outside_counted_at = 0;
}

static void count_what_goes_on(struct budgets *budgets)
{
    int64_t now = budgets->meter.now;
    bool with_outside =
        budgets->since != NEVER && now - budgets->outside_counted_at >= CHECK_OUTSIDE_EVERY_MS;
    for (struct account *it = budgets->accounts; it != budgets->accounts + budgets->n_accounts;
         it++) {
        it->running = 0;
        it->outside = with_outside ? 0 : it->outside;
    }
    MAP_FOREACH(struct running_attempt, running, &budgets->running) {
        struct account *account = account_of(budgets, &running->metered);
        account->running += cost_of(budgets, &running->metered, account);
    }
    if (with_outside) {
        store_each_outside_use(daemon_store(budgets->daemon), budgets->since, now,
                               count_outside_use, budgets);
        budgets->outside_counted_at = now;
        meter_forget(&budgets->meter); /* or they would pile up */
    }
}

static int64_t spent_by(const struct account *account)
{
    return account->ended + account->running + account->outside;
}

static const struct spent_budget *find_spent(const struct spent_budgets *list, const char *project)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].project, project) == 0)
            return &list->items[i];
    return NULL;
}

static void announce(struct daemon *daemon, const struct spent_budget *item)
{
    AUTO_FREE char *text =
        xasprintf("the project %s has spent its budget, and can only borrow until %s",
                  item->project, item->renewal.text);
    log_line("%s", text);
    hooks_raise(daemon, "budget_spent", item->project, text,
                json_pack("{ss}", "project", item->project));
}

static void tell_scheduler(struct budgets *budgets)
{
    struct spent_budgets spent = { 0 };
    bool has_changed = false;
    for (size_t i = 0; i < budgets->n_accounts; i++) {
        const struct account *account = &budgets->accounts[i];
        if (!account->budget.amount || spent_by(account) < account->budget.amount)
            continue;
        struct spent_budget item = { .renewal = format_moment(account->period.until) };
        snprintf(item.project, sizeof item.project, "%s", quotas_of(budgets)->nodes[i].name);
        APPEND(spent.items, spent.count) = item;
        const struct spent_budget *told = find_spent(&budgets->spent, item.project);
        if (!told || strcmp(told->renewal.text, item.renewal.text) != 0) {
            announce(budgets->daemon, &item);
            has_changed = true;
        }
    }
    for (size_t i = 0; i < budgets->spent.count; i++)
        if (!find_spent(&spent, budgets->spent.items[i].project))
            hooks_clear(budgets->daemon, "budget_spent", budgets->spent.items[i].project);
    has_changed |= spent.count != budgets->spent.count;
    free(budgets->spent.items);
    budgets->spent = spent;
    if (has_changed)
        daemon_tell(budgets->daemon, (struct sched_event){ EVENT_BUDGETS, .spent = &spent });
}

/* While a count is under way, the scheduler goes by the last. */
static void check(struct budgets *budgets)
{
    int64_t now = budgets->meter.now = clock_wall_ms();
    budgets->has_news = false;
    if (now >= budgets->turns_at)
        begin_count(budgets);
    for (bool more = true; more && budgets->counted_to != ALL_COUNTED; more = !budgets->has_started)
        count_slice(budgets);
    if (budgets->counted_to == ALL_COUNTED) {
        count_what_goes_on(budgets);
        tell_scheduler(budgets);
    }
    int64_t rest_ms = budgets->counted_to != ALL_COUNTED ? 1
                      : map_count(&budgets->running)     ? CHECK_EVERY_MS
                                                         : CHECK_OUTSIDE_EVERY_MS;
    struct timeval delay = clock_timeval(MIN(rest_ms, budgets->turns_at - now));
    if (budgets->turns_at != NEVER)
        event_add(budgets->timer, &delay);
}

static void on_timer(evutil_socket_t unused, short what, void *budgets)
{
    (void)unused, (void)what;
    check(budgets);
}

bool budgets_refresh(struct daemon *daemon)
{
    struct budgets *budgets = daemon_service(daemon, &budgets_service);
    budgets->outside_counted_at = 0;
    check(budgets);
    return budgets->counted_to == ALL_COUNTED;
}

json_t *budget_json(const struct daemon *daemon, size_t node)
{
    const struct budgets *budgets = daemon_service(daemon, &budgets_service);
    const struct account *account = &budgets->accounts[node];
    if (!account->budget.amount)
        return json_null();
    bool is_known = budgets->counted_to == ALL_COUNTED;
    int64_t amount = account->budget.amount, spent = spent_by(account);
    return json_pack(
        "{so ss so so so sb so so}", "amount", json_from_scaled(amount, MONEY_SCALE), "per",
        time_unit_names[account->budget.per], "currency",
        json_from_text(daemon_config(daemon)->prices.currency), "spent",
        is_known ? json_from_scaled(spent, MONEY_SCALE) : json_null(), "left",
        is_known ? json_from_scaled(MAX(amount - spent, 0), MONEY_SCALE) : json_null(), "exhausted",
        find_spent(&budgets->spent, quotas_of(budgets)->nodes[node].name) != NULL, "since",
        json_from_time(account->period.since), "renews_at", json_from_time(account->period.until));
}

struct change {
    struct budgets *budgets;
    int attempt;
};

static void count_changed(void *argument, const struct attempt_use *use)
{
    const struct change *change = argument;
    if (use->attempt == change->attempt)
        count_attempt(change->budgets, use);
}

static void on_action(void *context, const struct action *action)
{
    struct budgets *budgets = context;
    enum action_kind kind = action->kind;
    /* At ACTION_START the job's row does not yet have the attempt, so its cards would be missed. */
    bool runs = kind == ACTION_RECORD && action->state == JOB_RUNNING;
    if (budgets->since == NEVER || action->id > budgets->counted_to ||
        (!runs && kind != ACTION_PREPARED && kind != ACTION_PAUSE && kind != ACTION_RESUME &&
         kind != ACTION_EVICT && kind != ACTION_CLOSE_ATTEMPT && kind != ACTION_DROP_ATTEMPT))
        return;
    forget_running(budgets, map_find_id(&budgets->running, action->id));
    store_each_use_of(daemon_store(budgets->daemon), (struct id_range){ action->id, action->id },
                      budgets->since, count_changed, &(struct change){ budgets, action->attempt });
    /* An end is counted before the next job can start, and a first start sets the timer going. */
    budgets->has_news |= kind == ACTION_CLOSE_ATTEMPT || map_count(&budgets->running) == 1;
}

static void check_news(void *context)
{
    struct budgets *budgets = context;
    if (budgets->has_news && budgets->counted_to == ALL_COUNTED)
        check(budgets);
}

static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct budgets *budgets = context;
    const struct config *config = daemon_config(budgets->daemon);
    AUTO_JSON json_t *prices = config_prices(config);
    budgets->meter.now = clock_wall_ms();
    budgets->has_repriced =
        prices && store_set_prices(budgets->meter.store, prices, config_prices_since(config),
                                   budgets->meter.now);
    begin_count(budgets);
    meter_load_prices(&budgets->meter);
    check(budgets);
    budgets->has_started = true;
}

static void add_warnings(const void *context, json_t *warnings)
{
    const struct budgets *budgets = context;
    if (budgets->has_repriced)
        json_array_append_new(
            warnings,
            json_sprintf("as prices.since says, these prices now also hold for the past, from %s",
                         format_moment(config_prices_since(daemon_config(budgets->daemon))).text));
}

static void *create(struct daemon *daemon)
{
    struct budgets *budgets = xmalloc(sizeof *budgets);
    *budgets = (struct budgets){ daemon, evtimer_new(daemon_loop(daemon), on_timer, budgets),
                                 .meter = { .store = daemon_store(daemon) } };
    return budgets;
}

static void destroy(void *context)
{
    struct budgets *budgets = context;
    forget_accounts(budgets);
    meter_free(&budgets->meter);
    event_free(budgets->timer);
    free(budgets->spent.items);
    free(budgets);
}

const struct service budgets_service = {
    .name = "budgets",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .before_pass = check_news,
    .on_action = on_action,
    .after_commit = check_news,
    .add_warnings = add_warnings,
};
