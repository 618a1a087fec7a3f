#include "tools/simulate/past.h"

#include <stdio.h>

static int64_t number_at(const json_t *row, size_t position)
{
    return json_integer_value(json_array_get(row, position));
}

static int compare_jobs(const void *left, const void *right)
{
    const struct past_job *a = left, *b = right;
    return a->ready_at != b->ready_at ? (a->ready_at > b->ready_at ? 1 : -1)
                                      : (a->id > b->id) - (a->id < b->id);
}

static int read_booking(const json_t *json, struct past_booking *ret, struct error *err)
{
    struct booking *booking = &ret->booking;
    *ret = (struct past_booking){ { json_get_text(json, "name"),
                                    .made_at = json_get_int(json, "made_at"), .maker = xstrdup(""),
                                    .maintenance = json_get_string(json, "part"),
                                    .part.name = json_get_text(json, "part_name"),
                                    .repeat = (enum booking_repeat)json_get_int(json, "repeat") },
                                  json_get_int(json, "over_at") };
    for (enum drain_kind kind = DRAIN_MACHINE; kind <= DRAIN_CARD; kind++)
        if (json_member_is(json, "part", drain_kind_name(kind)))
            booking->part.kind = kind;
    JSON_FOREACH(period, json_object_get(json, "periods"))
        APPEND(booking->periods, booking->n_periods) =
            (struct period){ number_at(period, 0), number_at(period, 1) };
    booking->first = booking->n_periods ? *booking->periods : booking->first;
    return booking->maintenance
               ? 0
               : needs_from_json(json_object_get(json, "needs"), &booking->needs, err);
}

static struct outside_stretch read_outside_use(const json_t *json)
{
    struct outside_stretch use = { json_get_int(json, "uid"),
                                   .fraction = json_get_int(json, "fraction"),
                                   .started_at = json_get_int(json, "started_at"),
                                   .ended_at = json_get_int(json, "ended_at") };
    snprintf(use.project, sizeof use.project, "%s", json_get_string(json, "project") ?: "");
    snprintf(use.card, sizeof use.card, "%s", json_get_string(json, "card") ?: "");
    snprintf(use.model, sizeof use.model, "%s", json_get_string(json, "model") ?: "");
    return use;
}

int past_read(const json_t *json, struct past *ret, struct error *err)
{
    enum { ID, SUBMISSION, KIND, READY, RUN, WAITED };
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(json, "kinds"), i, item) {
        APPEND(ret->kinds, ret->n_kinds) =
            (struct past_kind){ json_get_text(item, "user"),
                                json_get_int(item, "uid"),
                                json_get_int(item, "max_running"),
                                (int)json_get_int(item, "priority"),
                                .attached = json_get_bool(item, "attached"),
                                .of_runner = json_get_bool(item, "of_runner") };
        if (needs_from_json(json_object_get(item, "needs"), &ret->kinds[i].needs, err) < 0)
            return error_result(err);
    }
    json_array_foreach(json_object_get(json, "jobs"), i, item)
        if ((size_t)number_at(item, KIND) < ret->n_kinds)
            APPEND(ret->jobs, ret->n_jobs) = (struct past_job){ number_at(item, ID),
                                                                number_at(item, SUBMISSION),
                                                                &ret->kinds[number_at(item, KIND)],
                                                                number_at(item, READY),
                                                                number_at(item, RUN),
                                                                number_at(item, WAITED) };
    if (ret->n_jobs > 1)
        qsort(ret->jobs, ret->n_jobs, sizeof *ret->jobs, compare_jobs);
    json_array_foreach(json_object_get(json, "bookings"), i, item) {
        APPEND(ret->bookings, ret->n_bookings) = (struct past_booking){ 0 };
        if (read_booking(item, &ret->bookings[i], err) < 0)
            return error_result(err);
    }
    json_array_foreach(json_object_get(json, "outside"), i, item)
        APPEND(ret->outside.items, ret->outside.count) = read_outside_use(item);
    ret->daemon_uid = json_get_int(json, "daemon_uid");
    ret->cut = json_get_bool(json, "cut");
    return 0;
}

void past_free(struct past *past)
{
    for (size_t i = 0; i < past->n_kinds; i++) {
        free(past->kinds[i].user);
        needs_free(&past->kinds[i].needs);
    }
    for (size_t i = 0; i < past->n_bookings; i++)
        booking_free(&past->bookings[i].booking);
    free(past->bookings);
    free(past->outside.items);
    free(past->kinds);
    free(past->jobs);
}
