/* What runs have taught: how long each kind of job takes, and what each user has had lately.
 *
 * A group's estimate follows from these records alone, so it is the same after a restart. */
#include <inttypes.h>
#include <math.h>
#include <utlist.h>

#include "sched/digest.h"
#include "sched/queue/private.h"

#define MILLION 1e6
/* Shorter runs count as this long: the differences between them are noise. */
#define SHORTEST_RUN_MS (10 * SECOND_MS)
/* Use, and the rate at which jobs come, are those of about the last day. */
#define FADE_MS DAY_MS

/* Each run moves an average by at least 1 part in this many. A kind changes with each new sweep;
 * what is usual for a size does not. */
enum { RUNS_OF_A_KIND = 3, RUNS_OF_A_SIZE = 8 };
/* These bound the memory, and the work for one job's end. */
enum { KINDS_MAX = 4096, ESTIMATES_FOR_AN_END = 256 };

/* One user's jobs with the same needs and priority. Its average, like a user's, is of the part of
 * the time limit that they used: in millionths of its logarithm, since that varies so widely. */
struct kind {
    struct map_entry entry;
    uint64_t digest;
    struct runtime_average average;
    int64_t served_at, ended_at; /* the latest start and end of those that are over */
};

static double unfaded(int64_t ms)
{
    return exp(-(double)MAX(ms, 0) / FADE_MS);
}

static double fading_at(struct fading fading, int64_t now)
{
    return (double)fading.amount / MILLION * unfaded(now - fading.at);
}

static void fading_add(struct fading *fading, double amount, int64_t at)
{
    int64_t later = MAX(fading->at, at);
    double sum = fading_at(*fading, later) + amount * unfaded(later - at);
    *fading = (struct fading){ llround(sum * MILLION), later };
}

double history_recent_share(const struct sched *sched, const struct user *user)
{
    return fading_at(user->use, last_tick(sched));
}

double history_arrivals(const struct sched *sched, int64_t span_ms)
{
    return fading_at(sched->queue->ends, last_tick(sched)) * (double)span_ms / FADE_MS;
}

static struct runtime_average *average_of_owner(const struct group *group)
{
    return group_nominal_limit(group) < HORIZON_MS ? &group->user->with_limit
                                                   : &group->user->without_limit;
}

static struct kind *kind_of(const struct sched *sched, uint64_t digest)
{
    return map_find(&sched->queue->kinds, &digest, sizeof digest);
}

static void estimate(const struct sched *sched, struct group *group)
{
    const struct kind *kind = kind_of(sched, group->kind);
    const struct runtime_average *average =
        kind && kind->average.runs ? &kind->average : average_of_owner(group);
    group->likely_ms =
        llround((double)group_nominal_limit(group) * exp((double)average->mean / MILLION));
    group->has_history = average->runs > 0;
    group->served_at = MAX(group->served_at, kind ? kind->served_at : 0);
}

void history_join(struct sched *sched, struct group *group)
{
    const int64_t numbers[] = { group->user->id, group->traits.priority,
                                group_nominal_limit(group) };
    AUTO_STRBUF struct strbuf key = { 0 };
    needs_room_key(&group->needs, &key);
    group->kind = digest_bytes(0, key.data, key.length);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        group->kind = digest_add(group->kind, numbers[i]);
    estimate(sched, group);
}

bool history_can_rank(const struct group *group)
{
    return group_nominal_limit(group) < HORIZON_MS ||
           group->user->without_limit.runs == RUNS_OF_A_KIND;
}

int64_t history_expected(const struct group *group)
{
    return group->has_history || group_nominal_limit(group) < HORIZON_MS ? group->likely_ms : 0;
}

int64_t history_usual_for_size(const struct sched *sched, const struct group *group)
{
    int size = group->lane->size_class;
    return size < LARGE_CLASSES && sched->queue->of_size[size].runs > 1
               ? MIN(sched->queue->of_size[size].mean, group->needs.time_ms ?: NEVER)
               : 0;
}

/* Run times are heavy-tailed: a job that has outlived its kind is likely to last as long again. */
int64_t history_time_left(const struct run *run, int64_t now, int64_t least_age_ms)
{
    const struct group *group = run->job->group;
    int64_t age = attempt_run_ms(run->started_at, run->interruption, now);
    if (!history_expected(group) && age < least_age_ms)
        return NEVER;
    int64_t left = MAX(age, history_expected(group) - age);
    return run_limit(run) ? MIN(left, MAX(0, run_limit(run) - age)) : left;
}

static void remember_kind(struct sched *sched, const struct kind *kind, json_t *value)
{
    AUTO_FREE char *key = xasprintf("kind:%" PRIx64, kind->digest);
    remember(sched, key, kind->ended_at, value);
}

static void drop_kind(struct sched *sched, struct kind *kind)
{
    map_remove(&own(sched)->kinds, kind);
    free(kind);
}

static struct kind *find_kind(struct sched *sched, uint64_t digest)
{
    struct kind *kind = kind_of(sched, digest);
    if (kind)
        return kind;
    if (map_count(&own(sched)->kinds) == KINDS_MAX) {
        struct kind *stalest = map_first(&own(sched)->kinds);
        MAP_FOREACH(struct kind, other, &own(sched)->kinds)
            stalest = other->ended_at < stalest->ended_at ? other : stalest;
        remember_kind(sched, stalest, NULL);
        drop_kind(sched, stalest);
    }
    kind = xcalloc(1, sizeof *kind);
    kind->digest = digest;
    map_add(&own(sched)->kinds, kind, &kind->digest, sizeof digest);
    return kind;
}

void history_free(struct sched *sched)
{
    MAP_FOREACH(struct kind, kind, &own(sched)->kinds)
        drop_kind(sched, kind);
}

static void follow(struct runtime_average *average, int64_t value, int64_t runs)
{
    average->runs = MIN(average->runs + 1, runs);
    average->mean += (value - average->mean) / average->runs;
}

static void learn_length(struct sched *sched, const struct group *group, struct kind *kind,
                         int64_t ran_ms)
{
    double part = (double)MAX(ran_ms, SHORTEST_RUN_MS) / (double)group_nominal_limit(group);
    int64_t log_part = llround(log(MIN(part, 1)) * MILLION);
    follow(&kind->average, log_part, RUNS_OF_A_KIND);
    follow(average_of_owner(group), log_part, RUNS_OF_A_KIND);
    if (group->lane->size_class >= LARGE_CLASSES)
        return;
    struct runtime_average *average = &own(sched)->of_size[group->lane->size_class];
    follow(average, ran_ms, RUNS_OF_A_SIZE);
    AUTO_FREE char *key = xasprintf("size:%d", group->lane->size_class);
    remember(sched, key, sched->now,
             json_pack("[I I]", (json_int_t)average->mean, (json_int_t)average->runs));
}

/* The run's own group first, and then the owner's others in rotation. */
static void estimate_anew(struct sched *sched, struct group *group)
{
    struct user *user = group->user;
    const struct group *first = group;
    for (int i = 0; i < ESTIMATES_FOR_AN_END && (!i || group != first); i++, group = user->groups) {
        DL_DELETE2(user->groups, group, user_prev, user_next);
        DL_APPEND2(user->groups, group, user_prev, user_next);
        estimate(sched, group);
        group_requeue(sched, group);
    }
}

static void note_use(struct sched *sched, const struct run *run, int64_t ran_ms)
{
    struct user *user = run->job->group->user;
    int64_t card_fractions = 0;
    for (size_t i = 0; i < run->grant.n_cards; i++)
        card_fractions += run->grant.cards[i].fraction;
    double share = dominant_share(sched, run->job->group->demand, card_fractions);
    fading_add(&user->use, share * (1 - unfaded(ran_ms)), sched->now);
    fading_add(&user->ends, 1, sched->now);
    fading_add(&own(sched)->ends, 1, sched->now);
}

static void remember_user(struct sched *sched, const struct user *user)
{
    AUTO_FREE char *key = xasprintf("user:%" PRId64, user->id);
    remember(sched, key, user->use.at,
             json_pack("[I I I I I I]", (json_int_t)user->with_limit.mean,
                       (json_int_t)user->with_limit.runs, (json_int_t)user->without_limit.mean,
                       (json_int_t)user->without_limit.runs, (json_int_t)user->use.amount,
                       (json_int_t)user->ends.amount));
}

void history_note_end(struct sched *sched, const struct run *run, int64_t ended_at, bool finished)
{
    struct group *group = run->job->group;
    struct user *user = group->user;
    struct kind *kind = find_kind(sched, group->kind);
    int64_t ran_ms = attempt_run_ms(run->started_at, run->interruption, ended_at);
    if (finished)
        learn_length(sched, group, kind, ran_ms);
    kind->served_at = MAX(kind->served_at, run->started_at);
    kind->ended_at = sched->now;
    note_use(sched, run, ran_ms);
    estimate_anew(sched, group);

    remember_kind(sched, kind,
                  json_pack("[I I I]", (json_int_t)kind->average.mean,
                            (json_int_t)kind->average.runs,
                            (json_int_t)(kind->served_at - kind->ended_at)));
    remember_user(sched, user);
}

void history_note_outside(struct sched *sched, const struct outside_stretch *use)
{
    struct user *user = user_find(sched, use->uid);
    double share = dominant_share(sched, (int64_t[RESOURCE_FIRST_COUNTED]){ 0 }, use->fraction);
    fading_add(&user->use, share * (1 - unfaded(use->ended_at - use->started_at)),
               MIN(use->ended_at, sched->now));
    remember_user(sched, user);
}

void history_recall_kind(struct sched *sched, const char *name, const struct memo *memo)
{
    struct kind *kind = find_kind(sched, strtoull(name, NULL, 16));
    kind->average =
        (struct runtime_average){ integer_at(memo->value, 0), integer_at(memo->value, 1) };
    kind->served_at = memo->at + integer_at(memo->value, 2);
    kind->ended_at = memo->at;
}

void history_recall_size(struct sched *sched, const char *name, const struct memo *memo)
{
    own(sched)->of_size[strtoull(name, NULL, 10) % LARGE_CLASSES] =
        (struct runtime_average){ integer_at(memo->value, 0), integer_at(memo->value, 1) };
}

void history_recall_user(struct sched *sched, const char *name, const struct memo *memo)
{
    const json_t *value = memo->value;
    struct user *user = user_find(sched, strtoll(name, NULL, 10));
    user->with_limit = (struct runtime_average){ integer_at(value, 0), integer_at(value, 1) };
    user->without_limit = (struct runtime_average){ integer_at(value, 2), integer_at(value, 3) };
    user->use = (struct fading){ integer_at(value, 4), memo->at };
    user->ends = (struct fading){ integer_at(value, 5), memo->at };
    fading_add(&own(sched)->ends, fading_at(user->ends, memo->at), memo->at);
}
