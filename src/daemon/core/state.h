/* state.h - the daemon's own data, which only its core sees. */
#pragma once

#include <sys/stat.h>

#include "daemon/core/continuity.h"
#include "daemon/core/meters.h"
#include "daemon/core/outage.h"
#include "daemon/core/service.h"
#include "daemon/core/stall.h"
#include "daemon/process/clock_watch.h"

/* Kept when the daemon rebuilds its state from the database, as it does after a failed commit or a
 * step of the clock. */
struct daemon_process {
    const struct paths *paths;
    const struct service *const *services;
    struct config *config;
    struct stat config_file; /* as it was when read; zero if missing */
    json_t *resolved;        /* what settings.c looked up for it */
    struct hardware hardware;
    struct enforcer enforcer;
    struct event_base *loop;
    struct server *server;
    struct outage outage;
    struct clock_watch clock;
    json_t *lasting;
    int64_t seq;
    bool stopping;
    /* Jobs whose submission was refused though its commit may be there after all: a range that was
     * staged, and all from an id on. 0 for none. */
    struct id_range refused_range;
    int64_t refused_from;
};

/* All that is rebuilt. */
struct daemon {
    struct daemon_process *process;
    int64_t started_at;
    struct sched *sched;
    struct store *store;
    struct children *children;
    struct backend *local, *remote;
    void **contexts; /* of the services, in their order */
    struct roster roster;
    struct drains drains;
    struct meters meters;
    struct continuity continuity;
    struct stall stall;
    bool recovering; /* so there is no pass yet */
    bool clock_has_stepped;

    /* The turn under way. */
    struct action *effects; /* to carry out after the commit; their pointers are stale */
    size_t n_effects;
    uint64_t changes;
    bool unsettled; /* the scheduler has had an event since its last pass */
    bool commit_is_due;
    struct event *commit_timer, *wake;
};

/* Calls a hook of each service that has it, with its context and these further arguments. */
#define CALL_SERVICES(daemon, hook, ...)                                                           \
    for (size_t i_ = 0; (daemon)->process->services[i_]; i_++)                                     \
        if ((daemon)->process->services[i_]->hook && (daemon)->contexts[i_])                       \
    (daemon)->process->services[i_]->hook((daemon)->contexts[i_], ##__VA_ARGS__)

/* daemon.c: once it is true, nothing new may be stored with a time, since the rebuild that follows
 * takes all stored times for the old clock's. */
bool daemon_notice_clock_step(struct daemon *daemon);

/* turn.c: ends a turn. After a failure the daemon must rebuild its state, since what it knows is
 * not what is stored. */
int daemon_settle(struct daemon *daemon, struct error *err);

/* attempts.c */

void daemon_carry_out(struct daemon *daemon, const struct action *effect);
/* Starts the job's current attempt with the identity in this record, which is loaded for the shim.
 */
void daemon_start_as(struct daemon *daemon, const struct job_record *job);
struct backend_events daemon_backend_events(struct daemon *daemon);

/* recover.c: tells the scheduler of every unfinished job, and the backend of those that were
 * running. */
int daemon_recover(struct daemon *daemon, struct error *err);

/* settings.c */

/* Makes the scheduler. Only the first time does it read the configuration, and wait for look-ups.
 */
int settings_begin(struct daemon *daemon, struct error *err);
void settings_configure_services(struct daemon *daemon);

/* dispatch.c: the server's handler for requests. */
int daemon_dispatch(void *daemon, struct connection *connection, const char *op,
                    const json_t *params, json_t **ret, struct error *err);
