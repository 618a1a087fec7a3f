/* round.h - tessel-engine: one round of work for one owner's attempts on one engine. It may block,
 * so it runs beside the daemon, which gives it a question on stdin:
 *
 *   engine, prefix   the settings, and how this installation's names start
 *   owner, user      an identity, and its name
 *   login_groups     as in the configuration
 *   route            see round_locate.c. With none, the round only finds each attempt's, from
 *                    the `context` that this has
 *   context          for the engine's commands, unless that lends an identity
 *   poll             whether to ask the engine, or only to submit
 *   attempts         each with its `name`, and where they apply: its `id` there; `stopping`;
 *                    `over`; `started`; `state` and `text`, as last told; `unsure_since`; and
 *                    `launch`, if it may be submitted now
 *
 * It answers with any `trouble`; whether it has `polled`; the words of a `failed_cancel`; and
 * `news` of the attempts that have some: each with its `name`, and any of `route`, `id`, `state`,
 * `text`, `started_at`, `outcome`, `unsure_since`, `fresh` (it is to be submitted) and `cleared`.
 * All that it does is safe to do again, as after a crash. */
#pragma once

#include "engine/engine.h"

struct round {
    const struct driver *driver;
    struct session session;
    const struct identity *owner;
    const char *user_key; /* the setting that names a user to submit as, if one is set */
    const json_t *route;  /* NULL in a round that finds routes */
    int spool;
    uid_t keeper; /* whose the attempts' folders are */
    uid_t guest;  /* who must be let into them, where the job runs as another; else the keeper */
    bool polled;  /* so what the engine has not shown, it does not have */
    struct sightings sightings; /* in order of name */
    struct strv doomed;         /* ids, to cancel at the end */
    int64_t submit_until;       /* on the steady clock */
    bool lacks_secrets;         /* a Job does, which is put right before more are created */
    size_t n_running, log_turn; /* whose logs are fetched; see round_follow.c */
    struct error trouble, failed_cancel;
};

/* Returns the answer. */
json_t *round_run(const json_t *question);

/* Around work on the spool, which root does with the keeper's rights. */
void round_borrow(const struct round *round);
/* Returns -1 if it is not there, or is somebody else's. */
int round_open_folder(const struct round *round, const char *name);
/* For an attempt's folder that cannot be made, by errno. Fails with EIO. */
int round_blame_spool(const struct round *round, struct error *err);
/* The environment and limits of the engine's commands, from a job's, which must outlast them. */
void round_adopt(struct round *round, const struct context *context);

/* round_locate.c: appends the news of each. */
void round_locate(struct round *round, const json_t *attempts, json_t *out);

/* round_submit.c and round_follow.c: each adds to the attempt's `news`. */

void round_submit(struct round *round, const json_t *attempt, json_t *news);
void round_follow(struct round *round, const json_t *attempt, json_t *news);
void news_end(json_t *news, const struct outcome *outcome);
void news_refuse(const struct round *round, const char *text, json_t *news);
