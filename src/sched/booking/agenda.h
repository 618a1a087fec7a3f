/* agenda.h - the bookings, the room that each keeps, and what they leave over time.
 *
 * A job that starts now cares only for the most that is booked before it ends. So all the periods
 * come down to a few "steps": the moments at which more of something is booked than at any since
 * now. The end of a booking that is under way is one too, as its jobs then become outsiders. The
 * cost of a start follows the number of steps, not of bookings. */
#pragma once

#include "sched/place/place.h"

/* What maintenance takes of a node's CPUs or of a card: more than there is, yet safe to add up. */
#define UNDER_MAINTENANCE (INT64_C(1) << 47)

/* A booking, and where it is. */
struct room {
    struct map_entry entry;
    char *key;
    struct booking booking;
    json_t *place; /* [node, [UUID...]], as it is remembered; NULL until one is chosen */

    /* These follow from the machine. */
    ssize_t node; /* -1 for the whole machine, or if it has none */
    struct card_hold *holds;
    size_t n_holds;
    struct ledger amounts;
    uint64_t mended_for; /* a digest of what there was to choose from, when that was last tried */

    /* And these from the time. */
    struct period period; /* under way or next; it begins NEVER if all are over */
    bool active;
    struct ledger used; /* by the runs inside it; see agenda_weigh() */
};

/* The beginning (+1) or the end (-1) of a period. */
struct edge {
    int64_t at, from;
    int sign;
    const struct room *room;
};

struct step {
    int64_t at;           /* INT64_MIN for the bookings that are under way */
    struct ledger kept;   /* the most that is booked at any time until then */
    struct ledger coming; /* the same, of the periods that have not begun */
    /* See agenda_weigh(). */
    struct ledger load;    /* what is booked then, and what runs may still hold */
    struct ledger ceiling; /* the most of that, in this step and the earlier ones */
};

struct agenda {
    struct map rooms;
    json_t *recalled; /* places, by key, of bookings that are yet to be restored */
    bool changed;     /* since the edges were listed */
    struct edge *edges;
    size_t n_edges;
    struct ledger capacity;

    /* These hold from `since` until the next edge. */
    int64_t since, next_edge;
    uint64_t version;
    struct step *steps;
    struct room **active;
    size_t n_steps, n_active;

    bool to_mend;
    uint64_t n_removed;
    struct weighing {
        int64_t now;
        uint64_t runs_version, version;
        bool later;
    } weighed;
    struct ledger inside; /* the sum of each room's `used` */
};

/* rooms.c */

struct agenda *agenda_new(void);
void agenda_free(struct sched *sched);
/* After place_bind(). */
void agenda_bind(struct sched *sched);
void agenda_unbind(struct sched *sched);

/* Takes NULL, and returns it if there is none. */
struct room *room_find(const struct sched *sched, const char *name);
/* These three need agenda_update(). The first adds or replaces one, which keeps its place. */
struct room *room_put(struct sched *sched, const struct booking *booking);
void room_remove(struct sched *sched, struct room *room);
/* Gives it the node and cards of `place`, and remembers them. */
void room_move(struct sched *sched, struct room *room, const struct run *place);
void room_recall(struct sched *sched, const char *key, const struct memo *memo);

/* Whether a drain makes the card useless to the room. One that passes does only once it begins. */
bool room_shuns_card(const struct sched *sched, const struct room *room, size_t card);
bool room_is_short(const struct sched *sched, const struct room *room);
/* The room that the run counts as part of, or NULL. */
struct room *room_of_run(const struct run *run);
/* Until when its jobs are free of limits and quotas: 0 for NULL, or if it is a project's. */
static inline int64_t room_exempts_until(const struct room *room)
{
    return room && !room->booking.needs.project ? room->period.until : 0;
}

/* Only while the run is not charged. */
static inline void run_find_room(struct run *run)
{
    run->room = room_of_run(run);
    run->exempt_until = room_exempts_until(run->room);
}

static inline bool run_is_exempt(const struct run *run)
{
    return run->exempt_until && run_deadline(run) <= run->exempt_until;
}

/* Confines `ledger` to what one more job may have of the room beside `used`, and points it to
 * `caps`, which has DIMENSIONS_MAX entries. CPUs and memory that the booking does not name may
 * also come from what `others` leaves free. */
void room_confine(const struct sched *sched, const struct room *room, const struct ledger *used,
                  const struct ledger *others, struct ledger *ledger, int64_t *caps);
/* Whether the group fits in the room, if that is empty. */
bool room_could_hold(const struct sched *sched, const struct room *room, const struct group *group);

/* steps.c */

static inline bool agenda_is_stale(const struct sched *sched)
{
    const struct agenda *agenda = sched->agenda;
    return agenda->changed || sched->now >= agenda->next_edge || sched->now < agenda->since;
}

void agenda_update(struct sched *sched);
void agenda_drop_steps(struct sched *sched);

/* When a job with that limit, or 0 for none, is certain to be gone if it starts then. */
static inline int64_t end_of_limit(const struct sched *sched, int64_t start, int64_t limit_ms)
{
    return limit_ms && limit_ms != NEVER ? start + limit_ms + sched->settings.grace_ms : NEVER;
}

static inline int64_t end_of_job(const struct sched *sched, const struct group *group,
                                 int64_t start)
{
    return end_of_limit(sched, start, group->needs.time_ms);
}

/* The longest limit with which a job that starts now is gone by the step; it may be negative. */
static inline int64_t limit_before(const struct sched *sched, const struct step *step)
{
    return MAX(step->at, sched->now) - sched->now - sched->settings.grace_ms;
}

/* How many steps come before that time. */
size_t agenda_steps_before(const struct sched *sched, int64_t end);
/* When a run or a claim is certain to be gone. */
int64_t agenda_end_of_run(const struct sched *sched, const struct run *run);

/* Brings `load`, `ceiling`, `used` and `inside` up to date; with `later`, as they will be once the
 * leaving runs have gone. They are a cache, so others call this only to read them. */
void agenda_weigh(const struct sched *sched, bool later);
/* For when a run's flags have been changed behind run_book()'s back. */
void agenda_forget_weights(const struct sched *sched);

/* Raises the ledger to what an outsider's job must fit beside, if it may last until `end`. */
void agenda_raise(const struct sched *sched, struct ledger *ledger, int64_t end);
/* A more cautious form of that, from which runs may then be taken out: adds (+1) or removes (-1)
 * the most that is booked and unused, until one time for cards and another for all else. */
void agenda_add_room(const struct sched *sched, struct ledger *ledger, int64_t amounts_end,
                     int64_t cards_end, int sign);
/* Whether any of the card is booked before that time. */
bool agenda_keeps_card(const struct sched *sched, size_t card, int64_t end);

enum {
    RUN_IS_NEW = 1,  /* it is in no list yet */
    RUN_RESUMES = 2, /* only its CPUs are in question */
    LEAVERS_ARE_GONE = 4,
};

/* The first step at which the run would hold booked room if it lasted until `end`; or NULL. */
const struct step *agenda_obstacle(const struct sched *sched, const struct run *run, int64_t end,
                                   int flags);
/* The first that shuts out an outsider's job of the group even on an idle machine, if it lasts that
 * long; or NULL. */
const struct step *agenda_barrier(const struct sched *sched, const struct group *group);

/* sweep.c: what is booked at each time, by going through all the edges. */

struct sweep {
    const struct agenda *agenda;
    const struct room *skipped;
    bool skips_maintenance;
    size_t next;
    struct period span;  /* from now on */
    struct ledger level; /* what is booked in that */
};

/* The caller frees the level. Each call of sweep_next() moves on to a later span. */
struct sweep sweep_begin(const struct sched *sched);
bool sweep_next(struct sweep *sweep);

/* After the group is next shut out: when it could start again on an idle machine, or NEVER; and
 * the longest limit with which it could in the following weeks, or 0. */
struct opening agenda_opening(const struct sched *sched, const struct group *group);
/* Whether that comes of a repeating booking, and so will happen again. */
bool agenda_shuts_out_again(const struct sched *sched, const struct group *group);
/* Of the bookings in force at that time but `skipped`, the one that is most in the group's way. */
const struct room *agenda_culprit(const struct sched *sched, const struct group *group, int64_t at,
                                  const struct room *skipped, bool skips_maintenance);
/* Whether the two take any of the same thing. */
bool ledgers_meet(const struct ledger *a, const struct ledger *b);
