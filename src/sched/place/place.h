/* place.h - what is booked on the machine, what fits beside that, and where a job should go.
 *
 * This part knows nothing of the queue's order or of quotas. Others ask it "what if" questions by
 * passing a ledger of their own. */
#pragma once

#include "sched/state.h"

/* A set of bookings. It can exceed what there is: a drain books everything, and a reload may shrink
 * the machine. The arrays are one allocation. */
struct ledger {
    int64_t *nodes;   /* NODE_RESOURCES entries for each node */
    int64_t *shared;  /* the other resources */
    int64_t *cards;   /* in the units of card_capacity() */
    int64_t *outside; /* for each node, the memory that is used by no job */
    size_t size;
    const int64_t *caps; /* if not NULL, the most that one job may get of each quota dimension */
};

struct card_facts {
    size_t model;     /* the position of the first card of the same model */
    size_t vendor;    /* and of the same vendor */
    double price;     /* before any job has been seen */
    size_t dimension; /* of its model, if a quota names that; else 0 */
    int64_t capacity; /* copied here, since a search of many cards is bound by the CPU's cache */
    int64_t desktop;  /* of that, what a desktop had at the last look */
    bool single_process;
    uint64_t kind; /* a digest that is equal for cards that no known job could tell apart */
};

/* One job's cards are of one family: a model, or a vendor if it may mix models. */
static inline size_t card_family(const struct card_facts *facts, const struct lane *lane)
{
    return lane->mixed ? facts->vendor : facts->model;
}

enum { SHAPES_MAX = 256 };

struct place_state {
    struct card_facts *card_facts;
    struct ledger idle, drained, booked;     /* nothing; only the drains; those and every run */
    struct run *runs, *claims;               /* oldest first, and by id */
    size_t n_leaving, n_paused, n_exclusive; /* of the runs; the last have cores to themselves */
    size_t n_cut;                            /* and these have a shorter limit than their own */
    uint64_t version;                        /* counts changes of the runs and claims */
    bool cores_changed;                      /* so the runs that share cores may have to move */
    int64_t outside_mem;
    bool memory_is_full;
    struct map filters;
    struct prices {
        struct map shapes;
        double arrivals;  /* of all shapes */
        size_t changes;   /* arrivals, starts and ends since prices were set */
        uint64_t version; /* differs each time that they are */
        struct cached_worth *cache;
    } prices;
    uint64_t random;
};

/* runs.c */

struct place_state *place_new(void);
void place_free(struct sched *sched);
/* Binding leaves nothing booked. Once the groups are bound, call run_rebind() for each run and
 * claim, and then price_bind(). */
void place_bind(struct sched *sched);
void place_unbind(struct sched *sched);
void run_rebind(struct sched *sched, struct run *run);

/* Adds a copy of `initial` to the runs or the claims. It books nothing yet. */
struct run *run_open(struct sched *sched, struct run initial);
void run_free(struct sched *sched, struct run *run);
/* Gives it a stored grant, and finds that grant's node and cards in the present machine. */
void run_restore_grant(struct sched *sched, struct run *run, const struct grant *grant);
/* Adds (+1) or removes (-1) it in what is booked. Claims are never booked. */
void run_book(struct sched *sched, const struct run *run, int sign);
/* When its time limit ends it; NEVER if it has none, or is paused. */
int64_t run_deadline(const struct run *run);
/* If it had that time limit, and were not paused. */
int64_t run_deadline_with(const struct run *run, int64_t limit_ms);

/* Changes `ledger` to what it will be once the leaving runs have gone and the claims are met. */
void ledger_apply_claims(const struct sched *sched, struct ledger *ledger);
/* The same for a new copy of what is booked. */
void ledger_after_claims(const struct sched *sched, struct ledger *ret);

/* ledger.c */

void ledger_init(struct ledger *ledger, const struct machine *machine);
/* Initialises *ret, with no caps. */
void ledger_copy(const struct sched *sched, struct ledger *ret, const struct ledger *from);
void ledger_free(struct ledger *ledger);
void ledger_assign(struct ledger *to, const struct ledger *from);
/* Adds (+1) or removes (-1) all that the other has. */
void ledger_add(struct ledger *ledger, const struct ledger *other, int sign);
/* Raises each entry to the other ledger's, where that is larger. */
void ledger_raise_to(struct ledger *ledger, const struct ledger *other);

static inline int64_t *ledger_entry(const struct ledger *ledger, size_t node, size_t resource)
{
    if (resource < NODE_RESOURCES)
        return &ledger->nodes[node * NODE_RESOURCES + resource];
    return &ledger->shared[resource - NODE_RESOURCES];
}

/* A view of the same bookings with other caps. It must not be freed. */
static inline struct ledger ledger_capped(const struct ledger *ledger, const int64_t *caps)
{
    struct ledger view = *ledger;
    view.caps = caps;
    return view;
}

/* These book so much that no job's end can make room again. */
void ledger_close(struct ledger *ledger, size_t node, size_t resource);
void ledger_close_card(struct ledger *ledger, size_t card);
void ledger_drain(const struct sched *sched, struct ledger *ledger, const struct drain *drain);

/* How much a job on `node` could have; never negative. */
int64_t ledger_free_amount(const struct sched *sched, const struct ledger *ledger, size_t node,
                           size_t resource);
int64_t ledger_card_free(const struct sched *sched, const struct ledger *ledger, size_t card);

/* Adds (+1) or removes (-1) a run. A paused one has no CPUs. */
void ledger_book(const struct sched *sched, struct ledger *ledger, const struct run *run, int sign);
/* The same for its CPUs alone, whether or not it is paused. */
void ledger_book_cpus(struct ledger *ledger, const struct run *run, int sign);
/* Whether the run could be booked, on its very node and cards. */
bool ledger_has_room(const struct sched *sched, const struct ledger *ledger, const struct run *run);

/* memory.c: a job that may use more than it reserved is booked at what it does use. Until that has
 * stopped growing, it is booked at what similar jobs have used. Memory that is used outside any job
 * is booked too. */

static inline int64_t run_memory(const struct sched *sched, const struct run *run)
{
    const int64_t *demand = run->job->group->demand;
    int64_t expected = run->settled ? 0 : demand[sched->n_resources + DEMAND_EXPECTED_MEM];
    return MAX(demand[RESOURCE_MEM], MAX(run->mem_used, expected));
}

/* As much of `bytes` as the job could use; 0 if that is hardly more than it reserved. */
int64_t memory_beyond_reserved(const struct job *job, int64_t bytes);
/* These take a new measurement. `in_use` includes `outside`. */
void memory_note_run(struct sched *sched, struct run *run, int64_t bytes);
void memory_note_total(struct sched *sched, int64_t in_use, int64_t outside);
void memory_note_desktops(struct sched *sched, const int64_t *bytes);

/* filter.c */

/* For each card, whether it passes. A filter that does not compile passes none. The result is good
 * until the next call. */
const bool *filter_accepted_cards(struct sched *sched, const struct card_filter *filter);
/* The nodes of a partition, or all for NULL. The range is empty if there is no such partition. */
void partition_nodes(const struct machine *machine, const char *partition, size_t *ret_first,
                     size_t *ret_end);

/* fit.c: starting, refusing and explaining all ask here whether a job fits, so they agree. */

/* The most of each entry of a demand that one job of `lane` could get on `node`. */
void fit_room(const struct sched *sched, const struct ledger *ledger, const struct lane *lane,
              size_t node, int64_t *ret_room);
/* The same, taking each entry from whichever of the lane's nodes has most. */
void fit_most_room(const struct sched *sched, const struct ledger *ledger, const struct lane *lane,
                   int64_t *ret_room);
/* How many entries of `demand` exceed `room`. */
size_t fit_shortfalls(const struct sched *sched, const int64_t *demand, const int64_t *room);
bool fit_on_node(const struct sched *sched, const struct ledger *ledger, const struct group *group,
                 size_t node);
bool fit_anywhere(const struct sched *sched, const struct ledger *ledger,
                  const struct group *group);
/* How many cards like this one the ledger's caps allow, in fractions of WHOLE_CARD. */
int64_t fit_cap_for_card(const struct sched *sched, const struct ledger *ledger, size_t card);
/* The most cards of one model on `node` that are in `cards` and wholly free. */
int64_t fit_cards_of_one_model(const struct sched *sched, const struct ledger *ledger,
                               const bool *cards, size_t node);

/* place.c */

/* How much of the card a job with these needs would book. */
int64_t place_amount_of_card(const struct needs *needs, const struct card *card);
/* Chooses the node and bookings of a new run. The group must fit beside `ledger`. */
void place_run(const struct sched *sched, const struct ledger *ledger, const struct group *group,
               struct run *run);
/* Writes the grant that follows from those. */
void place_write_grant(const struct sched *sched, struct run *run);

/* price.c */

void price_bind(struct sched *sched);
/* Counts the arrival of one of the group's jobs. */
void shapes_note(struct sched *sched, const struct group *group);
/* Remembers the counts that have changed. */
void shapes_remember(struct sched *sched);
void shapes_recall(struct sched *sched, const char *name, const struct memo *memo);
/* Sets new prices, if enough has changed. */
void price_plan(struct sched *sched);

/* cores.c */

/* Moves the jobs that share cores off those that have been taken, and onto those that are free. */
void cores_settle(struct sched *sched);
