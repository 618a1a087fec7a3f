#include "host/shim/request.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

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

static bool may_signal(const struct request *request, pid_t pid)
{
    return request->only_user < 0 || process_user(pid) == request->only_user;
}

static void request_signal(const struct request *request, const struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++)
        if (may_signal(request, processes->items[i].id.pid))
            process_signal(processes->items[i].id, request->occasion.signal);
}

static void pause_launchers(struct request *request, bool paused)
{
    const struct processes *launchers = &request->last.launchers;
    for (size_t i = 0; paused != request->launchers_paused && i < launchers->count; i++)
        process_signal(launchers->items[i].id, paused ? SIGSTOP : SIGCONT);
    request->launchers_paused = paused;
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
    pause_launchers(request, false);
    struct recipients chosen = recipients_choose(job, request->occasion);
    recipients_free(&request->last);
    request->last = chosen;
    for (size_t i = 0; i < chosen.commands.count; i++)
        if (may_signal(request, chosen.commands.items[i].parent))
            shells_hold(&request->shells, &chosen.commands.items[i]);
    request_signal(request, &chosen.asked);
    request->ignored &= chosen.all_ignore || !chosen.asked.count;
    for (size_t i = 0; request->ignored && i < chosen.awaited.count; i++)
        request->unsure |= !(process_read_status(chosen.awaited.items[i].id.pid).ignored &
                             signal_bit(request->occasion.signal));
    request->asked_at = request->check_at = clock_steady_ms();
    request->next_round_at = NEVER;
    request->weigh_at = 0;
}

/* The command comes first. Services are not asked, since it may need them to save its work. */
static void list_main_container(const struct shim *shim, struct processes *out)
{
    struct process init;
    if (!process_find(shim->containers.init, &init))
        return;
    process_list_children(&init, out);
    process_add_descendants(out, 0);
}

static void list_on_host(struct shim *shim, const struct processes *guests, struct processes *out)
{
    const struct processes *members = &shim->family.members;
    for (size_t i = 0; i < members->count; i++)
        if (!processes_have(guests, members->items[i].id.pid))
            APPEND(out->items, out->count) = members->items[i];
    terminal_spare(shim, out);
}

static void keep_first(const struct shim *shim, struct processes *job)
{
    if (shim->record.n_parts)
        job->count = shim->first_ended ? 0 : MIN(job->count, 1);
    else if (job->count)
        job->count = process_find(shim->record.first, &job->items[0]);
}

static int64_t owner_if_other(const struct shim *shim)
{
    return shim->record.uid != geteuid() ? (int64_t)shim->record.uid : -1;
}

/* An srun is the reaper of its step, so all of that stays beneath it. */
static void keep_steps(struct processes *job)
{
    struct processes steps = { 0 };
    for (size_t i = 0; i < job->count; i++) {
        if (strcmp(job->items[i].name, "srun") != 0 || processes_have(&steps, job->items[i].id.pid))
            continue;
        size_t first = steps.count;
        process_list_children(&job->items[i], &steps);
        process_add_descendants(&steps, first);
    }
    processes_free(job);
    *job = steps;
}

void request_aim(struct shim *shim, int signal, enum signal_target target)
{
    AUTO(processes_free) struct processes job = { 0 };
    family_refresh(&shim->family);
    if (shim->record.n_parts)
        list_main_container(shim, &job);
    else
        list_on_host(shim, &(struct processes){ 0 }, &job);
    if (target == SIGNAL_FIRST)
        keep_first(shim, &job);
    else
        keep_steps(&job);
    request_signal(
        &(struct request){ .occasion.signal = signal, .only_user = owner_if_other(shim) }, &job);
}

bool request_make(struct shim *shim, struct request *request, struct occasion occasion,
                  bool by_owner)
{
    const struct spec *spec = shim->launch->spec;
    if (spec->gitlab || (shim->record.n_parts && !shim->containers.init.pid))
        return false;
    int64_t only_user = by_owner ? owner_if_other(shim) : -1;
    family_refresh(&shim->family);

    /* What came in by `tessel exec` has no bearing on how the job itself is asked. */
    AUTO(processes_free) struct processes guests = { 0 };
    for (size_t i = 0; i < shim->family.guests.count; i++)
        APPEND(guests.items, guests.count) = shim->family.guests.items[i];
    process_add_descendants(&guests, 0);

    AUTO(processes_free) struct processes job = { 0 };
    if (shim->record.n_parts)
        list_main_container(shim, &job);
    else
        list_on_host(shim, &guests, &job);
    if (spec->signal_first)
        keep_first(shim, &job);
    if (shim->client >= 0 && !shim->record.n_parts) /* before anything is paused */
        lines_send(shim->client, json_pack("{ss}", "event", "asked"));
    request_free(request);
    *request = (struct request){ occasion, only_user, .ignored = occasion.must_stop && job.count };
    send_round(request, &job);
    if (!spec->signal_first)
        request_signal(request, &guests);
    return true;
}

/* With whatever they have started since. What a handler has started is left alone: it may be
 * copying the checkpoint. */
static void ask_the_skipped(struct request *request)
{
    AUTO(processes_free) struct processes rest = { 0 };
    const struct processes *skipped = &request->last.skipped;
    struct process process;
    for (size_t i = 0; i < skipped->count; i++)
        if (process_find(skipped->items[i].id, &process))
            APPEND(rest.items, rest.count) = process;
    for (size_t i = 0; i < rest.count; i++) {
        AUTO(processes_free) struct processes children = { 0 };
        process_list_children(&rest.items[i], &children);
        for (size_t j = 0; j < children.count; j++)
            if (!processes_have(skipped, children.items[j].id.pid) &&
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
    int64_t activity = activity_of(&request->last.skipped, true);
    bool wait = request->weigh_at && ticks == request->awaited_ticks &&
                activity - request->skipped_activity >= BUSY_ACTIVITY;
    request->weigh_at = clock_steady_ms();
    request->awaited_ticks = ticks;
    request->skipped_activity = activity;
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
    bool has_skipped = request->occasion.must_stop && request->last.skipped.count;
    bool has_ranks = awaited && request->last.launchers.count;
    pause_launchers(request, has_ranks && one_is_exiting(request));
    if (!awaited && request->next_round_at == NEVER)
        request->next_round_at = now + linger_ms(request, kill_at - now);
    bool has_shells = shells_follow_up(&request->shells, request->occasion.signal);
    request->check_at = has_skipped || has_ranks || has_shells || (awaited && request->ignored)
                            ? now + CHECK_MS
                            : NEVER;
    if (has_skipped && (now >= request->next_round_at || awaited_only_wait(request, kill_at)))
        ask_the_skipped(request);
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
    pause_launchers(request, false);
    shells_free(&request->shells);
    recipients_free(&request->last);
}
