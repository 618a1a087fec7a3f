#include "tools/simulate/spending.h"

#include <math.h>

#include "config/prices.h"

struct purse {
    int64_t hourly;
    double paid; /* in this period */
    int64_t renewal;
    bool spent;
};

struct spending spending_begin(const struct config *config, const struct quotas *quotas)
{
    struct purse *purses = xcalloc(quotas->n_nodes, sizeof *purses);
    return (struct spending){ quotas, config_prices(config), purses, 0 };
}

void spending_free(struct spending *spending)
{
    json_decref(spending->prices);
    free(spending->purses);
}

void spending_add_rate(struct spending *spending, size_t project, int64_t hourly)
{
    spending->purses[project].hourly += hourly;
}

static int64_t next_change(const struct spending *spending, size_t project)
{
    const struct purse *purse = &spending->purses[project];
    if (purse->spent)
        return purse->renewal;
    if (!purse->hourly)
        return NEVER;
    double left = (double)spending->quotas->nodes[project].budget.amount - purse->paid;
    double ms = ceil(left * (double)HOUR_MS / (double)purse->hourly);
    return spending->now + (int64_t)MIN(MAX(ms, 1), (double)(purse->renewal - spending->now));
}

int64_t spending_next_change(const struct spending *spending)
{
    int64_t next = NEVER;
    for (size_t i = 0; spending->prices && i < spending->quotas->n_nodes; i++)
        if (spending->quotas->nodes[i].budget.amount)
            next = MIN(next, next_change(spending, i));
    return next;
}

/* Returns whether that has spent the budget, or renewed a spent one. */
static bool pay(struct purse *purse, struct budget budget, int64_t since, int64_t now)
{
    purse->paid += (double)purse->hourly * (double)(now - since) / (double)HOUR_MS;
    if (now >= purse->renewal) {
        purse->renewal = time_unit_around(budget.per, now).until;
        purse->paid = 0;
    }
    bool was_spent = purse->spent;
    purse->spent = purse->paid >= (double)budget.amount;
    return purse->spent != was_spent;
}

bool spending_advance(struct spending *spending, int64_t now, struct spent_budgets *ret)
{
    const struct quota_node *nodes = spending->quotas->nodes;
    bool changed = false;
    for (size_t i = 0; spending->prices && i < spending->quotas->n_nodes; i++)
        if (nodes[i].budget.amount)
            changed |= pay(&spending->purses[i], nodes[i].budget, spending->now, now);
    spending->now = now;
    *ret = (struct spent_budgets){ 0 };
    for (size_t i = 0; changed && i < spending->quotas->n_nodes; i++) {
        struct spent_budget spent = { 0 };
        snprintf(spent.project, sizeof spent.project, "%s", nodes[i].name);
        if (spending->purses[i].spent)
            APPEND(ret->items, ret->count) = spent;
    }
    return changed;
}
