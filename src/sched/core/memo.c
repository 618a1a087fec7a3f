/* Hands memos back to the parts that made them, and keeps the memo of the plan. */
#include "sched/core/core.h"

#define PLAN_KEY "plan:"

static void recall_plan(struct sched *sched, const char *name, const struct memo *memo)
{
    (void)name;
    calendar_recall(sched, memo->value, memo->at);
    json_decref(sched->plan);
    sched->plan = json_incref(memo->value);
    sched->plan_at = memo->at;
}

void memo_recall(struct sched *sched, const struct memo *memo)
{
    static const struct {
        const char *prefix;
        void (*recall)(struct sched *sched, const char *name, const struct memo *memo);
    } parts[] = {
        { "project:", recent_recall },    { "shape:", shapes_recall },
        { "kind:", history_recall_kind }, { "user:", history_recall_user },
        { "size:", history_recall_size }, { PLAN_KEY, recall_plan },
        { "booking:", room_recall },
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strncmp(memo->key, parts[i].prefix, strlen(parts[i].prefix)) == 0)
            parts[i].recall(sched, memo->key + strlen(parts[i].prefix), memo);
}

static void add_rights(const struct sched *sched, const struct run *list, json_t *plan)
{
    for (const struct run *run = list; run; run = run->next)
        if (run->right && (run->claim || run->epoch == sched->epoch))
            memo_add_row(plan, "rights", json_pack("[I i]", (json_int_t)run->job->id, run->right));
}

void memo_save(struct sched *sched)
{
    shapes_remember(sched);
    json_t *plan = calendar_to_memo(sched, sched->plan_at);
    add_rights(sched, sched->place->runs, plan);
    add_rights(sched, sched->place->claims, plan);
    for (const struct run *run = sched->place->n_cut ? sched->place->runs : NULL; run;
         run = run->next)
        if (run->cut_ms)
            memo_add_row(plan, "cuts",
                         json_pack("[I I]", (json_int_t)run->job->id, (json_int_t)run->cut_ms));
    if (sched->plan ? !json_equal(plan, sched->plan) : json_object_size(plan) > 0)
        remember(sched, PLAN_KEY, sched->plan_at, json_incref(plan));
    json_decref(sched->plan);
    sched->plan = plan;
}

static int64_t figure_of(const struct sched *sched, const char *key, int64_t id)
{
    JSON_FOREACH(row, json_object_get(sched->plan, key))
        if (integer_at(row, 0) == id)
            return integer_at(row, 1);
    return 0;
}

enum right memo_right_of(const struct sched *sched, int64_t id)
{
    return (enum right)figure_of(sched, "rights", id);
}

int64_t memo_cut_of(const struct sched *sched, int64_t id)
{
    return figure_of(sched, "cuts", id);
}
