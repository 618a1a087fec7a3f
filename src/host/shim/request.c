#include "host/shim/request.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"

enum {
    CHECK_MS = 10,
    /* For the rest of a pipeline to finish unasked, and for a launcher to report on its ranks. */
    LINGER_MS = 200,
    LAUNCHER_LINGER_MS = 3000,
    /* A signal that is blocked and stays pending for this long is not being waited for. */
    PENDING_PROOF_MS = 50,
    WEIGH_AT_LEAST_MS = 500,
    /* In ticks and wakings, more than an idle worker shows. */
    BUSY_ACTIVITY = 5,
};

void request_signal(const struct request *request, const struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++) {
        struct process_id id = processes->items[i].id;
        if (request->only_user < 0 || process_user(id.pid) == request->only_user)
            process_signal(id, request->occasion.signal);
    }
}

static void hold_launchers(struct request *request, bool hold)
{
    const struct processes *launchers = &request->last.launchers;
    for (size_t i = 0; hold != request->holds_launchers && i < launchers->count; i++)
        process_signal(launchers->items[i].id, hold ? SIGSTOP : SIGCONT);
    request->holds_launchers = hold;
}

/* An interpreter gives up its handlers well before it is gone, and so before a launcher can tell.
 */
static bool one_is_exiting(const struct request *request)
{
    for (size_t i = 0; i < request->last.awaited.count; i++) {
        struct process_id id = request->last.awaited.items[i].id;
        struct process_status status = process_read_status(id.pid);
        if (!((status.caught | status.ignored) & signal_bit(request->occasion.signal)) ||
            !process_exists(id))
            return true;
    }
    return false;
}

static void send_round(struct request *request, const struct processes *job)
{
    hold_launchers(request, false);
    struct recipients chosen = recipients_choose(job, request->occasion);
    recipients_free(&request->last);
    request->last = chosen;
    request_signal(request, &chosen.asked);
    request->ignored &= chosen.all_ignore || !chosen.asked.count;
    for (size_t i = 0; request->ignored && i < chosen.awaited.count; i++)
        request->unsure |= !(process_read_status(chosen.awaited.items[i].id.pid).ignored &
                             signal_bit(request->occasion.signal));
    request->asked_at = request->check_at = clock_steady_ms();
    request->next_round_at = NEVER;
    request->weigh_at = 0;
}

void request_make(struct request *request, const struct processes *job, struct occasion occasion,
                  int64_t only_user)
{
    request_free(request);
    *request = (struct request){ occasion, only_user, .ignored = occasion.must_stop && job->count };
    send_round(request, job);
}

/* With whatever they have started since. What a handler has started is left alone: it may be
 * copying the checkpoint. */
static void ask_the_spared(struct request *request)
{
    AUTO(processes_free) struct processes rest = { 0 };
    const struct processes *spared = &request->last.spared;
    struct process process;
    for (size_t i = 0; i < spared->count; i++)
        if (process_find(spared->items[i].id, &process))
            APPEND(rest.items, rest.count) = process;
    for (size_t i = 0; i < rest.count; i++) {
        AUTO(processes_free) struct processes children = { 0 };
        process_list_children(&rest.items[i], &children);
        for (size_t j = 0; j < children.count; j++)
            if (!processes_have(spared, children.items[j].id.pid) &&
                !processes_have(&request->last.asked, children.items[j].id.pid))
                APPEND(rest.items, rest.count) = children.items[j];
    }
    request->occasion.again = true;
    send_round(request, &rest);
}

/* A program may block a signal in order to take it with sigwait() or a signalfd. */
static void check_still_ignored(struct request *request)
{
    bool seen = false;
    for (size_t i = 0; i < request->last.awaited.count; i++) {
        struct process_id id = request->last.awaited.items[i].id;
        struct process_status status = process_read_status(id.pid);
        if (!process_exists(id))
            continue;
        seen = true;
        if (!((status.ignored | status.pending) & signal_bit(request->occasion.signal)))
            request->ignored = false;
    }
    if (seen && clock_steady_ms() - request->asked_at >= PENDING_PROOF_MS)
        request->unsure = false;
}

static int64_t activity_of(const struct processes *list, bool with_wakings)
{
    int64_t sum = 0;
    struct process process;
    for (size_t i = 0; i < list->count; i++)
        if (process_find(list->items[i].id, &process))
            sum +=
                process.cpu_ticks + (with_wakings ? process_read_status(process.id.pid).sleeps : 0);
    return sum;
}

/* As a parent does that has the same handler as its children, and passes nothing on. The first
 * verdict comes halfway to the kill. */
static bool awaited_only_wait(struct request *request, int64_t kill_at)
{
    int64_t span = MAX((kill_at - request->asked_at) / 4, WEIGH_AT_LEAST_MS);
    if (clock_steady_ms() - span < (request->weigh_at ?: request->asked_at))
        return false;
    int64_t ticks = activity_of(&request->last.awaited, false);
    int64_t activity = activity_of(&request->last.spared, true);
    bool wait = request->weigh_at && ticks == request->awaited_ticks &&
                activity - request->spared_activity >= BUSY_ACTIVITY;
    request->weigh_at = clock_steady_ms();
    request->awaited_ticks = ticks;
    request->spared_activity = activity;
    return wait;
}

/* A shell whose program has run to its end gets the time to finish too. */
static int64_t linger_ms(const struct request *request, int64_t left_ms)
{
    return request->ignored                ? left_ms / 2
           : request->last.launchers.count ? LAUNCHER_LINGER_MS
                                           : LINGER_MS;
}

void request_follow_up(struct request *request, int64_t kill_at)
{
    int64_t now = clock_steady_ms();
    if (request->ignored)
        check_still_ignored(request);
    bool awaited = request_is_awaited(request);
    bool has_spared = request->occasion.must_stop && request->last.spared.count;
    bool has_ranks = awaited && request->last.launchers.count;
    hold_launchers(request, has_ranks && one_is_exiting(request));
    if (!awaited && request->next_round_at == NEVER)
        request->next_round_at = now + linger_ms(request, kill_at - now);
    request->check_at =
        has_spared || has_ranks || (awaited && request->ignored) ? now + CHECK_MS : NEVER;
    if (has_spared && (now >= request->next_round_at || awaited_only_wait(request, kill_at)))
        ask_the_spared(request);
}

bool request_is_awaited(const struct request *request)
{
    for (size_t i = 0; i < request->last.awaited.count; i++)
        if (process_exists(request->last.awaited.items[i].id))
            return true;
    return false;
}

bool request_was_ignored(const struct request *request)
{
    return request->ignored && !request->unsure;
}

void request_free(struct request *request)
{
    hold_launchers(request, false);
    recipients_free(&request->last);
}
