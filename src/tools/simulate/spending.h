/* spending.h - what each project spends of its budget in a replay. Times never go back. */
#pragma once

#include "config/config.h"
#include "sched/sched.h"

struct spending {
    const struct quotas *quotas;
    json_t *prices;
    struct purse *purses; /* for each of the quotas' nodes */
    int64_t now;
};

struct spending spending_begin(const struct config *config, const struct quotas *quotas);
void spending_free(struct spending *spending);

/* From now on the project pays so much more for each hour, or less. */
void spending_add_rate(struct spending *spending, size_t project, int64_t hourly);
/* When the next budget is spent or renewed, at the present rates; may be NEVER. */
int64_t spending_next_change(const struct spending *spending);
/* Moves on to a time that is no later than that. If there is a change, it returns true, and gives
 * the projects that have now spent their budgets, whose `items` the caller frees. */
bool spending_advance(struct spending *spending, int64_t now, struct spent_budgets *ret);
