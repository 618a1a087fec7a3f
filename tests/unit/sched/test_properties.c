/* Random events against the rules in world.c. TESSEL_SEED picks another run. */
#include "unit.h"

#include "base/random.h"
#include "world.h"

enum { EVENTS = ROUNDS(1000000), EVENTS_IN_A_WORLD = 20000 };

struct driver {
    struct world world;
    uint64_t random, machine_seed;
    int64_t last_id;
};

static int64_t below(struct driver *driver, int64_t bound)
{
    return (int64_t)random_below(&driver->random, (uint64_t)bound);
}

static struct machine *random_machine(uint64_t seed)
{
    static const char *const names[NODES_MAX] = { "a", "b", "c" };
    struct machine *machine = xcalloc(1, sizeof *machine);
    for (size_t node = 0, nodes = 1 + random_below(&seed, NODES_MAX); node < nodes; node++) {
        add_node(machine, names[node], 4 + (int64_t)random_below(&seed, 20),
                 (16 + (int64_t)random_below(&seed, 64)) * GIB);
        for (size_t runs = random_below(&seed, 4); runs > 0; runs--) {
            int model = (int)random_below(&seed, MODEL_COUNT);
            add_cards(machine, model, 1 + random_below(&seed, 3));
        }
    }
    if (random_below(&seed, 4))
        APPEND(machine->counted, machine->n_counted) = (struct counted){ xstrdup("licence"), 3 };
    return machine;
}

static void random_needs(struct driver *driver, struct known_job *job)
{
    static const int64_t cpus[] = { 500, 1000, 1000, 1000, 2000, 4000, 12000 };
    struct needs *needs = &job->needs;
    needs->cpu_milli = cpus[below(driver, COUNT_OF(cpus))];
    needs->mem = below(driver, 2) ? 0 : GIB << below(driver, 6);
    needs->time_ms = below(driver, 2) ? 0 : MINUTE_MS << below(driver, 8);
    int64_t kind = below(driver, 8);
    needs->gpus = kind > 4 ? 0 : kind == 4 ? 2 + below(driver, 4) : 1;
    needs->share_fraction = kind == 0 ? WHOLE_CARD / (2 + below(driver, 4)) : 0;
    needs->share_mem = kind == 1 ? (1 + below(driver, 14)) * GIB : 0;
    needs->gpu_mix = kind == 4 && !below(driver, 3);
    job->filter = needs->gpus && below(driver, 2) ? (int)below(driver, FILTER_COUNT) : 0;
    needs->filter = filters[job->filter];
    job->licence = (struct counted){ "licence", below(driver, 8) ? 0 : 1 + below(driver, 4) };
    needs->uses = &job->licence;
    needs->n_uses = job->licence.amount > 0;
}

static void submit(struct driver *driver, struct known_job *job)
{
    struct world *world = &driver->world;
    *job = (struct known_job){ .id = ++driver->last_id, .submitted_at = world->now };
    job->user = world->reserves ? below(driver, USERS) : 0; /* or sweeps would bring reservations */
    job->priority = below(driver, 4) ? 0 : (int)below(driver, 3) - 1;
    job->state = below(driver, 16) ? JOB_PENDING : JOB_HELD;
    job->attached = !below(driver, 8);
    random_needs(driver, job);
    const struct known_job *other = &world->jobs[below(driver, JOBS_MAX)];
    if (other != job && other->id && !below(driver, 6)) {
        job->awaits = job->awaited.first = job->awaited.last = other->id;
        *(below(driver, 2) ? &job->rules.after : &job->rules.after_any) =
            (struct selector){ &job->awaited, 1 };
    }
    job->rules.retries = !job->attached && !below(driver, 8);
    struct sched_job told = world_describe(job);
    int result = world_apply(world, (struct sched_event){ EVENT_SUBMIT, .job = &told });
    assert_int_equal(result, world_fits(world, job, true) ? 0 : -ERANGE);
    world->refusals += result < 0;
    job->id = result < 0 ? 0 : job->id;
}

/* Any event, whether or not it suits the job's state. */
static void disturb(struct driver *driver, struct known_job *job)
{
    static const enum sched_event_kind kinds[] = {
        EVENT_ENDED,  EVENT_ENDED,       EVENT_ENDED,       EVENT_ENDED,       EVENT_ENDED,
        EVENT_HOLD,   EVENT_RELEASE,     EVENT_RELEASE,     EVENT_RELEASE,     EVENT_CANCEL,
        EVENT_SIGNAL, EVENT_CLIENT_BACK, EVENT_CLIENT_BACK, EVENT_CLIENT_GONE, EVENT_UNSTARTED,
    };
    struct outcome outcome = OUTCOME_UNKNOWN;
    outcome.exit_code = (int)below(driver, 2);
    struct sched_event event = { .kind = kinds[below(driver, COUNT_OF(kinds))], .id = job->id };
    if (event.kind == EVENT_ENDED)
        event.outcome = &outcome;
    if (world_apply(&driver->world, event) == 0 && event.kind == EVENT_CLIENT_BACK)
        job->away = false;
}

static struct known_job *next_by_id(struct world *world, int64_t after)
{
    struct known_job *next = NULL;
    for (struct known_job *job = world->jobs; job < world->jobs + JOBS_MAX; job++)
        if (job->id > after && (!next || job->id < next->id))
            next = job;
    return next;
}

static void edit(struct driver *driver, struct known_job *job)
{
    struct known_job old = *job;
    random_needs(driver, job);
    struct sched_job told = world_describe(job);
    int result = world_apply(&driver->world, (struct sched_event){ EVENT_EDIT, .job = &told });
    if (job->state != JOB_RUNNING)
        assert_int_equal(result, world_fits(&driver->world, job, true) ? 0 : -ERANGE);
    if (result < 0)
        *job = old;
}

static void restart(struct driver *driver)
{
    struct world *world = &driver->world;
    sched_free(world->sched);
    struct sched_settings settings = { .timing = { SPAN_LIMIT_MS, SPAN_LIMIT_MS, HOUR_MS } };
    if (world->reserves)
        settings.timing = (struct timing){ DEFAULT_PATIENCE_MS, HOUR_MS, 20 * MINUTE_MS };
    settings.per_user.resources[RESOURCE_CPU] = world->cpu_milli_each;
    settings.per_user.jobs = world->jobs_each;
    world->sched = sched_new(random_machine(driver->machine_seed), &settings);
    for (struct known_job *job = next_by_id(world, 0); job; job = next_by_id(world, job->id)) {
        struct sched_job told = world_describe(job);
        job->away = job->attached;
        world_apply(world, (struct sched_event){ EVENT_RESTORE, .job = &told });
    }
}

static void step(struct driver *driver)
{
    struct world *world = &driver->world;
    struct known_job *job = &world->jobs[below(driver, JOBS_MAX)];
    int64_t dice = below(driver, 1000);
    world->now += below(driver, 20 * SECOND_MS);
    if (dice == 0) {
        driver->machine_seed = random_next(&driver->random);
        world_apply(world, (struct sched_event){ EVENT_MACHINE,
                                                 .machine = random_machine(driver->machine_seed) });
    } else if (dice == 1) {
        restart(driver);
    } else if (dice < 300) {
        world_apply(world, (struct sched_event){ .kind = EVENT_PASS });
        world_check_waiting(world);
    } else if (job->id && dice < 330) {
        edit(driver, job);
    } else if (job->id) {
        disturb(driver, job);
    } else {
        submit(driver, job);
    }
}

static uint64_t run_world(uint64_t seed, struct world *totals)
{
    struct driver driver = { .world.reserves = seed % 2, .random = seed, .machine_seed = seed };
    if (seed % 3 == 0) {
        driver.world.cpu_milli_each = 8000;
        driver.world.jobs_each = 4;
    }
    restart(&driver);
    for (int i = 0; i < EVENTS_IN_A_WORLD; i++)
        step(&driver);
    for (size_t i = 0; i < JOBS_MAX; i++)
        grant_free(&driver.world.jobs[i].grant);
    sched_free(driver.world.sched);
    totals->held_back += driver.world.held_back;
    totals->starts += driver.world.starts;
    totals->refusals += driver.world.refusals;
    totals->waits_checked += driver.world.waits_checked;
    return driver.world.digest;
}

static void test_a_million_events(void **state)
{
    uint64_t seeds = strtoull(getenv("TESSEL_SEED") ?: "1", NULL, 10);
    static struct world totals, again;
    for (int done = 0; done < EVENTS; done += EVENTS_IN_A_WORLD) {
        uint64_t seed = random_next(&seeds);
        assert_int_equal(run_world(seed, &totals), run_world(seed, &again));
    }
    /* The events must have reached the cases that matter. */
    assert_true(totals.starts > EVENTS / 20);
    assert_true(totals.refusals > EVENTS / 100);
    assert_true(totals.held_back > EVENTS / 100);
    assert_true(totals.waits_checked > EVENTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_a_million_events) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
