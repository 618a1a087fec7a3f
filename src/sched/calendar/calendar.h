/* calendar.h - room that is kept for the future, and which job may start in spite of it.
 *
 * Small jobs would overtake a large one for ever, and a sweep a colleague's job. So a job may get a
 * reservation, on the grounds that grounds.c weighs. Others may then start only if they fit beside
 * it, or end before it is due (backfill). */
#pragma once

#include "sched/queue/queue.h"

/* Why room is kept for a job. */
enum grounds {
    GROUNDS_NONE,
    GROUNDS_COST,  /* its waiting outweighs what the idle room costs others, or it is senior */
    GROUNDS_TURN,  /* a sweep has passed it over */
    GROUNDS_BRIEF, /* only brief jobs are in its way */
    GROUNDS_FIXED, /* it has its room, or was promised it; or the policy always reserves */
};

/* What outlasts one plan of a reservation. */
struct holder {
    int64_t id, since;
    bool promised; /* nothing but an administrator or its owner delays it */
};

struct reservation {
    int64_t id, since;
    bool promised;
    struct contender holder;
    enum grounds grounds;
    size_t node;
    struct card_hold *holds; /* the cards that it is planned to get */
    size_t n_holds;
    int64_t at;           /* when time limits make the room; NEVER if not within a day */
    int64_t until;        /* the job is then kept clear of bookings that begin before this */
    bool overdue;         /* `at` is the end of a booking, and jobs may still run then */
    int64_t gap_ms;       /* a job that is likely to be no longer may start all the same */
    struct ledger future; /* what jobs hold at that moment, this one among them */
    size_t lack;          /* the resource that it is for; cards come after the last */
};

enum { RESERVATIONS_MAX = 16 };

/* A reservation that no time limit ends could idle the machine for ever, so such
 * reservations lapse for a while. Each resource has its own timer. */
struct lapse_timer {
    int64_t since; /* room has been kept since then; NEVER if none is */
    int64_t lapsed_until;
    int doublings;
    bool wanted; /* by some job, in the plan that is being made */
};

/* How often the room that a waiting job needs has gone to one other user; see turns.c. */
struct passing {
    int64_t job, user;
    int64_t turns, since; /* the present turn is made of the runs that started after then */
    int64_t turn_ms;      /* how long the last one took */
};

/* A large job that has had a long one in its way. */
struct obstruction {
    int64_t job;
    int64_t cleared_at; /* since then only brief ones have been; NEVER while that is not so */
};

struct calendar_state {
    struct reservation reservations[RESERVATIONS_MAX]; /* each binds those after it */
    size_t n_reservations;
    struct holder holders[RESERVATIONS_MAX]; /* of the last plan */
    size_t n_holders;
    struct lapse_timer lapse_timers[VECTOR_MAX];
    struct passing *passings;
    struct obstruction *obstructions;
    size_t n_passings, n_obstructions;
    bool weighed; /* the last plan depended on ages, and so may change at the next tick */
    int64_t recalled_at;
    int64_t inside_caps[DIMENSIONS_MAX]; /* a buffer for inside_allows() */
};

/* For the files of calendar/ alone. */
static inline struct calendar_state *own_calendar(struct sched *sched)
{
    return (struct calendar_state *)sched->calendar;
}

/* After a restart, for a `tessel run` to come back to the room that was kept for it. */
#define CLIENT_PATIENCE_MS (10 * SECOND_MS)

/* memo.c */

/* All that the next plan takes over from the last, with times relative to `at`. */
json_t *calendar_to_memo(const struct sched *sched, int64_t at);
void calendar_recall(struct sched *sched, const json_t *value, int64_t at);

/* outlook.c: when there will be room for a job. */

/* Returns when time limits make room for the group, and sets `future`, which must be initialised,
 * to what is held then. If they do not by `latest`, it returns NEVER, and `future` is as if jobs
 * ended in the order in which they started. Either way it has the room of the bookings that begin
 * before `until` added. */
int64_t outlook_by_limits(const struct sched *sched, const struct group *group, int64_t latest,
                          int64_t until, struct ledger *future);
/* How long from `now` the room is expected to take, going by history, if nothing else starts. Runs
 * that started after `before` are left out. For `least_age_ms` see history_time_left(). */
int64_t outlook_by_history(const struct sched *sched, const struct group *group, int64_t now,
                           int64_t before, int64_t least_age_ms);

typedef bool run_test_fn(const struct sched *sched, const struct run *run, const void *context);
/* Whether the group would fit if the runs that pass the test had ended. */
bool outlook_fits_without(const struct sched *sched, const struct group *group, const int64_t *caps,
                          run_test_fn *test, const void *context);
/* The scarcest thing that the group lacks on the node; all kinds of demand for cards count as the
 * one after the last resource. */
size_t outlook_lack(const struct sched *sched, const struct group *group, size_t node,
                    const int64_t *caps);
/* Whether jobs of the other lane would take what those of the first lack. */
bool lanes_compete(const struct sched *sched, const struct lane *lane, size_t lack,
                   const struct lane *other);

/* grounds.c */

/* For the first job of a group, which lacks room. Sets the reservation's `grounds` and `gap_ms`. */
void grounds_weigh(struct sched *sched, const struct group *group, struct reservation *reservation);
/* Whether a reservation on these grounds needs no lapse, since they go if a job overstays. */
bool grounds_end_by_themselves(const struct sched *sched, enum grounds grounds);
/* Whether a group that has room, but no reservation, should have it before those that rank higher.
 */
bool grounds_to_go_first(const struct sched *sched, const struct group *group);
/* Call it before each plan. */
void grounds_forget_served(struct sched *sched);
/* When a large job will next have waited out its patience behind brief ones; NEVER if none will. */
int64_t grounds_next_change(const struct sched *sched);

/* turns.c */

/* Counts the turns that the starts at this moment complete. Returns whether there were any. */
bool turns_count(struct sched *sched);
/* Call it before each plan. */
void turns_forget_served(struct sched *sched);
/* Whether a sweep of that user has passed the job over for long enough; of any, if that is NULL. */
bool turns_are_up(const struct sched *sched, const struct job *job, const struct user *sweeper);
/* Whether a job that would borrow goes before the sweep all the same. A quota is for all of a
 * project's users, so it gives one of them no right over another. */
bool turns_outweigh_quota(const struct sched *sched, const struct job *job,
                          const struct group *sweep);
/* Whether the job is due, and the room that it needs will come with the end of a sweep's turn. */
bool turns_will_make_room(const struct sched *sched, const struct job *job);
/* Whether the user's next turn would make another's job due. */
bool turns_are_nearly_up(const struct sched *sched, const struct user *sweeper);
/* How many turns a sweep may have while a job of this group waits. */
int64_t turns_allowed(const struct group *group);

/* applicants.c */

struct applicant {
    struct job *job;
    struct contender contender;
    const struct holder *held; /* its reservation in the last plan, or NULL */
    bool due;                  /* a sweep has had its turns */
};

struct applicants {
    struct applicant *items;
    size_t count;
};

struct applicant applicant_of(const struct sched *sched, struct job *job);
/* The present holders, the jobs that are due, and each lane's first group that is old enough, in
 * order. The caller frees the items. */
struct applicants applicants_list(const struct sched *sched);
/* Whether the job, which may be NULL, keeps its reservation while its `tessel run` reconnects. */
bool holder_awaits_client(const struct sched *sched, const struct job *job);

/* plan.c */

struct calendar_state *calendar_new(void);
void calendar_free(struct sched *sched);

/* Chooses who has reservations now, by the built-in order. */
void reserve_plan(struct sched *sched);
/* Drops the ledgers, for when the machine changes. The next plan has the same holders. */
void reserve_clear(struct sched *sched);
/* For a policy script's order instead: clear, add the jobs in order, then finish. */
void reserve_clear_for_plan(struct sched *sched);
void reserve_for(struct sched *sched, struct job *job);
void reserve_finish(struct sched *sched);
/* For a job whose needs have changed: the next plan owes it nothing. */
void reserve_forget(struct sched *sched, int64_t id);
/* Until when nothing is reserved of what the group lacks on the node. It may be in the past. */
int64_t reserve_lapsed_until(const struct sched *sched, const struct group *group, size_t node);
/* When time alone may next change the plan; NEVER if it will not. */
int64_t reserve_next_change(const struct sched *sched);

/* reserve.c */

/* How long a job may run and is likely to; NEVER for no limit. */
struct run_time {
    int64_t limit, likely;
};

static inline struct run_time group_run_time(const struct group *group)
{
    return (struct run_time){ group->needs.time_ms ?: NEVER, group->likely_ms };
}

/* Counts a new run in each reservation that it will overlap. */
void reserve_note_start(struct sched *sched, const struct run *run);
/* The job whose reservation the run would delay with this time limit, or 0. */
int64_t reserve_delayed_by(const struct sched *sched, const struct run *run, int64_t limit_ms);
/* Counts a run in each reservation that it will overlap only with this new time limit. */
void reserve_note_limit(struct sched *sched, const struct run *run, int64_t limit_ms);
/* How many reservations, from the first, the group's next job has to respect. */
size_t reserve_binding(const struct sched *sched, const struct group *group, enum tier tier);
/* Initialises *ret to what a job of that length must fit beside, given the first `count`
 * reservations. */
void reserve_only_ledger(const struct sched *sched, size_t count, struct run_time time,
                         struct ledger *ret);
/* The same, and also the room that is kept for bookings, claims and paused jobs. */
void reserve_ledger(const struct sched *sched, size_t count, struct run_time time, enum tier tier,
                    struct ledger *ret);
/* NULL if the job has none. */
const struct reservation *reserve_find(const struct sched *sched, int64_t id);

/* pause.c: a paused job has given up its CPUs and keeps all else. */

/* The first paused job that has room to resume, or NULL. */
struct job *pause_next_to_resume(const struct sched *sched);
/* When it would be certain to be gone, if it went on now. */
int64_t pause_end_if_resumed(const struct sched *sched, const struct run *run);
/* Adds the CPUs that paused jobs wait for, which new borrowers must leave to them. */
void pause_book_awaited(const struct sched *sched, struct ledger *ledger);
/* The id of a paused job for which CPUs are kept now; 0 if there is none. */
int64_t pause_find_awaiting(const struct sched *sched);
/* When that next changes by time alone; NEVER if it will not. */
int64_t pause_next_change(const struct sched *sched);

/* book.c */

struct book_request {
    const struct booking *booking;
    const struct group *group; /* of a job that needs the same */
    const struct room *old;    /* which it replaces, or NULL */
    bool mends;                /* that has lost some room, so only sound cards will do */
};

/* Sets the node and holds of *ret. False if other bookings leave no room. */
bool book_choose(const struct sched *sched, const struct book_request *request, struct run *ret);
/* The one that is to blame for that, and when; NULL if there is room. */
const struct room *book_find_clash(const struct sched *sched, const struct book_request *request,
                                   int64_t *ret_at);

/* inside.c: a booking's own jobs stand outside the order, the limits and the quotas. */

/* As select_allows(), for a group that has a room. *ret_obstacle, unless that is NULL, gets the
 * step that the job must end before, if it fits otherwise. */
bool inside_allows(const struct sched *sched, const struct group *group, struct ledger *ret,
                   const struct step **ret_obstacle);
/* Whether its jobs start with a shorter time limit, where their own would be too long. */
bool inside_may_be_cut(const struct sched *sched, const struct group *group);
/* False if the limits of its user or project hold its next job back. */
bool inside_keeps_limits(const struct sched *sched, const struct group *group);
struct job *inside_next(const struct sched *sched);

/* select.c */

/* The first job in the built-in order that may start now in that tier, or NULL. The order, the
 * limits and the reservations must have been planned. */
struct job *select_next(const struct sched *sched, enum tier tier);
/* Whether the group's next job may start now in that tier. If so, and if `ret` is not NULL, that is
 * initialised to what the job must be placed beside. */
bool select_allows(const struct sched *sched, const struct group *group, enum tier tier,
                   struct ledger *ret);
/* The same in the first tier that allows it. */
bool select_allows_any(const struct sched *sched, const struct group *group, struct ledger *ret);
