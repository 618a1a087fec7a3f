/* Bounds on waiting, under arrivals that never stop. */
#include "unit.h"

#include "base/random.h"
#include "machines.h"

enum { CORES = 24, WAITING = 12, SLOTS = 64, USERS = 3, SEEDS = ROUNDS(30) };

struct slot {
    int64_t id, submitted_at, length, ends_at; /* id 0: free; ends_at NEVER: waiting */
};

struct stream {
    struct sched *sched;
    uint64_t random;
    int64_t now, wake_at, last_id, longest_run, users;
    struct slot slots[SLOTS];
    int waiting;
    int64_t longest_wait, watched, watched_start;
};

static int64_t below(struct stream *stream, int64_t bound)
{
    return (int64_t)random_below(&stream->random, (uint64_t)bound);
}

static struct slot *slot_of(struct stream *stream, int64_t id)
{
    struct slot *slot = stream->slots;
    while (slot->id != id)
        assert_true(++slot < stream->slots + SLOTS);
    return slot;
}

static void apply(struct stream *stream, struct sched_event event)
{
    struct actions actions;
    struct error err;
    assert_int_equal(sched_apply(stream->sched, &event, stream->now, &actions, &err), 0);
    for (size_t i = 0; i < actions.count; i++) {
        const struct action *action = &actions.items[i];
        if (action->kind == ACTION_WAKE)
            stream->wake_at = action->time;
        if (action->kind != ACTION_START)
            continue;
        struct slot *slot = slot_of(stream, action->id);
        slot->ends_at = stream->now + slot->length;
        stream->waiting--;
        if (action->id == stream->watched)
            stream->watched_start = stream->now;
    }
}

static int64_t submit(struct stream *stream, int64_t user, int priority, struct needs needs)
{
    int64_t length = 1 + below(stream, needs.time_ms ?: stream->longest_run);
    *slot_of(stream, 0) = (struct slot){ ++stream->last_id, stream->now, length, NEVER };
    stream->waiting++;
    struct sched_job job = { stream->last_id, user, priority, &needs, stream->now };
    apply(stream, (struct sched_event){ EVENT_SUBMIT, .job = &job });
    return job.id;
}

typedef void arrival_fn(struct stream *stream);

/* Keeps the queue full, and moves on to the next end or wake-up. */
static void step(struct stream *stream, arrival_fn *arrive)
{
    do {
        while (stream->waiting < WAITING)
            arrive(stream);
        apply(stream, (struct sched_event){ .kind = EVENT_PASS });
    } while (stream->waiting < WAITING);

    int64_t next = stream->wake_at;
    for (const struct slot *slot = stream->slots; slot < stream->slots + SLOTS; slot++)
        next = slot->id ? MIN(next, slot->ends_at) : next;
    assert_true(next > stream->now && next != NEVER);
    stream->now = next;
    for (struct slot *slot = stream->slots; slot < stream->slots + SLOTS; slot++) {
        if (slot->id && slot->ends_at == NEVER)
            stream->longest_wait = MAX(stream->longest_wait, next - slot->submitted_at);
        if (slot->id && slot->ends_at == next) {
            apply(stream,
                  (struct sched_event){ EVENT_ENDED, slot->id, .outcome = &(struct outcome){ 0 } });
            slot->id = 0;
        }
    }
}

static struct stream stream_new(uint64_t seed, int64_t longest_run, int64_t seniority_ms)
{
    struct machine *machine = xcalloc(1, sizeof *machine);
    add_node(machine, NULL, CORES, 64 * GIB);
    add_cards(machine, RTX_3090, 2);
    add_cards(machine, RTX_2080, 2);
    struct sched_settings settings = SCHED_DEFAULTS;
    settings.timing.seniority_ms = seniority_ms;
    return (struct stream){ sched_new(machine, &settings), seed, .longest_run = longest_run };
}

static void mouse(struct stream *stream)
{
    submit(stream, below(stream, USERS), 0, (struct needs){ .cpu_milli = 1000 });
}

static void test_an_elephant_waits_its_patience_and_the_longest_job(void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct stream stream = stream_new(seed, (1 + (int64_t)seed % 15) * MINUTE_MS, 0);
        for (int i = 0; i < 100; i++)
            step(&stream, mouse);
        int64_t bound = stream.now + DEFAULT_PATIENCE_MS + stream.longest_run;
        stream.watched =
            submit(&stream, (int64_t)seed % (USERS + 1), 0, (struct needs){ CORES * 1000 });
        while (!stream.watched_start && stream.now <= bound)
            step(&stream, mouse);
        assert_in_range(stream.watched_start, 1, bound);
        sched_free(stream.sched);
    }
}

/* Mostly small, short and urgent, so that the rest have everything against them. */
static void any_job(struct stream *stream)
{
    bool large = !below(stream, 300);
    struct needs needs = { .cpu_milli = 1000 * (1 + below(stream, large ? CORES : 2)) };
    needs.mem = below(stream, large ? 65 : 4) * GIB;
    needs.gpus = large ? below(stream, 5) : !below(stream, 16);
    needs.share_fraction = needs.gpus == 1 && below(stream, 2) ? WHOLE_CARD / 3 : 0;
    needs.time_ms = below(stream, 4) ? 1 + below(stream, stream->longest_run) : 0;
    submit(stream, below(stream, stream->users), large ? -1 : (int)below(stream, 2), needs);
}

static int64_t longest_wait(uint64_t seed, int64_t seniority_ms, int64_t longest_run)
{
    struct stream stream = stream_new(seed, longest_run, seniority_ms);
    stream.users = 1 + (int64_t)(seed % USERS);
    while (stream.now < 2 * DAY_MS)
        step(&stream, any_job);
    sched_free(stream.sched);
    return stream.longest_wait;
}

/* Once a job is senior only older ones go first, and each of those within two jobs' time. */
static void test_seniority_bounds_every_wait(void **state)
{
    const int64_t seniority = HOUR_MS, longest_run = 5 * MINUTE_MS;
    const int64_t bound = seniority + 2 * WAITING * longest_run;
    int64_t without_seniority = 0;
    for (uint64_t seed = 1; seed <= SEEDS / 5 || (without_seniority <= bound && seed < 10);
         seed++) {
        assert_in_range(longest_wait(seed, seniority, longest_run), 0, bound);
        int64_t wait = longest_wait(seed, SPAN_LIMIT_MS, longest_run);
        without_seniority = MAX(without_seniority, wait);
    }
    assert_true(without_seniority > bound); /* so these arrivals do starve jobs */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_elephant_waits_its_patience_and_the_longest_job),
        cmocka_unit_test(test_seniority_bounds_every_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
