/* remotes.h - jobs on other engines. tessel-engine does all that could block, in rounds: see
 * engine/round.h.
 *
 * An attempt is stored with its name before any round hears of it, and stays until nothing of it is
 * left there. */
#pragma once

#include "daemon/requests.h"

/* One owner's attempts on one engine and by one route, which share their rounds. */
struct convoy {
    struct remotes *remotes;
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
    struct convoy *prev, *next;
};

struct remote {
    struct map_entry entry;
    struct sending stored;
    struct convoy *convoy;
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

struct remotes {
    struct daemon *daemon;
    json_t *engines;
    char *prefix;
    struct convoy *convoys;
    struct map by_job; /* those that are not over */
    size_t n_busy;
    struct event *timer;
    int64_t overflow_at;
};

/* remotes.c */

struct remotes *remotes_new(struct daemon *daemon);
/* Takes NULL. */
void remotes_free(struct remotes *remotes);
/* When the configuration has changed. */
void remotes_configure(struct remotes *remotes);
/* Before the jobs are restored. */
void remotes_load(struct remotes *remotes);

/* NULL if there is none of that name, in any letter case. */
json_t *remotes_engine(const struct remotes *remotes, const char *name);
/* NULL unless the job is on an engine now. */
struct remote *remotes_find(const struct remotes *remotes, int64_t job);
/* A new one for an attempt of the job. The caller frees it. */
char *remotes_make_name(const struct remotes *remotes, int64_t job);

/* For ACTION_SEND and ACTION_STOP, before the commit. */
void remotes_send(struct remotes *remotes, const struct action *action);
void remotes_stop(struct remote *remote, bool force);
void remotes_store(struct remote *remote);
/* Puts one that is unsent into another convoy, and stores it. `route` may be NULL. */
void remotes_move(struct remote *remote, json_t *engine, json_t *route);
/* Frees the convoys that have nothing to do. */
void remotes_prune(struct remotes *remotes);
/* Stores that its outcome is known; and later forgets it. */
void remotes_close(struct remote *remote);
void remotes_drop(struct remote *remote);

/* Adds the engine's word to the scheduler's. */
void remotes_explain(const struct remotes *remotes, int64_t job, struct reason *reason);
/* {"engine", "id", "folder"}; the id is null until the engine has taken it. */
json_t *remote_to_json(const struct remote *remote);
void remotes_add_notes(const struct remotes *remotes, json_t *notes);

/* remote_rounds.c */

/* After a commit: starts the rounds that are due. */
void remotes_consider(struct remotes *remotes);

/* remote_choice.c */

/* Adds the numbers of the groups among its `members`. */
void remotes_resolve_members(json_t *engine);
/* Borrows from the job, which must be loaded for launch. */
struct person remotes_owner(const struct job_record *job);
/* For a job that names an engine: spells that as the configuration does, and fails unless the job
 * could be sent. */
int remotes_check(const struct daemon *daemon, struct spec *spec, struct person owner,
                  struct error *err);
/* The name of the first engine that takes overflow and this job, or NULL. Why any would not is
 * added to `refusal`. */
const char *remotes_choose_overflow(const struct daemon *daemon, const struct spec *spec,
                                    struct person owner, struct error *refusal);
/* What `submit --dry-run` answers for it. */
json_t *remotes_forecast(const struct daemon *daemon, const struct spec *spec, struct person owner);
/* Moves jobs that have waited too long to engines that take those. Returns when to look again. */
int64_t remotes_overflow_waiting(struct remotes *remotes);
