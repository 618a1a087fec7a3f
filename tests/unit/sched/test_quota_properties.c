/* Random events under random trees of departments, checked by naive sums. TESSEL_SEED picks
 * another run. */
#include "unit.h"

#include "base/random.h"
#include "lab.h"

enum { WORLDS = ROUNDS(60), EVENTS_IN_A_WORLD = 1500, SLOTS = 28, ROUNDS_TO_REST = 4 * SLOTS };

struct slot {
    struct sched_job told; /* its id is 0 while the slot is free */
    struct needs needs;
    struct counted licence;
    struct grant grant; /* held or claimed */
    size_t project;
    bool claims;
    bool owed; /* somebody was preempted for it, and nothing has since changed what it may have */
};

struct campus {
    uint64_t random, machine_seed, quota_seed;
    struct sched_settings settings;
    struct sched *sched;
    struct slot slots[SLOTS];
    int64_t now, last_id;
    bool restoring;
    int64_t evictions, pauses, debts_paid, rests;
};

static int64_t below(uint64_t *random, int64_t bound)
{
    return (int64_t)random_below(random, (uint64_t)bound);
}

static void add_branches(struct lab *lab, uint64_t *seed, size_t parent, int depth)
{
    struct machine *machine = lab->machine;
    int64_t count = 1 + below(seed, 2) + !depth, governed = below(seed, 256);
    governed |= below(seed, 256);
    for (int64_t i = 0; i < count; i++) {
        AUTO_FREE char *name = xasprintf("n%zu", machine->quotas.n_nodes);
        bool is_project = depth == 2 || below(seed, 2);
        size_t node = quotas_add(&machine->quotas, name, parent, is_project);
        lab_node(lab, node)->weight_milli = 1000 * below(seed, 4);
        for (size_t d = 0; d < dimension_count(machine); d++) {
            int64_t unit = d == RESOURCE_MEM ? GIB : dimension_scale(machine, d);
            int64_t units = dimension_total(machine, d) / unit;
            int64_t quota = below(seed, (units >> depth) / count + 2);
            if (governed >> d & 1)
                lab_node(lab, node)->quota[d] = unit * quota;
            if (!below(seed, 6))
                lab_node(lab, node)->limit[d] = unit * (quota + below(seed, units + 1));
        }
        if (!is_project)
            add_branches(lab, seed, node, depth + 1);
    }
}

static struct machine *random_machine(uint64_t seed, uint64_t quota_seed)
{
    struct lab lab = lab_new(8 + below(&seed, 16), 2 + (size_t)below(&seed, 3));
    add_cards(lab.machine, RTX_2080, 1 + (size_t)below(&seed, 4));
    if (below(&seed, 2)) {
        lab.machine->nodes[0].name = xstrdup("a");
        add_node(lab.machine, "b", 8, 32 * GIB);
        add_cards(lab.machine, RTX_3090, 2);
    }
    APPEND(lab.machine->counted, lab.machine->n_counted) =
        (struct counted){ xstrdup("licence"), 3 };
    if (below(&quota_seed, 2))
        lab_model(&lab, "3090");
    add_branches(&lab, &quota_seed, 0, 0);
    quotas_settle(lab.machine);
    return lab.machine;
}

static bool holds_room(const struct slot *slot)
{
    return slot->told.id && !job_state_is_waiting(slot->told.state);
}

static int64_t amount_of(const struct machine *machine, const struct slot *slot, size_t dimension)
{
    const int64_t resources[] = { slot->needs.cpu_milli, slot->needs.mem, 0, slot->licence.amount };
    if (dimension < COUNT_OF(resources))
        return resources[dimension];
    int64_t sum = 0;
    for (size_t i = 0; i < slot->grant.n_cards; i++)
        if (dimension == dimension_of_cards(machine) || strstr(slot->grant.cards[i].name, "3090"))
            sum += slot->grant.cards[i].fraction;
    return sum;
}

static bool is_beneath(const struct machine *machine, size_t node, size_t above)
{
    while (node && node != above)
        node = machine->quotas.nodes[node].parent;
    return node == above;
}

enum counting { ALL, FIRM, STAYING };

static int64_t sum_beneath(const struct campus *campus, size_t node, size_t dimension,
                           enum counting counting)
{
    const struct machine *machine = sched_machine(campus->sched);
    int64_t sum = 0;
    for (const struct slot *it = campus->slots; it < campus->slots + SLOTS; it++) {
        bool leaving = it->told.stopping || it->told.evicted;
        bool counts = counting == STAYING ? (holds_room(it) && !leaving) || it->claims
                      : counting == FIRM
                          ? holds_room(it) && it->needs.preemption == PREEMPTION_FORBIDDEN
                          : holds_room(it);
        if (counts && is_beneath(machine, it->project, node) &&
            !(leaving && it->told.state == JOB_PAUSED && !dimension))
            sum += amount_of(machine, it, dimension);
    }
    return sum;
}

static void check_room(const struct campus *campus, const struct slot *slot)
{
    const struct machine *machine = sched_machine(campus->sched);
    const struct node *node = &machine->nodes[machine_find_node(machine, slot->grant.node)];
    int64_t cpu_milli = 0, mem = 0, cards[CARDS_MAX] = { 0 };
    for (const struct slot *it = campus->slots; it < campus->slots + SLOTS; it++) {
        if (!holds_room(it) || &machine->nodes[machine_find_node(machine, it->grant.node)] != node)
            continue;
        cpu_milli += it->told.state == JOB_RUNNING ? it->needs.cpu_milli : 0;
        mem += it->needs.mem;
        for (const struct card_grant *card = it->grant.cards;
             card != it->grant.cards + it->grant.n_cards; card++)
            assert_true((cards[card->index] += card->mem) <= machine->cards[card->index].mem);
    }
    assert_true(cpu_milli <= node->cpu_milli && mem <= node->mem);
    assert_true(sum_beneath(campus, 0, RESOURCE_FIRST_COUNTED, ALL) <= machine->counted[0].amount);
}

static void check_limits(const struct campus *campus, const struct slot *slot)
{
    const struct machine *machine = sched_machine(campus->sched);
    for (size_t at = slot->project; at; at = machine->quotas.nodes[at].parent) {
        for (size_t d = 0; d < dimension_count(machine); d++) {
            if (!amount_of(machine, slot, d))
                continue;
            assert_true(sum_beneath(campus, at, d, ALL) <= machine->quotas.nodes[at].limit[d]);
            if (slot->needs.preemption == PREEMPTION_FORBIDDEN)
                assert_true(sum_beneath(campus, at, d, FIRM) <= machine->quotas.nodes[at].quota[d]);
        }
    }
}

static struct slot *find(struct campus *campus, int64_t id)
{
    struct slot *slot = campus->slots;
    while (slot->told.id != id)
        assert_true(++slot < campus->slots + SLOTS);
    return slot;
}

/* In something that it holds, every quota is exceeded from its project up to where the two part. */
static bool borrows_from(const struct campus *campus, const struct slot *victim,
                         const struct slot *winner)
{
    const struct machine *machine = sched_machine(campus->sched);
    const struct quota_node *nodes = machine->quotas.nodes;
    for (size_t d = 0; d < dimension_count(machine); d++) {
        int over = 0, within = 0;
        for (size_t at = victim->project; !is_beneath(machine, winner->project, at);
             at = nodes[at].parent)
            if (nodes[at].quota[d] != UNBOUNDED)
                ++*(sum_beneath(campus, at, d, STAYING) > nodes[at].quota[d] ? &over : &within);
        if (over && !within && amount_of(machine, victim, d))
            return true;
    }
    return false;
}

/* Before the victim is marked. */
static void check_preemption(struct campus *campus, struct slot *victim, int64_t for_job,
                             bool was_paused)
{
    struct slot *winner = find(campus, for_job);
    assert_true(victim->needs.preemption != PREEMPTION_FORBIDDEN);
    winner->owed |= winner->told.state == JOB_PENDING;
    if (was_paused && campus->now - victim->told.interruption.paused_at >= DEFAULT_PATIENCE_MS)
        return; /* which was judged when it was paused */
    assert_true(campus->now - victim->told.started_at >=
                campus->settings.preemption.min_runtime_ms);
    if (victim->project == winner->project)
        assert_true(campus->settings.preemption.by_priority &&
                    victim->told.priority < winner->told.priority);
    else
        assert_true(borrows_from(campus, victim, winner));
}

static void set_grant(struct slot *slot, const struct grant *grant)
{
    grant_free(&slot->grant);
    slot->grant = (struct grant){ 0 };
    if (grant)
        grant_copy(&slot->grant, grant);
}

static void follow_record(struct campus *campus, struct slot *slot, const struct action *action)
{
    bool starts = action->state == JOB_RUNNING && slot->told.state == JOB_PENDING;
    bool resumes = action->state == JOB_RUNNING && slot->told.state == JOB_PAUSED;
    slot->told.state = action->state;
    slot->told.attempt = action->attempt;
    slot->told.stopping = action->reason->code == REASON_STOPPING;
    if (starts)
        check_limits(campus, slot);
    if (starts || resumes)
        check_room(campus, slot);
    campus->debts_paid += starts && slot->owed;
    slot->owed &= action->state == JOB_PENDING;
    if (job_state_is_final(action->state))
        slot->told.id = 0;
}

static void follow(struct campus *campus, const struct action *action)
{
    struct slot *slot = find(campus, action->id);
    if (action->kind == ACTION_RECORD) {
        follow_record(campus, slot, action);
    } else if (action->kind == ACTION_CLAIM || action->kind == ACTION_START) {
        set_grant(slot, action->grant);
        slot->claims = action->kind == ACTION_CLAIM && action->grant;
        slot->told.started_at = campus->now;
    } else if (action->kind == ACTION_CLOSE_ATTEMPT) {
        slot->told.evicted = false;
        slot->told.interruption = (struct interruption){ 0 };
    } else if (action->kind >= ACTION_EVICT && action->kind <= ACTION_RESUME &&
               !campus->restoring) {
        if (action->kind != ACTION_RESUME)
            check_preemption(campus, slot, action->interruption.for_job,
                             slot->told.interruption.paused_at);
        slot->told.interruption = action->interruption;
        slot->told.evicted = action->kind == ACTION_EVICT;
        campus->evictions += action->kind == ACTION_EVICT;
        campus->pauses += action->kind == ACTION_PAUSE;
    }
}

static int apply(struct campus *campus, struct sched_event event)
{
    struct actions actions;
    struct error err;
    int result = sched_apply(campus->sched, &event, campus->now, &actions, &err);
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_WAKE)
            assert_true(it->time > campus->now);
        else if (it->kind != ACTION_REMEMBER && it->kind != ACTION_READY)
            follow(campus, it);
    }
    return result;
}

static void pass(struct campus *campus)
{
    apply(campus, (struct sched_event){ .kind = EVENT_PASS });
    bool anyone_leaves = false;
    for (const struct slot *it = campus->slots; it < campus->slots + SLOTS; it++)
        anyone_leaves |= holds_room(it) && (it->told.evicted || it->told.stopping);
    for (const struct slot *it = campus->slots; it < campus->slots + SLOTS; it++) {
        struct reason reason;
        sched_explain(campus->sched, it->told.id, campus->now, &reason);
        assert_true(!it->owed || it->claims);
        assert_true(!it->claims || anyone_leaves);
        if (it->told.id && it->told.state == JOB_PENDING)
            assert_true(reason.code != REASON_STARTING && reason.code != REASON_NONE);
        if (reason.code == REASON_RESERVED)
            assert_null(strstr(reason.text, "job 0"));
    }
}

static void submit(struct campus *campus, struct slot *slot)
{
    const struct quotas *quotas = &sched_machine(campus->sched)->quotas;
    uint64_t *random = &campus->random;
    do
        slot->project = (size_t)below(random, (int64_t)quotas->n_nodes);
    while (!quotas->nodes[slot->project].is_project);
    int64_t kind = below(random, 8);
    free(slot->needs.project);
    slot->licence = (struct counted){ "licence", !below(random, 8) };
    slot->needs = (struct needs){
        .cpu_milli = 1000 << below(random, 3),
        .mem = below(random, 2) ? 0 : 4 * GIB << below(random, 4),
        .gpus = kind > 4    ? 0
                : kind == 4 ? 2 + below(random, 2)
                            : 1,
        .gpu_mix = kind == 4 && below(random, 2),
        .share_fraction = kind == 0 ? WHOLE_CARD / 4 : 0,
        .share_mem = kind == 1 ? 6 * GIB : 0,
        .filter.model = kind <= 4 && !below(random, 3) ? "3090" : NULL,
        .uses = &slot->licence,
        .n_uses = (size_t)slot->licence.amount,
        .time_ms = below(random, 3) ? 0 : HOUR_MS,
        .preemption = below(random, 6) ? PREEMPTION_ALLOWED : PREEMPTION_FORBIDDEN,
        .project = xstrdup(quotas->nodes[slot->project].name),
    };
    slot->told = (struct sched_job){ .id = ++campus->last_id,
                                     .user = below(random, 2),
                                     .priority = (int)below(random, 2),
                                     .needs = &slot->needs,
                                     .submitted_at = campus->now };
    if (apply(campus, (struct sched_event){ EVENT_SUBMIT, .job = &slot->told }) < 0)
        slot->told.id = 0;
}

static void end(struct campus *campus, const struct slot *slot)
{
    struct outcome outcome = { .reason.code = slot->told.evicted ? REASON_PREEMPTED : REASON_NONE };
    apply(campus, (struct sched_event){ EVENT_ENDED, slot->told.id, .outcome = &outcome });
}

static void restart(struct campus *campus)
{
    sched_free(campus->sched);
    campus->sched =
        sched_new(random_machine(campus->machine_seed, campus->quota_seed), &campus->settings);
    campus->restoring = true;
    for (int64_t id = 1; id <= campus->last_id; id++) {
        for (struct slot *it = campus->slots; it < campus->slots + SLOTS; it++) {
            it->told.grant = holds_room(it) || it->claims ? &it->grant : NULL;
            if (it->told.id == id)
                apply(campus, (struct sched_event){ EVENT_RESTORE, .job = &it->told });
        }
    }
    campus->restoring = false;
}

static void reload(struct campus *campus)
{
    campus->quota_seed = random_next(&campus->random);
    struct machine *machine = random_machine(campus->machine_seed, campus->quota_seed);
    for (struct slot *it = campus->slots; it < campus->slots + SLOTS; it++) {
        ssize_t at = quotas_find_project(&machine->quotas, it->needs.project);
        it->project = (size_t)(at < 0 ? quotas_find_project(&machine->quotas, NULL) : at);
        it->owed = false;
    }
    int64_t before = campus->evictions + campus->pauses;
    apply(campus, (struct sched_event){ EVENT_MACHINE, .machine = machine });
    assert_int_equal(campus->evictions + campus->pauses, before);
}

/* No job comes or ends, while weeks go by. */
static void check_that_it_comes_to_rest(struct campus *campus)
{
    for (int round = 0, calm = 0; calm < 4; round++, campus->now += 3 * DAY_MS) {
        assert_true(round < ROUNDS_TO_REST);
        int64_t before = campus->evictions + campus->pauses;
        for (const struct slot *it = campus->slots; it < campus->slots + SLOTS; it++)
            if (holds_room(it) && it->told.evicted)
                end(campus, it);
        pass(campus);
        calm = before == campus->evictions + campus->pauses ? calm + 1 : 0;
    }
    campus->rests++;
}

static void step(struct campus *campus)
{
    static const enum sched_event_kind kinds[] = { EVENT_HOLD, EVENT_RELEASE, EVENT_RELEASE,
                                                   EVENT_CANCEL };
    struct slot *slot = &campus->slots[below(&campus->random, SLOTS)];
    int64_t dice = below(&campus->random, 1000);
    campus->now += 1 + below(&campus->random, 20 * SECOND_MS);
    if (dice < 2)
        reload(campus);
    else if (dice < 8)
        restart(campus);
    else if (dice < 14)
        check_that_it_comes_to_rest(campus);
    else if (dice < 300)
        pass(campus);
    else if (!slot->told.id)
        submit(campus, slot);
    else if (holds_room(slot) && (slot->told.evicted || slot->told.stopping || dice < 400))
        end(campus, slot);
    else if (dice > 800)
        apply(campus, (struct sched_event){ kinds[dice % 4], .id = slot->told.id });
}

static void test_quotas_hold(void **state)
{
    uint64_t seeds = strtoull(getenv("TESSEL_SEED") ?: "1", NULL, 10);
    int64_t evictions = 0, pauses = 0, debts_paid = 0, rests = 0;
    for (int world = 0; world < WORLDS; world++) {
        uint64_t seed = random_next(&seeds);
        struct campus campus = { seed, seed, ~seed, .settings = SCHED_DEFAULTS };
        campus.settings.preemption.by_priority = world % 3 == 0;
        campus.settings.preemption.min_runtime_ms = world % 4 ? 0 : 5 * MINUTE_MS;
        campus.settings.per_user.jobs = world % 5 ? 0 : 5;
        restart(&campus);
        for (int i = 0; i < EVENTS_IN_A_WORLD; i++)
            step(&campus);
        for (struct slot *it = campus.slots; it < campus.slots + SLOTS; it++) {
            grant_free(&it->grant);
            free(it->needs.project);
        }
        sched_free(campus.sched);
        evictions += campus.evictions, pauses += campus.pauses;
        debts_paid += campus.debts_paid, rests += campus.rests;
    }
    /* The events must have reached the cases that matter. */
    assert_true(evictions > WORLDS * 3 && pauses > WORLDS && debts_paid > WORLDS * 3 &&
                rests > WORLDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_quotas_hold) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
