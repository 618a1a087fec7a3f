/* An attached job: `tessel run` forks the command, and the shim has the daemon's end of its
 * connection. docs/architecture.md lists the messages. */
#include <poll.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/os/fd_pass.h"
#include "host/shim/shim.h"

/* A client that does not take its turn, such as a suspended one, goes back to the queue. */
enum { READY_PATIENCE_MS = 10000, STOP_CHECK_MS = 50, MESSAGE_MAX_BYTES = 16 << 20 };

int attached_await_ready(struct shim *shim, struct process_id client, int *ret_stdio, json_t **ret,
                         struct error *err)
{
    int64_t deadline = clock_steady_ms() + READY_PATIENCE_MS;
    AUTO_JSON json_t *message = NULL;
    while (!lines_next(&shim->from_client, &message)) {
        struct process process;
        bool silent =
            poll(&(struct pollfd){ .fd = shim->client, .events = POLLIN }, 1, STOP_CHECK_MS) == 0;
        if (clock_steady_ms() > deadline ||
            (silent && (!process_find(client, &process) || process.state == 'T')))
            return error_set(err, ECONNRESET, "its `tessel run` does not answer");
        int result = ret_stdio ? fds_receive(shim->client, ret_stdio, 3)
                               : lines_fill(&shim->from_client, shim->client, MESSAGE_MAX_BYTES);
        if (result < 0 && result != -EAGAIN)
            return error_set(err, ECONNRESET, "its `tessel run` is gone");
        ret_stdio = result == 0 ? NULL : ret_stdio;
    }
    if (!json_member_is(message, "op", "ready"))
        return error_set(err, ECONNRESET, "its `tessel run` sent something other than \"ready\"");
    *ret = TAKE(message);
    return 0;
}

/* Root must not confine, and later kill, a process that its owner could not. */
static int check_owner(const struct shim *shim, struct process_id client, struct process_id child,
                       struct error *err)
{
    uid_t owner = shim->record.uid;
    if (owner == geteuid() ||
        (process_belongs_to(client, owner) && process_belongs_to(child, owner)))
        return 0;
    return error_set(err, EPERM, "its `tessel run` is not wholly user %u's; use `tessel submit`",
                     owner);
}

/* A personal daemon may have no right to move a process from where its user started it. The job
 * then runs as it would with no cgroups, and *ret_notice says so. */
static int confine(struct shim *shim, const struct process *child, bool placed, char **ret_notice,
                   struct error *err)
{
    if (shim_confine(shim, child, placed, err) == 0)
        return 0;
    if (!process_exists(child->id))
        return error_set(err, ECONNRESET, "its `tessel run` is gone");
    if (geteuid() == 0)
        return error_set(err, EPERM, "it cannot be confined: %s; use `tessel submit`", err->text);
    *ret_notice = xasprintf("enforcement is advisory for this job: %s", err->text);
    cgroup_remove(&shim->record.cgroup);
    cgroup_free(&shim->record.cgroup);
    record_write_cgroup(shim->record_fd, &shim->record.cgroup);
    return shim_confine(shim, child, false, err);
}

/* The daemon's own user may put its process in the cgroup itself, and is believed. */
static bool is_trusted(const struct shim *shim)
{
    return shim->record.uid == geteuid();
}

int attached_greet(struct shim *shim, struct process *ret_client, struct error *err)
{
    shim->client = SHIM_CLIENT_FD;
    struct ucred peer;
    if (wire_peer(shim->client, &peer) < 0 || !process_read(peer.pid, ret_client))
        return error_set(err, ECONNRESET, "its `tessel run` is gone");

    AUTO_STRV struct strv forced = { 0 };
    AUTO_STRV struct strv defaults = { 0 };
    shim_environment(shim, &forced, &defaults);
    json_t *cgroup = is_trusted(shim) && cgroup_is_set(&shim->record.cgroup)
                         ? cgroup_to_json(&shim->record.cgroup)
                         : NULL;
    lines_send(shim->client,
               json_pack("{ss si si so so so*}", "event", "grant", "pid", getpid(), "port",
                         shim->record.port, "env", json_from_strv(&forced), "env_defaults",
                         json_from_strv(&defaults), "cgroup", cgroup));
    return 0;
}

static int start(struct shim *shim, struct error *err)
{
    struct process client;
    AUTO_JSON json_t *ready = NULL;
    if (attached_greet(shim, &client, err) < 0 ||
        attached_await_ready(shim, client.id, NULL, &ready, err) < 0)
        return error_result(err);

    /* The kernel says which process is the command, so the client cannot name somebody else's. */
    AUTO(processes_free) struct processes children = { 0 };
    process_list_children(&client, &children);
    if (children.count != 1 || !process_exists(client.id))
        return error_set(err, ECONNRESET, "its `tessel run` has %zu children, not one",
                         children.count);
    AUTO_FREE char *notice = NULL;
    bool placed = is_trusted(shim) && json_get_bool(ready, "placed");
    if (check_owner(shim, client.id, children.items[0].id, err) < 0 ||
        confine(shim, &children.items[0], placed, &notice, err) < 0 ||
        shim_admit(shim, &client, &children.items[0], err) < 0)
        return error_result(err);
    lines_send(shim->client, json_pack("{ss so}", "event", "go", "notice", json_from_text(notice)));
    return 0;
}

static int descriptor(const struct shim *shim)
{
    return shim->client;
}

static void note_exit(struct shim *shim, const json_t *message)
{
    struct outcome *outcome = &shim->record.outcome, told;
    outcome_from_json(json_object_get(message, "outcome"), &told);
    if (!outcome->reason.code && told.reason.code == REASON_START_FAILED)
        outcome->reason = told.reason;
    outcome->exit_code = told.exit_code;
    outcome->signal = told.signal;
    outcome->cpu_ms = told.cpu_ms;
    outcome->mem_peak = told.mem_peak;
    shim->first_ended = true;
}

bool attached_read(struct shim *shim)
{
    if (lines_fill(&shim->from_client, shim->client, MESSAGE_MAX_BYTES) == 0)
        return true;
    drop_fd(&shim->client);
    if (!shim->first_ended && !shim->record.outcome.reason.code)
        reason_set(&shim->record.outcome.reason, REASON_CLIENT_GONE,
                   "its `tessel run` was killed, so it was stopped too");
    return false;
}

static void listen_to_client(struct shim *shim)
{
    if (!attached_read(shim))
        shim->first_ended = true; /* its status is never going to be known */
    for (json_t *message; lines_next(&shim->from_client, &message); json_decref(message)) {
        if (json_member_is(message, "op", "exit"))
            note_exit(shim, message);
        shim->parent_childless |= json_member_is(message, "op", "childless");
    }
}

void attached_say_ended(const struct shim *shim)
{
    if (shim->client >= 0)
        lines_send(shim->client, json_pack("{ss so}", "event", "ended", "outcome",
                                           outcome_to_json(&shim->record.outcome)));
}

void attached_finish(struct shim *shim)
{
    drop_fd(&shim->client);
}

const struct starter attached_starter = { start, descriptor, listen_to_client, attached_finish,
                                          NULL };
