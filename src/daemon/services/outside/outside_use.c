#include "daemon/services/outside/outside_use.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/services/hooks/hooks.h"
#include "daemon/services/outside/census.h"
#include "daemon/services/timer.h"
#include "store/outside.h"

struct ongoing {
    struct outside_stretch use;
    int64_t row;
    bool name_unsure;
};

struct outside {
    struct daemon *daemon;
    struct ongoing *items;
    size_t count;
    uint64_t digest; /* of the last census */
    bool stale;      /* take another, whatever the digest */
    int64_t seen_at, stored_at;
    struct timer *timer;
};

static const struct card *card_of(const struct daemon *daemon, const struct outside_stretch *use)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    ssize_t at = machine_find_card(machine, use->card);
    return at < 0 ? NULL : &machine->cards[at];
}

static char *subject_of(const struct outside_stretch *use)
{
    return xasprintf("%s %" PRId64, use->card, use->uid);
}

static void raise_event(struct daemon *daemon, const struct outside_stretch *use)
{
    const struct card *card = card_of(daemon, use);
    AUTO_FREE char *subject = subject_of(use);
    AUTO_FREE char *text =
        xasprintf("GPU %s is in use outside tessel, by %s (pid %d%s%s)", card_number(card).text,
                  *use->process ? use->process : "a process that the daemon cannot see", use->pid,
                  use->uid < 0 ? "" : ", user ", use->user);
    hooks_raise(daemon, "outside_use", subject, text,
                json_pack("{si ss so si}", "card", card->index, "uuid", card->uuid, "user",
                          json_from_text(use->uid < 0 ? NULL : use->user), "pid", use->pid));
}

static struct outside_stretch *find_again(const struct outside_stretches *census,
                                          const struct outside_stretch *use)
{
    for (size_t i = 0; i < census->count; i++)
        if (census->items[i].uid == use->uid && strcmp(census->items[i].card, use->card) == 0)
            return &census->items[i];
    return NULL;
}

/* A project that was chosen before the user's name was known is put right, from the start. */
static bool continues(const struct ongoing *it, const struct outside_stretch *now)
{
    return now && now->fraction == it->use.fraction &&
           (it->name_unsure || strcmp(now->project, it->use.project) == 0);
}

/* Ends the stretches that the census does not continue, and appends them to `news`. The others
 * pass their starts and rows on. */
static void carry_on(struct outside *outside, const struct outside_stretches *census,
                     struct ongoing *next, int64_t now, struct outside_stretches *news)
{
    /* The machine may have slept, the daemon have been suspended, or the clock have been set. */
    bool watched =
        now >= outside->seen_at && now - outside->seen_at <= 2 * OUTSIDE_USE_STORED_EVERY_MS;
    for (size_t i = 0; i < outside->count; i++) {
        struct ongoing *it = &outside->items[i];
        const struct outside_stretch *again = find_again(census, &it->use);
        AUTO_FREE char *subject = subject_of(&it->use);
        if (!again && !daemon_is_stopping(outside->daemon))
            hooks_clear(outside->daemon, "outside_use", subject);
        if (watched && continues(it, again)) {
            next[again - census->items].use.started_at = it->use.started_at;
            next[again - census->items].row = it->row;
            continue;
        }
        it->use.going_on = false;
        it->use.ended_at = watched ? now : outside->seen_at;
        if (it->row)
            store_put_outside_use(daemon_store(outside->daemon), it->row, &it->use);
        APPEND(news->items, news->count) = it->use;
    }
}

static void update(struct outside *outside, int64_t now, bool due)
{
    struct daemon *daemon = outside->daemon;
    struct outside_stretches census = { 0 }, news = { 0 };
    bool was_stale = outside->stale;
    outside->stale = false;
    if (!daemon_is_stopping(daemon))
        census = census_take(daemon, &outside->stale);
    struct ongoing *next = xcalloc(census.count, sizeof *next);
    for (size_t i = 0; i < census.count; i++) {
        next[i] = (struct ongoing){ census.items[i], .name_unsure = outside->stale };
        next[i].use.started_at = next[i].use.ended_at = now;
        next[i].use.going_on = true;
    }
    carry_on(outside, &census, next, now, &news);
    for (struct ongoing *it = next; it != next + census.count; it++) {
        if (it->use.fraction && (due || was_stale || !it->row))
            it->row = store_put_outside_use(daemon_store(daemon), it->row, &it->use);
        if (!it->name_unsure)
            raise_event(daemon, &it->use);
        APPEND(news.items, news.count) = it->use;
    }
    if (news.count)
        daemon_tell(daemon, (struct sched_event){ EVENT_OUTSIDE, .outside = &news });
    free(outside->items);
    outside->items = next;
    outside->count = census.count;
    free(census.items);
    free(news.items);
}

static void before_pass(void *context)
{
    struct outside *outside = context;
    int64_t now = clock_wall_ms();
    bool unsure = false;
    uint64_t digest = census_digest(outside->daemon, &unsure);
    bool due = now < outside->seen_at || now - outside->stored_at >= OUTSIDE_USE_STORED_EVERY_MS;
    if (digest != outside->digest || outside->stale || due || daemon_is_stopping(outside->daemon))
        update(outside, now, due);
    outside->digest = digest;
    outside->seen_at = now;
    outside->stored_at = due ? now : outside->stored_at;
    if (unsure)
        timer_set_within(outside->timer, SECOND_MS);
    else if (outside->count)
        timer_set_within(outside->timer, outside->stored_at + OUTSIDE_USE_STORED_EVERY_MS - now);
}

/* What the last daemon left going on has not yet been added to anybody's recent use. */
static void start(void *context)
{
    struct outside *outside = context;
    struct outside_stretches left = { 0 };
    store_end_outside_uses(daemon_store(outside->daemon), &left);
    if (left.count)
        daemon_tell(outside->daemon, (struct sched_event){ EVENT_OUTSIDE, .outside = &left });
    free(left.items);
}

json_t *outside_use_json(const struct daemon *daemon)
{
    const struct outside *outside = daemon_service(daemon, &outside_use_service);
    json_t *list = json_array();
    for (size_t i = 0; i < outside->count; i++) {
        const struct outside_stretch *use = &outside->items[i].use;
        const struct card *card = card_of(daemon, use);
        if (!card || !use->fraction)
            continue;
        json_array_append_new(
            list,
            json_pack("{so so si ss so si so so}", "user", json_from_text(use->user), "project",
                      json_from_text(use->project), "gpu", card->index, "uuid", card->uuid, "share",
                      json_from_scaled(use->fraction, WHOLE_CARD), "pid", use->pid, "name",
                      json_from_text(use->process), "since", json_from_time(use->started_at)));
    }
    return list;
}

static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    ((struct outside *)context)->stale = true;
}

static void *create(struct daemon *daemon)
{
    struct outside outside = { daemon, .timer = timer_new(daemon_loop(daemon), NULL, NULL) };
    return xmemdup(&outside, sizeof outside);
}

static void destroy(void *context)
{
    struct outside *outside = context;
    timer_free(outside->timer);
    free(outside->items);
    free(outside);
}

const struct service outside_use_service = {
    .name = "outside_use",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .start = start,
    .before_pass = before_pass,
};
