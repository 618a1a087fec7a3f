/* What services may see of the daemon. */
#include <assert.h>

#include "daemon/core/state.h"

const struct paths *daemon_paths(const struct daemon *daemon)
{
    return daemon->process->paths;
}

const struct config *daemon_config(const struct daemon *daemon)
{
    return daemon->process->config;
}

const struct hardware *daemon_hardware(const struct daemon *daemon)
{
    return &daemon->process->hardware;
}

const struct roster *daemon_roster(const struct daemon *daemon)
{
    return &daemon->roster;
}

struct enforcer *daemon_enforcer(const struct daemon *daemon)
{
    return &daemon->process->enforcer;
}

struct event_base *daemon_loop(const struct daemon *daemon)
{
    return daemon->process->loop;
}

struct server *daemon_server(const struct daemon *daemon)
{
    return daemon->process->server;
}

struct children *daemon_children(const struct daemon *daemon)
{
    return daemon->children;
}

struct sched *daemon_sched(const struct daemon *daemon)
{
    return daemon->sched;
}

struct store *daemon_store(const struct daemon *daemon)
{
    return daemon->store;
}

const struct meters *daemon_meters(const struct daemon *daemon)
{
    return &daemon->meters;
}

struct backend *daemon_backend(const struct daemon *daemon)
{
    return daemon->local;
}

int64_t daemon_started_at(const struct daemon *daemon)
{
    return daemon->started_at;
}

int64_t daemon_seq(const struct daemon *daemon)
{
    return daemon->process->seq;
}

uint64_t daemon_changes(const struct daemon *daemon)
{
    return daemon->changes;
}

bool daemon_is_stopping(const struct daemon *daemon)
{
    return daemon->process->stopping;
}

struct drains *daemon_drains(const struct daemon *daemon)
{
    return (struct drains *)&daemon->drains;
}

json_t *daemon_lasting(const struct daemon *daemon)
{
    return daemon->process->lasting;
}

void *daemon_service(const struct daemon *daemon, const struct service *service)
{
    size_t at = 0;
    while (daemon->process->services[at] != service)
        at++;
    assert(daemon->contexts[at]); /* or the table has it after a service that needs it */
    return daemon->contexts[at];
}

struct backend *daemon_backend_for(const struct daemon *daemon, const struct needs *needs)
{
    return needs && needs_are_remote(needs) ? daemon->remote : daemon->local;
}

void daemon_set_remote_backend(struct daemon *daemon, struct backend *backend)
{
    daemon->remote = backend;
}

const struct error *daemon_outage(const struct daemon *daemon)
{
    return daemon->process->outage.active ? &daemon->process->outage.cause : NULL;
}

const char *daemon_stall(const struct daemon *daemon)
{
    return daemon->stall.active ? daemon->stall.trouble : NULL;
}

bool daemon_may_start(const struct daemon *daemon)
{
    return !daemon->recovering && !daemon_outage(daemon) && !daemon->clock_has_stepped;
}

bool daemon_notice_clock_step(struct daemon *daemon)
{
    daemon->clock_has_stepped |= !daemon->recovering && clock_watch_step(&daemon->process->clock);
    return daemon->clock_has_stepped;
}

void daemon_stop(struct daemon *daemon)
{
    daemon->process->stopping = true;
}

void daemon_commit_soon(struct daemon *daemon)
{
    daemon->commit_is_due = true;
}

void daemon_forget_client(struct daemon *daemon, struct connection *connection)
{
    CALL_SERVICES(daemon, client_closed, connection);
}

void daemon_add_notes(const struct daemon *daemon, json_t *notes)
{
    CALL_SERVICES(daemon, add_notes, notes);
}
