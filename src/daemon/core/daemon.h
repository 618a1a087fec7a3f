/* daemon.h - what the daemon's core offers to its services.
 *
 * The core runs a loop. In each turn it gives requests and events to the scheduler, lets that make
 * one pass, commits once, and only then answers clients and acts. Everything else is a service; see
 * service.h. The pointers given out here are good until the services are destroyed, except that the
 * configuration and the roster are replaced by a reload. */
#pragma once

#include "backend/backend.h"
#include "backend/local/enforcer.h"
#include "base/map.h"
#include "base/os/paths.h"
#include "config/config.h"
#include "config/roster.h"
#include "daemon/server/server.h"
#include "sched/sched.h"
#include "store/store.h"

struct daemon;
struct service;

/* Runs until told to stop. `services` ends with NULL. Writes to `ready`, unless that is -1, how the
 * start went. */
int daemon_serve(const struct paths *paths, const struct service *const *services, int ready,
                 struct error *err);

const struct paths *daemon_paths(const struct daemon *daemon);
const struct config *daemon_config(const struct daemon *daemon);
const struct hardware *daemon_hardware(const struct daemon *daemon);
const struct roster *daemon_roster(const struct daemon *daemon);
struct enforcer *daemon_enforcer(const struct daemon *daemon);
struct event_base *daemon_loop(const struct daemon *daemon);
struct server *daemon_server(const struct daemon *daemon);
struct children *daemon_children(const struct daemon *daemon);
struct sched *daemon_sched(const struct daemon *daemon);
struct store *daemon_store(const struct daemon *daemon);
struct drains *daemon_drains(const struct daemon *daemon); /* the stored ones */
const struct meters *daemon_meters(const struct daemon *daemon);

/* An object for what a service must keep when the state is rebuilt, and cannot store. */
json_t *daemon_lasting(const struct daemon *daemon);

/* The context that the service's create() returned. */
void *daemon_service(const struct daemon *daemon, const struct service *service);

/* The backend for jobs on this machine; the one for a job with these needs, which may be NULL. */
struct backend *daemon_backend(const struct daemon *daemon);
struct backend *daemon_backend_for(const struct daemon *daemon, const struct needs *needs);
/* For jobs that name an engine. It stays its service's. */
void daemon_set_remote_backend(struct daemon *daemon, struct backend *backend);

int64_t daemon_started_at(const struct daemon *daemon);
/* The number of the latest event for clients. */
int64_t daemon_seq(const struct daemon *daemon);
/* Differs whenever the queue or the machine may have changed. */
uint64_t daemon_changes(const struct daemon *daemon);

bool daemon_is_stopping(const struct daemon *daemon);
/* Why the disk takes no writes; NULL if it does. */
const struct error *daemon_outage(const struct daemon *daemon);
/* Why starting jobs has paused for a moment; NULL if it has not. */
const char *daemon_stall(const struct daemon *daemon);
/* False during recovery and outages, when nothing new may be set going. */
bool daemon_may_start(const struct daemon *daemon);

void daemon_stop(struct daemon *daemon);
/* Keeps this turn's commit from being put off. */
void daemon_commit_soon(struct daemon *daemon);

/* Gives an event to the scheduler, and stores and queues what follows. */
int daemon_apply(struct daemon *daemon, const struct sched_event *event, struct error *err);
/* The same for an event that should not be refused. If it is, that is logged. */
void daemon_tell(struct daemon *daemon, struct sched_event event);
/* Tells subscribers of a job's state, as an ACTION_RECORD does. */
void daemon_announce(struct daemon *daemon, const struct action *record);
/* For a job that is new: its ACTION_RECORD is only announced, and the caller stores the job before
 * anything else is. */
int daemon_submit(struct daemon *daemon, const struct sched_job *job, void (*store)(void *context),
                  void *context, struct error *err);

/* Makes a staged submission appear, whole. */
void daemon_publish(struct daemon *daemon, struct id_range ids);

/* Each calls that hook of every service. */
void daemon_forget_client(struct daemon *daemon, struct connection *connection);
void daemon_add_notes(const struct daemon *daemon, json_t *notes);

/* Borrows from the job, which must be running and loaded for launch. Has no log. */
struct launch daemon_describe_launch(const struct daemon *daemon, const struct job_record *job);

#define LOGOUT_NOTE "logging out will kill your jobs; `%s` prevents that"
