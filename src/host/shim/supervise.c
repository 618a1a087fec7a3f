/* Watching a job: orders from the daemon, its limits, and whatever it leaves behind. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/exec/ci.h"
#include "host/exec/confine.h"
#include "host/shim/alarm.h"
#include "host/shim/request.h"
#include "host/shim/slurm_lines.h"
#include "host/shim/usage.h"

enum {
    RANK_EVERY_MS = 500,
    /* Leftovers such as the `tee` of `> >(tee log)` get a moment to finish unasked, and then a
     * little longer after SIGTERM. */
    LINGER_MS = 200,
    LEFTOVER_GRACE_MS = 2000,
    /* The job is looked at often after a change, then ever less. */
    LOOK_SOON_MS = 2,
    LOOK_FIRST_MS = 50,
    LOOK_RARELY_MS = 8000,
    LOOK_WARILY_MS = 1000, /* while it ends, or is near a cap that only samples enforce */
    LOOK_AT_LEAST_MS = 10000,
    /* However large the job, looking takes at most one part in this of a CPU. */
    LOOK_BUDGET = 50,
    /* After the last SIGKILL, how long a client has to collect the dead. */
    CLIENT_PATIENCE_MS = 5000,
    /* The same for podman, to remove the containers. */
    KEEPER_PATIENCE_MS = 60000,
};

/* Times are on the steady clock. */
struct watch {
    struct shim *shim;
    const struct starter *starter;
    int64_t limit_ms;
    int64_t started_at, term_at, kill_at;
    int64_t look_at, look_every, alarm_for;
    int64_t paused_at; /* 0 unless it is paused */
    bool frozen;       /* by its cgroup; otherwise a pause is by signals */
    struct usage usage;
    int oom_alarm;
    int64_t wind_down_at; /* when a CI job was told that it has run out of memory; 0 if never */
    int64_t ranked_at;
    struct grant cpus; /* where it was last told to run */
    struct request warning, stop;
    bool warned, stopped, ending, clearing, had_guests;
};

static void look_soon(struct watch *watch)
{
    watch->look_every = LOOK_SOON_MS;
    watch->look_at = clock_steady_ms() + LOOK_SOON_MS;
}

/* One that the owner has chosen reaches only what they could signal themselves. */
static void deliver(struct watch *watch, int signal, bool by_owner)
{
    struct shim *shim = watch->shim;
    family_refresh(&shim->family);
    if (watch->starter->signal)
        watch->starter->signal(shim, signal);
    /* A CI job's containers end by its executor, which cannot pass on a pause. */
    bool to_all = !watch->starter->signal ||
                  (shim->launch->spec->gitlab && (signal == SIGSTOP || signal == SIGCONT));
    if (signal != SIGCONT)
        terminal_spare(shim, &shim->family.members);
    const struct processes *targets = to_all ? &shim->family.members : &shim->family.guests;
    for (size_t i = 0; i < targets->count; i++)
        if (!by_owner || shim->record.uid == geteuid() ||
            process_user(targets->items[i].id.pid) == shim->record.uid)
            process_signal(targets->items[i].id, signal);
    look_soon(watch);
}

static void aim(struct watch *watch, int signal, enum signal_target target)
{
    if (target == SIGNAL_ALL)
        deliver(watch, signal, true);
    else
        request_aim(watch->shim, signal, target);
    look_soon(watch);
}

static void signal_for_owner(struct watch *watch, int signal, enum signal_target target)
{
    if (signal != SIGCONT || !watch->paused_at)
        aim(watch, signal, target);
    if (signal == SIGTERM && !watch->paused_at) /* a stopped process would not act on it */
        aim(watch, SIGCONT, target);
}

static void pause_job(struct watch *watch)
{
    struct error ignored;
    if (watch->paused_at || watch->ending)
        return;
    terminal_on_pause(watch->shim);
    watch->paused_at = clock_steady_ms();
    watch->frozen = cgroup_freeze(&watch->shim->record.cgroup, true, &ignored) == 0;
    for (int round = 0; !watch->frozen && round < 2; round++) /* for what forks meanwhile */
        deliver(watch, SIGSTOP, false);
}

static void resume_job(struct watch *watch)
{
    struct error ignored;
    if (!watch->paused_at)
        return;
    watch->started_at += clock_steady_ms() - watch->paused_at;
    watch->paused_at = 0;
    if (watch->frozen)
        cgroup_freeze(&watch->shim->record.cgroup, false, &ignored);
    else
        deliver(watch, SIGCONT, false);
}

/* The clock stands still in a pause. */
static int64_t limit_at(const struct watch *watch)
{
    return watch->limit_ms && !watch->paused_at && !watch->ending
               ? watch->started_at + watch->limit_ms
               : NEVER;
}

/* Slurm takes a warning that is longer than the limit, and sends it within half a minute. At the
 * very start, it would kill a program that has no handler yet. */
static int64_t warn_at(const struct watch *watch)
{
    const struct spec *spec = watch->shim->launch->spec;
    if (!spec->warn_signal || watch->warned || limit_at(watch) == NEVER)
        return NEVER;
    return spec->warn_ms < watch->limit_ms
               ? limit_at(watch) - spec->warn_ms
               : watch->started_at + MIN(watch->limit_ms / 2, 30 * SECOND_MS);
}

static void seek_strays(struct watch *watch)
{
    struct shim *shim = watch->shim;
    if (watch->had_guests && !watch->ending && !cgroup_is_set(&shim->record.cgroup) &&
        !shim->record.n_parts)
        family_adopt_strays(&shim->family, shim->record.uid);
}

static void end_job(struct watch *watch, int64_t grace_ms)
{
    seek_strays(watch);
    watch->kill_at = MIN(watch->kill_at, clock_steady_ms() + grace_ms);
    resume_job(watch);
    watch->ending = true;
    look_soon(watch);
}

static void clear_leftovers(struct watch *watch)
{
    terminal_close(watch->shim, true);
    watch->clearing = true;
    watch->term_at = clock_steady_ms() + LINGER_MS;
    end_job(watch, LINGER_MS + LEFTOVER_GRACE_MS);
}

static void ask(struct watch *watch, struct request *request, struct occasion occasion)
{
    bool by_owner = !occasion.must_stop || occasion.signal != SIGTERM;
    if (!request_make(watch->shim, request, occasion, by_owner))
        deliver(watch, occasion.must_stop ? SIGTERM : occasion.signal, !occasion.must_stop);
    /* A stopped process would not act on it. */
    if (occasion.must_stop || occasion.signal == SIGTERM)
        deliver(watch, SIGCONT, !occasion.must_stop);
    look_soon(watch);
}

/* Scripts that were written for Slurm count on every process's being told. */
static void stop_as_slurm_does(struct watch *watch)
{
    deliver(watch, SIGCONT, false);
    deliver(watch, SIGTERM, false);
}

/* The first cause stands, and a command that has already ended keeps its own result. */
static void stop_for(struct watch *watch, const struct reason *reason, int64_t grace_ms)
{
    struct shim *shim = watch->shim;
    const struct spec *spec = shim->launch->spec;
    if (!watch->stopped)
        slurm_lines_on_stop(shim, reason->code);
    terminal_on_stop(shim, reason, grace_ms);
    if (!shim->record.outcome.reason.code && !shim->first_ended &&
        process_exists(shim->record.first))
        shim->record.outcome.reason = *reason;
    bool preempts = reason->code == REASON_PREEMPTED;
    int signal = preempts ? spec->preempt_signal ?: SIGTERM : SIGTERM;
    /* A cancel does not wait for a victim that has ignored its preemption. */
    bool asks = grace_ms && (!watch->ending || (!preempts && watch->stop.ignored));
    watch->stopped = true;
    watch->stop.ignored &= preempts;
    end_job(watch, grace_ms);
    if (asks && spec->slurm && signal == SIGTERM && !spec->signal_first)
        stop_as_slurm_does(watch);
    else if (asks)
        ask(watch, &watch->stop, (struct occasion){ signal, true, .may_finish = preempts });
    shells_free(&watch->warning.shells);
}

/* A new limit earns a new warning. */
static void set_limit(struct watch *watch, int64_t limit_ms)
{
    watch->warned &= limit_ms == watch->limit_ms;
    watch->limit_ms = limit_ms;
}

/* Twice over, for what forks meanwhile. */
static void move_to_cpus(struct watch *watch, const json_t *grant)
{
    struct grant to;
    grant_from_json(grant, &to);
    bool same = to.n_cpu_ids == watch->cpus.n_cpu_ids && to.n_cpu_ids &&
                memcmp(to.cpu_ids, watch->cpus.cpu_ids, to.n_cpu_ids * sizeof(int)) == 0;
    for (int round = 0; !same && round < 2; round++) {
        family_refresh(&watch->shim->family);
        confine_move(&watch->shim->family.members, &watch->cpus, &to);
    }
    grant_free(&watch->cpus);
    watch->cpus = to;
}

static void admit_guest(struct watch *watch, const json_t *order)
{
    struct family *family = &watch->shim->family;
    watch->had_guests = true;
    APPEND(family->guests.items, family->guests.count) =
        (struct process){ .id = { (pid_t)json_get_int(order, "pid"),
                                  json_get_int(order, "start") } };
}

static void fail_as_told(struct watch *watch, const json_t *order)
{
    struct reason reason;
    reason_from_json(json_object_get(order, "reason"), &reason);
    stop_for(watch, &reason, json_get_int(order, "grace_ms"));
}

static void charge(struct watch *watch, int64_t bytes)
{
    if (usage_charge(&watch->usage, bytes))
        watch->look_at = clock_steady_ms();
}

static void take_orders(struct watch *watch)
{
    static const struct reason cancelled = { .code = REASON_CANCELLED,
                                             .text = "cancelled while it ran" };
    lines_fill(&watch->shim->orders, SHIM_CONTROL_FD, ORDER_MAX_BYTES);
    for (json_t *order; lines_next(&watch->shim->orders, &order); json_decref(order)) {
        if (json_member_is(order, "op", "stop"))
            stop_for(watch, &cancelled,
                     json_get_bool(order, "force") ? 0 : watch->shim->launch->kill_after_ms);
        else if (json_member_is(order, "op", "fail"))
            fail_as_told(watch, order);
        else if (json_member_is(order, "op", "pause"))
            (json_get_bool(order, "paused") ? pause_job : resume_job)(watch);
        else if (json_member_is(order, "op", "say"))
            shim_say(watch->shim, json_get_string(order, "text") ?: "");
        else if (json_member_is(order, "op", "charge"))
            charge(watch, json_get_int(order, "bytes"));
        else if (json_member_is(order, "op", "limit"))
            set_limit(watch, json_get_int(order, "ms"));
        else if (json_member_is(order, "op", "signal"))
            signal_for_owner(watch, (int)json_get_int(order, "signal"),
                             signal_target_parse(json_get_string(order, "to")));
        else if (json_member_is(order, "op", "move"))
            move_to_cpus(watch, json_object_get(order, "grant"));
        else if (json_member_is(order, "op", "enter"))
            admit_guest(watch, order);
    }
}

/* A client suspends itself along with its command, and cannot see that go on or die. Returns
 * whether it is suspended. */
static bool wake_client(const struct shim *shim)
{
    struct process client, first;
    bool suspended = shim->client >= 0 && !shim->record.n_parts &&
                     process_find(shim->record.reaper, &client) && client.state == 'T';
    if (suspended && !(process_find(shim->record.first, &first) && first.state == 'T'))
        process_signal(client.id, SIGCONT);
    return suspended;
}

/* Any user can have systemd move a process, as `systemd-run --user --scope` and podman do. */
static bool must_gather(const struct shim *shim)
{
    return shim->record.uid != geteuid() && cgroup_is_set(&shim->record.cgroup) &&
           !shim->record.n_parts;
}

static void kill_all(struct watch *watch)
{
    struct shim *shim = watch->shim;
    if (watch->starter->signal)
        watch->starter->signal(shim, SIGKILL);
    family_kill(&shim->family);
    if (shim->record.n_parts && !shim->containers.keeper_gone &&
        clock_steady_ms() - KEEPER_PATIENCE_MS > watch->kill_at)
        process_kill_group(shim->record.first.pid, SIGKILL);
}

/* A CI job's executor kills the script itself, and goes on to after_script and the uploads. The
 * kernel holds the cap meanwhile; where only samples do, it has a moment to get below. */
static bool leave_to_executor(struct watch *watch, const struct reason *reason)
{
    enum { PATIENCE_MS = 2000 };
    struct shim *shim = watch->shim;
    if (!shim->launch->spec->gitlab)
        return false;
    if (!watch->wind_down_at) {
        watch->wind_down_at = clock_steady_ms();
        if (!shim->record.outcome.reason.code && !shim->first_ended)
            shim->record.outcome.reason = *reason;
        deliver(watch, CI_MEMORY_SIGNAL, false);
    }
    return (!usage_needs_members(shim) && !watch->usage.charged) ||
           clock_steady_ms() < watch->wind_down_at + PATIENCE_MS;
}

/* If memory runs out, the kernel is to take the newcomer, and not the job that has run for days. */
static void rank_by_age(struct watch *watch, int64_t now)
{
    struct shim *shim = watch->shim;
    const struct needs *needs = &shim->launch->spec->needs;
    if (!confine_oom_rank(needs) || now - MAX(watch->ranked_at, watch->started_at) < RANK_EVERY_MS)
        return;
    watch->ranked_at = now;
    if (!usage_needs_members(shim))
        family_refresh(&shim->family);
    confine_rank_by_age(&shim->family.members, needs, now - watch->started_at,
                        shim->launch->mem_total);
}

static void look(struct watch *watch)
{
    int64_t began = clock_steady_ms();
    if (began >= watch->kill_at)
        kill_all(watch);
    else if (usage_needs_members(watch->shim) || must_gather(watch->shim))
        family_refresh(&watch->shim->family);
    if (must_gather(watch->shim))
        cgroup_gather(&watch->shim->record.cgroup, &watch->shim->family.members);
    rank_by_age(watch, began);
    code_watch_look(&watch->shim->code, watch->shim);
    bool client_sleeps = wake_client(watch->shim);
    struct reason reason;
    if (!usage_sample(&watch->usage, watch->shim, &reason) && began < watch->kill_at &&
        !leave_to_executor(watch, &reason))
        stop_for(watch, &reason, 0);

    int64_t now = clock_steady_ms();
    int64_t rest = watch->ending ? 0 : (now - began - 1) * LOOK_BUDGET;
    if (watch->ending || usage_is_near_cap(&watch->usage, watch->shim) || client_sleeps)
        watch->look_every = MIN(watch->look_every, LOOK_WARILY_MS);
    watch->look_at = now + MAX(watch->look_every, MIN(rest, LOOK_AT_LEAST_MS));
    watch->look_every = MIN(watch->look_every * 3 / 2 + 1, LOOK_RARELY_MS);
    if (watch->kill_at > began)
        watch->look_at = MIN(watch->look_at, watch->kill_at);
}

static void warn(struct watch *watch)
{
    const struct spec *spec = watch->shim->launch->spec;
    const char *to = json_get_string(spec->slurm, "signal_to");
    if (to)
        aim(watch, spec->warn_signal, strcmp(to, "batch") == 0 ? SIGNAL_FIRST : SIGNAL_STEPS);
    else
        ask(watch, &watch->warning, (struct occasion){ spec->warn_signal, .may_finish = true });
}

static void keep_time(struct watch *watch)
{
    const struct launch *launch = watch->shim->launch;
    if (clock_steady_ms() >= warn_at(watch)) {
        watch->warned = true;
        warn(watch);
    }
    struct reason reason;
    if (!terminal_keep_time(watch->shim, watch->limit_ms, limit_at(watch), &reason))
        stop_for(watch, &reason, launch->kill_after_ms);
    if (clock_steady_ms() >= limit_at(watch)) {
        reason_set(&reason, REASON_TIME_LIMIT, "reached its time limit of %s; ask for more with -t",
                   format_span_exact(watch->limit_ms).text);
        stop_for(watch, &reason, launch->kill_after_ms);
    }
    if (clock_steady_ms() >= watch->term_at) {
        watch->term_at = NEVER;
        deliver(watch, SIGTERM, false);
        deliver(watch, SIGCONT, false);
    }
    if (clock_steady_ms() >= watch->warning.check_at)
        request_follow_up(&watch->warning, NEVER);
    if (clock_steady_ms() >= watch->stop.check_at)
        request_follow_up(&watch->stop, watch->kill_at);
    if (clock_steady_ms() >= watch->look_at)
        look(watch);
}

/* Whether the parent of the job's processes has collected them all, or never will. */
static bool parent_is_done(const struct watch *watch)
{
    const struct shim *shim = watch->shim;
    return shim->record.n_parts ? shim->containers.keeper_gone
                                : shim->client < 0 || shim->parent_childless;
}

/* The usual end, told without a search. Another user's word is checked, and whatever they may have
 * hidden in the cgroup goes with that. */
static bool left_nothing(const struct watch *watch)
{
    const struct shim *shim = watch->shim;
    if (!shim->parent_childless || watch->had_guests || shim->record.n_parts)
        return false;
    if (!shim->launch->spec->attached || shim->record.uid == geteuid())
        return true;
    AUTO(processes_free) struct processes children = { 0 };
    struct process client;
    if (!process_find(shim->record.reaper, &client))
        return false;
    process_list_children(&client, &children);
    return !children.count && process_exists(client.id);
}

/* A shell that dies of a warning leaves the program that it ran, which may be saving its work. */
static bool may_be_saving(const struct watch *watch)
{
    const struct recipients *warned = &watch->warning.last;
    return watch->shim->record.outcome.exit_code != 0 &&
           (warned->asked.count > warned->awaited.count || warned->commands.count) &&
           request_is_awaited(&watch->warning);
}

static bool is_over(struct watch *watch)
{
    struct shim *shim = watch->shim;
    bool client_gone = shim->record.outcome.reason.code == REASON_CLIENT_GONE;
    bool overdue = shim->client >= 0 && !shim->record.n_parts &&
                   clock_steady_ms() - CLIENT_PATIENCE_MS > watch->kill_at;
    if (!shim->first_ended && !overdue && !client_gone)
        return false;
    if (left_nothing(watch)) {
        shim->family.members.count = 0;
        return true;
    }
    seek_strays(watch);
    terminal_close(shim, false);
    family_refresh(&shim->family);
    if (overdue ? !family_is_alive(&shim->family)
                : !shim->family.members.count && parent_is_done(watch))
        return true;
    if (!watch->ending && client_gone)
        stop_for(watch, &shim->record.outcome.reason, shim->launch->kill_after_ms);
    else if (shim->first_ended && !watch->clearing && !client_gone &&
             (watch->ending ? shim->launch->spec->signal_first || watch->stop.ignored
                            : !may_be_saving(watch)))
        clear_leftovers(watch);
    return false;
}

static void await_change(struct watch *watch)
{
    const struct starter *starter = watch->starter;
    struct shim *shim = watch->shim;
    enum { COMMAND, ORDERS, OUTPUT, OOM };
    struct pollfd fds[] = {
        [COMMAND] = { .fd = starter->descriptor(shim), .events = POLLIN },
        [ORDERS] = { .fd = SHIM_CONTROL_FD, .events = POLLIN },
        [OUTPUT] = { .fd = writer_descriptor(&shim->writer), .events = POLLIN },
        [OOM] = { .fd = watch->oom_alarm, .events = POLLIN },
    };
    int64_t wake_at =
        MIN(MIN(watch->look_at, warn_at(watch)), MIN(limit_at(watch), watch->term_at));
    wake_at = MIN(wake_at, MIN(watch->warning.check_at, watch->stop.check_at));
    wake_at = MIN(wake_at, terminal_due_at(&shim->terminal));
    if (wake_at != watch->alarm_for)
        alarm_put_off(clock_timeout_until(watch->alarm_for = wake_at));
    if (poll(fds, COUNT_OF(fds), clock_timeout_until(wake_at)) <= 0)
        return;
    if (fds[COMMAND].revents)
        starter->on_ready(shim);
    if (fds[ORDERS].revents)
        take_orders(watch);
    if (fds[OUTPUT].revents)
        writer_on_ready(&shim->writer, fds[OUTPUT].revents);
    eventfd_t count;
    if (fds[OOM].revents && eventfd_read(watch->oom_alarm, &count) == 0)
        look_soon(watch);
}

void supervise(struct shim *shim, const struct starter *starter)
{
    int64_t now = clock_steady_ms();
    struct watch watch = {
        .shim = shim,
        .starter = starter,
        .started_at = now,
        .term_at = NEVER,
        .kill_at = NEVER,
        .look_at = now + LOOK_FIRST_MS,
        .look_every = LOOK_FIRST_MS,
        .usage = { .began_at = now },
        .warning = NO_REQUEST,
        .stop = NO_REQUEST,
        .oom_alarm = launch_mem_cap(shim->launch) ? cgroup_watch_oom(&shim->record.cgroup) : -1,
    };
    grant_copy(&watch.cpus, shim->launch->grant);
    set_limit(&watch, shim->launch->spec->needs.time_ms);
    for (;;) {
        await_change(&watch);
        if (is_over(&watch))
            break;
        keep_time(&watch);
    }
    if (shim->record.outcome.reason.code == REASON_PREEMPTED &&
        shim->record.outcome.exit_code == 0 && request_was_ignored(&watch.stop))
        shim->record.outcome.reason = (struct reason){ 0 };
    shim->due_at = watch.stopped ? 0 : watch.limit_ms ? watch.started_at + watch.limit_ms : NEVER;
    request_free(&watch.warning);
    request_free(&watch.stop);
    grant_free(&watch.cpus);
    drop_fd(&watch.oom_alarm);
    usage_conclude(&watch.usage, shim);
    slurm_lines_on_end(shim);
    shim->record.outcome.ended_at = clock_wall_ms();
}
