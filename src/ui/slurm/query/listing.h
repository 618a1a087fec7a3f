/* listing.h - asking the daemon for jobs, and the filters that squeue, sacct and scancel share. */
#pragma once

#include "api/client.h"
#include "model/selector.h"
#include "ui/slurm/query/job.h"
#include "ui/slurm/query/usage.h"

/* How long squeue and scontrol know a job that has ended: Slurm's MinJobAge. */
enum { MIN_JOB_AGE_SECONDS = 300 };

/* What to ask for beyond a job's ids, state, name, user and needs. Each costs time. */
enum {
    WITH_TIMES = 1 << 0,
    WITH_OUTCOME = 1 << 1,
    WITH_OWNER = 1 << 2,
    WITH_GROUP = 1 << 3,
    WITH_EXTRAS = 1 << 4, /* and `attached` */
    WITH_PATHS = 1 << 5,  /* and the command */
    WITH_ALL = (1 << 6) - 1,
    FOLD_WAITING = 1 << 6,   /* an array's tasks that wait are one row */
    FOLD_CANCELLED = 1 << 7, /* so are those that were cancelled before they started */
};

/* Starts as { 0 }. */
struct listing {
    struct client *client;
    struct job *jobs;
    size_t count;
    json_t *kept;      /* what the jobs borrow from */
    struct strv texts; /* likewise */
    char *partitions;  /* all the machine's, with commas */
};

#define AUTO_LISTING AUTO(listing_free)
void listing_free(struct listing *listing);

/* One request that does no harm when repeated, on the listing's connection. Consumes `params`. */
int listing_ask(struct listing *listing, const char *op, json_t *params, json_t **ret,
                struct error *err);

/* Appends the jobs, by array and id. An id that is unknown gives none. */
int listing_add(struct listing *listing, const struct selector *selector, unsigned with,
                struct error *err);

/* Adds "7", "7_3", "7_*", or tasks as squeue shows them: "7_[3-9%2]". Fails with EINVAL. */
int select_slurm_id(struct selector *selector, const char *id, struct error *err);
/* Makes the selector choose only jobs that Slurm's controller would still know. */
void select_recent(struct selector *selector);
/* Narrows it to those of tessel's states that any of these can stand for. */
void select_states(struct selector *selector, unsigned states);

/* An empty list passes every job. Starts as { 0 }. */
struct filter {
    struct strv uids, names, partitions, accounts, qoses, bookings, nodes;
    bool no_user; /* none of those that were named exists */
};

#define AUTO_FILTER AUTO(filter_free)
void filter_free(struct filter *filter);

/* Reads whichever of --name, --partition, --account, --qos, --reservation and --nodelist were
 * given. */
int filter_read(const struct given *given, struct filter *ret, struct error *err);
/* A name or a number. False if there is no such user. */
bool filter_add_user(struct filter *filter, const char *user);
/* Leaves to the daemon what it can test. Returns the WITH_ flags that the rest needs. */
unsigned filter_narrow(const struct filter *filter, struct selector *selector);
bool filter_passes(const struct filter *filter, const struct job *job);
