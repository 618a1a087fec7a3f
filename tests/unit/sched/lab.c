#include "unit.h"

#include "lab.h"

struct lab lab_new(int64_t cpus, size_t cards)
{
    struct machine *machine = xcalloc(1, sizeof *machine);
    add_node(machine, NULL, cpus, 100 * GIB);
    add_cards(machine, RTX_3090, cards);
    return (struct lab){ machine, SCHED_DEFAULTS, .wake_at = NEVER };
}

void lab_free(struct lab *lab)
{
    sched_free(lab->sched);
}

struct quota_node *lab_node(struct lab *lab, size_t node)
{
    return &lab->machine->quotas.nodes[node];
}

size_t lab_cards(const struct lab *lab)
{
    return dimension_of_cards(lab->machine);
}

size_t lab_department(struct lab *lab, const char *name, size_t parent, int64_t cards)
{
    size_t node = quotas_add(&lab->machine->quotas, name, parent, false);
    if (cards != NONE)
        lab_node(lab, node)->quota[lab_cards(lab)] = cards * WHOLE_CARD;
    return node;
}

size_t lab_project(struct lab *lab, const char *name, size_t parent, int64_t cards)
{
    size_t node = lab_department(lab, name, parent, cards);
    lab_node(lab, node)->is_project = true;
    return node;
}

size_t lab_model(struct lab *lab, const char *name)
{
    struct machine *machine = lab->machine;
    bool *cards = xcalloc(machine->n_cards, sizeof *cards);
    for (size_t i = 0; i < machine->n_cards; i++)
        cards[i] = strstr(machine->cards[i].name, name);
    APPEND(machine->quotas.models, machine->quotas.n_models) =
        (struct quota_model){ xstrdup(name), cards };
    return dimension_count(machine) - 1;
}

void lab_open(struct lab *lab)
{
    quotas_settle(lab->machine);
    lab->sched = sched_new(lab->machine, &lab->settings);
}

int lab_apply(struct lab *lab, struct sched_event event, struct error *err)
{
    struct actions actions;
    struct error ignored;
    int result = sched_apply(lab->sched, &event, lab->now, &actions, err ?: &ignored);
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        struct lab_job *job = &lab->jobs[it->id];
        lab->wake_at = it->kind == ACTION_WAKE ? it->time : lab->wake_at;
        lab->evictions += it->kind == ACTION_EVICT;
        lab->pauses += it->kind == ACTION_PAUSE;
        job->evicted =
            it->kind == ACTION_EVICT || (job->evicted && it->kind != ACTION_CLOSE_ATTEMPT);
        if (it->kind == ACTION_RECORD) {
            job->state = it->state;
            job->attempt = it->attempt;
        }
        if (it->kind == ACTION_START && it->grant->n_cards)
            job->first_card = it->grant->cards[0].index;
    }
    return result;
}

void lab_settle(struct lab *lab)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_PREEMPTED, "was preempted");
    for (bool exited = true; exited;) {
        lab_apply(lab, (struct sched_event){ .kind = EVENT_PASS }, NULL);
        exited = false;
        for (int64_t id = 1; id <= lab->last_id && !lab->slow_to_exit; id++)
            if (lab->jobs[id].evicted)
                exited =
                    lab_apply(lab, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome },
                              NULL) == 0;
    }
}

int lab_queue(struct lab *lab, const char *project, struct needs needs, struct error *err)
{
    needs.project = (char *)project;
    struct sched_job job = { .id = ++lab->last_id,
                             .user = lab->user,
                             .priority = lab->priority,
                             .needs = &needs,
                             .submitted_at = lab->now };
    assert_true(job.id < LAB_JOBS_MAX);
    lab->jobs[job.id].project = project ?: DEFAULT_PROJECT;
    return lab_apply(lab, (struct sched_event){ EVENT_SUBMIT, .job = &job }, err);
}

int64_t lab_submit(struct lab *lab, const char *project, int count, struct needs needs)
{
    for (int i = 0; i < count; i++)
        assert_int_equal(lab_queue(lab, project, needs, NULL), 0);
    lab_settle(lab);
    return lab->last_id;
}

void lab_end(struct lab *lab, int64_t id)
{
    assert_int_equal(
        lab_apply(lab, (struct sched_event){ EVENT_ENDED, id, .outcome = &(struct outcome){ 0 } },
                  NULL),
        0);
    lab_settle(lab);
}

void lab_wait_until(struct lab *lab, int64_t time)
{
    while (lab->wake_at <= time) {
        lab->now = lab->wake_at;
        lab_settle(lab);
        assert_true(lab->wake_at > lab->now);
    }
    lab->now = time;
}

int lab_running(const struct lab *lab, const char *project)
{
    int count = 0;
    for (const struct lab_job *job = lab->jobs + 1; job <= lab->jobs + lab->last_id; job++)
        count += job->state == JOB_RUNNING && strcmp(job->project, project) == 0;
    return count;
}

enum reason_code lab_reason(const struct lab *lab, int64_t id)
{
    struct reason reason;
    sched_explain(lab->sched, id, lab->now, &reason);
    return reason.code;
}
