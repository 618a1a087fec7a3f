/* engines.h - jobs on other engines. tessel-engine does all that could block, in rounds: see
 * engine/round.h.
 *
 * An attempt is stored with its name before any round hears of it, and stays until nothing of it is
 * left there. */
#pragma once

#include "daemon/core/request.h"
#include "daemon/services/timer.h"

extern const struct service engines_service;

static inline struct engines *engines_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &engines_service);
}

/* One owner's attempts on one engine and by one route, which share their rounds. */
struct channel {
    struct engines *engines;
    json_t *engine;
    json_t *route; /* see engine/round_locate.c; NULL for the attempts that wait to get theirs */
    int64_t uid;
    struct map attempts;       /* by name */
    int64_t poll_at, retry_at; /* on the steady clock */
    int64_t deaf_since;        /* likewise: since when its polls have failed; else 0 */
    bool urgent;               /* something is to be submitted */
    bool has_stops;            /* some may have to be ended without a round */
    bool busy, polling;
    char *trouble, *failed_cancel; /* of its last round, and of its last poll */
    int failed_cancels;            /* in a row */
    struct channel *prev, *next;
};

struct remote {
    struct map_entry entry;
    struct sending stored;
    struct channel *channel;
    struct remote_by_job {
        struct map_entry entry;
        struct remote *remote;
    } by_job;
    enum job_state state;
    char *text; /* the engine's reason */
    int64_t started_at, unsure_since;
    bool fresh;  /* it is to be submitted */
    bool unsent; /* no round has yet been asked to, so there is nothing of it anywhere else */
    bool forced; /* it is to end even if the engine cannot be told */
};

struct engines {
    struct backend backend;
    struct daemon *daemon;
    json_t *list;
    char *prefix;
    struct channel *channels;
    struct map by_job; /* those that are not over */
    size_t n_busy;
    struct timer *timer;
    int64_t overflow_at;
};

/* engines.c */

/* NULL if there is none of that name, in any letter case. */
json_t *engines_engine(const struct engines *engines, const char *name);
/* A new one for an attempt of the job. The caller frees it. */
char *engines_make_name(const struct engines *engines, int64_t job);

void engines_store(struct remote *remote);
/* Puts one that is unsent into another channel, and stores it. `route` may be NULL. */
void engines_move(struct remote *remote, json_t *engine, json_t *route);
/* Frees the channels that have nothing to do. */
void engines_prune(struct engines *engines);
/* Stores that its outcome is known; and later forgets it. */
void engines_close(struct remote *remote);
void engines_drop(struct remote *remote);

/* {"engine", "id", "folder"}; the id is null until the engine has taken it. */
json_t *remote_to_json(const struct remote *remote);

/* rounds.c */

/* After a commit: starts the rounds that are due. */
void engines_consider(void *engines);

/* overflow.c */

/* Borrows from the job, which must be loaded for launch. */
struct person engines_owner(const struct job_record *job);
/* For a job that names an engine: spells that as the configuration does, and fails unless the job
 * could be sent. */
int engines_check(const struct daemon *daemon, struct spec *spec, struct person owner,
                  struct error *err);
/* The name of the first engine that takes overflow and this job, or NULL. Why any would not is
 * added to `refusal`. */
const char *engines_choose_overflow(const struct daemon *daemon, const struct spec *spec,
                                    struct person owner, struct error *refusal);
/* What `submit --dry-run` answers for it. */
json_t *engines_forecast(const struct daemon *daemon, const struct spec *spec, struct person owner);
/* Moves jobs that have waited too long to engines that take those. Returns when to look again. */
int64_t engines_overflow_waiting(struct engines *engines);
