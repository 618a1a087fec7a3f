/* gpus.h - what the daemon does about its real cards, from what their watchers report.
 *
 * It keeps jobs from cards that are sick, silent, not ready or used outside tessel, holds shares to
 * their size, and measures each job's use. With no real card it does nothing. */
#pragma once

#include "daemon/core/service.h"
#include "daemon/services/gpus/occupancy.h"
#include "daemon/services/gpus/rediscovery.h"
#include "daemon/services/gpus/watchers.h"
#include "daemon/services/timer.h"

extern const struct service gpus_service;

static inline struct gpus *gpus_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &gpus_service);
}

struct card_state {
    struct occupancy occupancy;
    struct ids holders; /* sorted; no offers */
};

struct gpus {
    struct daemon *daemon;
    struct watchers *watchers;
    struct readiness *readiness[VENDOR_COUNT];
    struct rediscovery *rediscovery;
    bool driver_is_back; /* and its cards, whose device nodes may differ, are being found again */
    struct card_state *cards; /* by position in the machine */
    size_t n_cards;
    struct drains passing; /* as the scheduler was last told */
    /* Under maintenance now, and so let go of as if drained. The bookings service sets it. */
    struct drains maintained;
    bool started, drains_changed;

    struct map jobs; /* those on real cards */
    struct timer *tick;
};

/* The machine or the daemon's drains have changed. */
void gpus_reset(struct gpus *gpus);
/* After a resume: errors that cards reported before it no longer count, and the cards are found
 * again. */
void gpus_forgive(struct gpus *gpus);

/* NULL if there is none. */
const struct reading *gpus_reading(const struct gpus *gpus, size_t card);
/* Why the card at this position is not handed out, unless a person drained it; else NULL. */
const char *gpus_problem(const struct gpus *gpus, size_t card);
/* Adds `util`, `mem_used`, `outside` and `problem`. */
void gpus_describe(const struct gpus *gpus, size_t card, json_t *json);

/* gpu_jobs.c */

/* Starts measuring the jobs that are new on their cards, and kills those over their shares. */
void gpu_jobs_check(struct gpus *gpus);
/* Once a second, while there are any. */
void gpu_jobs_sample(void *gpus);

/* For a job on real cards. If it failed, the scheduler is told only once they have been looked at
 * again. */
bool gpu_jobs_take_end(void *gpus, int64_t job, const struct outcome *outcome);

struct gpu_use gpu_jobs_use(const struct gpus *gpus, int64_t job, int attempt);
/* As its file of samples will have them; NULL unless it runs on real cards. */
json_t *gpu_jobs_samples(const struct gpus *gpus, int64_t job);
/* Sets *ret only if the running job has been warned that its cards are idle. */
void gpu_jobs_explain(const struct gpus *gpus, int64_t job, struct reason *ret);
/* Before the daemon stops. */
void gpu_jobs_store_all(struct gpus *gpus);
void gpu_jobs_free(struct gpus *gpus);
