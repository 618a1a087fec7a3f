#include "gitlab/runner/poller.h"

#include <poll.h>

#include "base/clock.h"
#include "base/log.h"
#include "gitlab/runner/accepted.h"
#include "gitlab/runner/plan.h"

static int64_t count_waiting(struct poller *poller, json_t *ids)
{
    AUTO_JSON json_t *listed = NULL;
    struct error ignored;
    if (json_array_size(ids))
        client_call(poller->client, "list",
                    json_pack("{s{sO s[ss]} sb}", "select", "ids", ids, "states", "pending", "held",
                              "brief", true),
                    &listed, &ignored);
    return (int64_t)json_array_size(json_object_get(listed, "jobs"));
}

bool poller_has_space(struct poller *poller)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_JSON json_t *unstarted = json_array();
    int64_t unfinished = 0, limit = json_get_int(poller->runner, "limit");
    accepted_list(json_get_string(poller->runner, "name"), &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_JSON json_t *notes = accepted_read_notes(names.items[i]);
        unfinished += !json_object_get(notes, "result") && !json_object_get(notes, "closed");
        if (!json_object_get(notes, "started"))
            json_array_append(unstarted, json_object_get(notes, "job"));
    }
    poller->waiting = count_waiting(poller, unstarted);
    poller->running = MAX(unfinished - poller->waiting, 0);
    if (poller->waiting)
        poller->had_room_at = clock_steady_ms();
    if (limit && unfinished >= limit)
        snprintf(poller->note, sizeof poller->note, "is at its limit");
    else if (poller->waiting >= json_get_int(poller->runner, "max_waiting"))
        snprintf(poller->note, sizeof poller->note,
                 "takes no more until one of its waiting jobs starts");
    else
        return true;
    return false;
}

static int send_status(struct poller *poller, struct error *err)
{
    AUTO_JSON json_t *status = json_pack(
        "{so so so so sI sI}", "problem", json_from_text(*poller->problem ? poller->problem : NULL),
        "note", json_from_text(*poller->note ? poller->note : NULL), "needs",
        plan_class_needs(poller->runner, NULL), "contacted_at",
        json_from_time(poller->contacted_at), "running", (json_int_t)poller->running, "waiting",
        (json_int_t)poller->waiting);
    const json_t *name = json_object_get(poller->runner, "name");
    if (json_equal(status, poller->last_status))
        return 0;
    if (*poller->problem && !json_member_is(poller->last_status, "problem", poller->problem))
        log_line("the runner %s: %s", json_string_value(name), poller->problem);
    json_decref(poller->last_status);
    poller->last_status = json_incref(status);
    return client_call(poller->client, "serve",
                       json_pack("{sO sO}", "runner", name, "status", status), NULL, err);
}

static bool must_stop(const struct poller *poller)
{
    return poll(&(struct pollfd){ .fd = poller->stop, .events = POLLIN }, 1, 0) != 0;
}

static int await_lease(struct poller *poller, struct error *err)
{
    int64_t until = MAX(poller->offer_at, poller->quiet_until);
    for (;;) {
        AUTO_JSON json_t *event = NULL;
        int got = client_next_event(poller->client, 0, &event, err);
        if (got < 0 || must_stop(poller))
            return MIN(got, 0);
        if (json_member_is(event, "event", "lease"))
            return offers_use_lease(poller, json_get_int(event, "offer"), err);
        struct pollfd fds[] = { { client_socket(poller->client), POLLIN, 0 },
                                { poller->stop, POLLIN, 0 } };
        if (!got && poll(fds, COUNT_OF(fds), clock_timeout_until(until)) == 0)
            return 0;
    }
}

static int poll_once(struct poller *poller, struct error *err)
{
    if (clock_steady_ms() >= MAX(poller->offer_at, poller->quiet_until)) {
        poller->offer_at = clock_steady_ms() + poller->interval_ms;
        *poller->note = '\0';
        bool ready = poller->token >= 0 && contact_check_token(poller);
        bool may_take = poller_has_space(poller) && ready; /* it counts jobs, so it goes first */
        int result = may_take ? offers_reconcile(poller, err) : offers_withdraw_all(poller, err);
        if (result < 0 || (may_take && offers_consider_starving(poller, err) < 0))
            return error_result(err);
    }
    return send_status(poller, err) ?: await_lease(poller, err);
}

void poller_run(struct poller *poller)
{
    struct error err;
    poller->http.runner = poller->runner;
    poller->interval_ms = json_get_scaled(poller->runner, "check_interval", SECOND_MS);
    poller->had_room_at = clock_steady_ms();
    poller->skipped = json_object();
    int result = client_open_here(&poller->client, &err) ?: send_status(poller, &err);
    while (result == 0 && !must_stop(poller))
        result = poll_once(poller, &err);
    if (result < 0 && err.code != ECONNRESET)
        log_line("the runner %s stops: %s", json_get_string(poller->runner, "name"), err.text);
    client_close(poller->client);
}
