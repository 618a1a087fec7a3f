/* What one plan hands to the next, as part of a memo. */
#include "sched/calendar/calendar.h"

static json_t *time_to_json(int64_t time, int64_t at)
{
    return time == NEVER ? json_null() : json_integer(time - at);
}

static int64_t time_at(const json_t *array, size_t index, int64_t at, int64_t otherwise)
{
    return json_is_integer(json_array_get(array, index)) ? at + integer_at(array, index)
                                                         : otherwise;
}

json_t *calendar_to_memo(const struct sched *sched, int64_t at)
{
    const struct calendar_state *calendar = sched->calendar;
    json_t *memo = json_object();
    for (size_t i = 0; i < calendar->n_holders; i++) {
        const struct holder *it = &calendar->holders[i];
        memo_add_row(
            memo, "holders",
            json_pack("[I I i]", (json_int_t)it->id, (json_int_t)(it->since - at), it->promised));
    }
    for (size_t i = 0; i <= sched->n_resources; i++) {
        const struct lapse_timer *it = &calendar->lapse_timers[i];
        if (it->since != NEVER || it->lapsed_until)
            memo_add_row(memo, "timers",
                         json_pack("[I o o i]", (json_int_t)i, time_to_json(it->since, at),
                                   time_to_json(it->lapsed_until ?: NEVER, at), it->doublings));
    }
    for (size_t i = 0; i < calendar->n_passings; i++) {
        const struct passing *it = &calendar->passings[i];
        memo_add_row(memo, "passings",
                     json_pack("[I I I I I]", (json_int_t)it->job, (json_int_t)it->user,
                               (json_int_t)it->turns, (json_int_t)(it->since - at),
                               (json_int_t)it->turn_ms));
    }
    for (size_t i = 0; i < calendar->n_obstructions; i++) {
        const struct obstruction *it = &calendar->obstructions[i];
        memo_add_row(memo, "obstructions",
                     json_pack("[I o]", (json_int_t)it->job, time_to_json(it->cleared_at, at)));
    }
    return memo;
}

void calendar_recall(struct sched *sched, const json_t *value, int64_t at)
{
    struct calendar_state *calendar = own_calendar(sched);
    calendar->recalled_at = sched->now;
    JSON_FOREACH(row, json_object_get(value, "holders"))
        if (calendar->n_holders < RESERVATIONS_MAX)
            calendar->holders[calendar->n_holders++] =
                (struct holder){ integer_at(row, 0), at + integer_at(row, 1), integer_at(row, 2) };
    JSON_FOREACH(row, json_object_get(value, "timers"))
        calendar->lapse_timers[(size_t)integer_at(row, 0) % VECTOR_MAX] =
            (struct lapse_timer){ time_at(row, 1, at, NEVER), time_at(row, 2, at, 0),
                                  .doublings = (int)integer_at(row, 3) };
    JSON_FOREACH(row, json_object_get(value, "obstructions"))
        APPEND(calendar->obstructions, calendar->n_obstructions) =
            (struct obstruction){ integer_at(row, 0), time_at(row, 1, at, NEVER) };
    JSON_FOREACH(row, json_object_get(value, "passings"))
        APPEND(calendar->passings, calendar->n_passings) =
            (struct passing){ integer_at(row, 0), integer_at(row, 1), integer_at(row, 2),
                              at + integer_at(row, 3), integer_at(row, 4) };
}
