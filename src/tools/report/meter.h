/* meter.h - what an attempt held, used and cost between two moments. Reports and budgets share it.
 *
 * Like a meter, each figure has a whole-number reading at every moment of the attempt, and a period
 * gets the difference of two readings. So no split loses anything. */
#pragma once

#include "base/map.h"
#include "model/outside.h"
#include "model/prices.h"
#include "store/use.h"

enum kind { KIND_CPU, KIND_MEM, KIND_GPU, KINDS };

enum figure {
    FIGURE_RUN,                             /* ms */
    FIGURE_ALLOCATED,                       /* for each kind: CPU-ms, byte-seconds, card-ms */
    FIGURE_USED = FIGURE_ALLOCATED + KINDS, /* the same */
    FIGURE_WASTE = FIGURE_USED + KINDS,     /* microseconds of the whole machine */
    FIGURE_COST,                            /* millionths of the currency */
    FIGURE_WASTED_COST,
    FIGURES,
};

struct figures {
    __int128 of[FIGURES];
};

/* An attempt's cards of one model, with as large a part of its CPUs and memory. */
struct portion {
    char *model;            /* empty for an attempt with no cards */
    double weight;          /* in the attempt */
    double held[KINDS];     /* CPUs, bytes and cards */
    double (*rates)[KINDS]; /* of an hour, for each list of prices */
    int64_t unpriced_since; /* when its cards ceased to have a price; or NEVER */
    void *note;             /* for the caller; starts as NULL */
};

/* What many attempts have in common. */
struct holding {
    struct map_entry entry;
    int64_t label;
    char *key; /* in place of a label, for use outside tessel */
    char *user, *project;
    struct portion *portions;
    size_t n_portions;
};

/* One attempt, or one stretch of use outside tessel, whose job is 0. */
struct metered {
    struct attempt_use use;
    struct holding *holding;
    bool owns_holding;
    struct pauses pauses;
};

struct meter {
    struct store *store;
    int64_t now;           /* when whatever goes on is taken to end; the caller keeps it up */
    double machine[KINDS]; /* its size, for waste */
    struct price_list {
        struct time_range range;
        json_t *prices;
    } * lists;
    size_t n_lists;
    struct map holdings, outside_holdings;
};

/* Without this, all costs nothing. No holding may be left from before. */
void meter_load_prices(struct meter *meter);
/* Drops the holdings that ended attempts share. */
void meter_forget(struct meter *meter);
void meter_free(struct meter *meter);

/* A running attempt's outlasts meter_forget(). */
struct metered meter_attempt(struct meter *meter, const struct attempt_use *use);
struct metered meter_outside_use(struct meter *meter, const struct outside_stretch *stretch);
void metered_free(struct metered *metered);

/* When it ran. One that took no time is given a millisecond, so that some period has it. */
struct time_range meter_life(const struct meter *meter, const struct metered *metered);

bool metered_has_figure(const struct metered *metered, enum kind kind);

/* Use counts as even over the attempt. A paused one holds its memory and cards, but no CPUs. */
void meter_read(const struct meter *meter, const struct metered *metered,
                const struct portion *portion, struct time_range range, struct figures *ret);
