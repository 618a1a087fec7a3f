/* daemon.h - the wiring between the socket, the scheduler, the store and the backend.
 *
 * Each turn of the loop gathers events, lets the scheduler make one pass, commits once, and only
 * then answers clients and acts. */
#pragma once

#include <sys/stat.h>

#include "backend/backend.h"
#include "backend/enforcer.h"
#include "base/map.h"
#include "base/paths.h"
#include "config/config.h"
#include "config/roster.h"
#include "daemon/continuity.h"
#include "daemon/meters.h"
#include "daemon/outage.h"
#include "daemon/server/server.h"
#include "daemon/stall.h"
#include "sched/sched.h"
#include "store/store.h"

struct daemon {
    /* These last when it starts again. */
    const struct paths *paths;
    struct config *config;
    struct stat config_file; /* as it was when read; zero if missing */
    int64_t free_scratch;    /* likewise */
    struct hardware hardware;
    struct enforcer enforcer;
    int64_t admin_gid; /* -1 if no group is configured */
    struct identity policy_identity;
    struct event_base *loop;
    struct server *server;
    int64_t started_at, seq;
    bool stopping;
    struct outage outage;

    /* All from here on is forgotten then. */
    struct sched *sched;
    struct roster roster;
    struct store *store;
    struct backend *backend;

    struct action *effects; /* to carry out after the commit; their pointers are stale */
    size_t n_effects;
    bool unsettled;  /* the scheduler has had an event since its last pass */
    bool recovering; /* so there is no pass yet */
    bool commit_is_due;
    struct continuity continuity;
    struct event *commit_timer;
    struct stall stall;
    struct event *wake; /* for the pass that the scheduler has asked for */

    struct children *children;
    struct policy *policy;
    struct gpus *gpus;
    struct sweeper *sweeper;
    struct erasure *erasure;
    struct notices *notices;
    struct owners *owners;
    struct memory_watch *memory_watch;
    struct waits *waits;
    struct runners *runners;
    struct remotes *remotes;
    struct dashboard *dashboard;
    struct meters meters;
    struct inquiry *inquiries; /* reports that are being made */
    struct map accounts;       /* by uid */
    bool examining;            /* `tessel doctor` is at work */
    struct drains drains;
    struct map offers;
    int64_t offers_made;

    struct map attached; /* by job */
    bool attached_unsettled;
    struct event *attached_timer;
};

/* turn.c */

/* Gives an event to the scheduler, and stores and queues what follows. */
int daemon_apply(struct daemon *daemon, const struct sched_event *event, struct error *err);
/* The same for an event that is refused only if it is out of date. */
void daemon_tell(struct daemon *daemon, struct sched_event event);
/* Queues a job for each of the spec's tasks, from `first` on. */
int daemon_add_jobs(struct daemon *daemon, const struct spec *spec,
                    const struct submitter *submitter, struct sched_job first, struct error *err);
/* Ends a turn. After a failure the daemon must start again, since what it knows is not what is
 * stored. */
int daemon_settle(struct daemon *daemon, struct error *err);

/* effects.c */

/* Between writing their commit and syncing it: readies starts among the first effects, up to where
 * their commands would run. Returns the number of effects that are then `staged`. */
size_t daemon_stage(struct daemon *daemon, const struct action *effects, size_t count);
void daemon_carry_out(struct daemon *daemon, const struct action *effect, bool staged);
/* Starts the job's current attempt with the identity in this record, which is loaded for the shim.
 */
void daemon_start_as(struct daemon *daemon, const struct job_record *job);
struct backend_events daemon_backend_events(struct daemon *daemon);

/* Borrows from the job, which must be running and loaded for launch. Has no log. */
struct launch daemon_describe_launch(const struct daemon *daemon, const struct job_record *job);

/* recover.c */

/* Tells the scheduler of every unfinished job, and the backend of those that were running. */
int daemon_recover(struct daemon *daemon, struct error *err);

/* settings.c */

/* Reads the configuration, and on success makes it the daemon's. */
int daemon_configure(struct daemon *daemon, struct error *err);
/* For a new start, which must not depend on the file. */
int daemon_configure_as_before(struct daemon *daemon, struct error *err);
bool daemon_config_is_stale(const struct daemon *daemon);
/* For root: fails if somebody else could change the file, or the policy script that it names. */
int daemon_check_trust(const struct config *config, struct error *err);
/* The number of admin_group, or -1 if there is none. */
int daemon_find_admins(const struct config *config, int64_t *ret_gid, struct error *err);
#define LOGOUT_NOTE "logging out will kill your jobs; `%s` prevents that"
#define STALE_CONFIG_NOTE "the configuration has changed: `tessel config reload` applies it"

/* serve.c */

/* Runs until told to stop. Writes to `ready`, unless that is -1, how the start went. */
int daemon_serve(const struct paths *paths, int ready, struct error *err);
