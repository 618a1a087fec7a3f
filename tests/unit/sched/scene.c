#include "unit.h"

#include "scene.h"

struct scene scene_new(int64_t cpus, int model, size_t count, int other_model, size_t other_count)
{
    struct machine *machine = xcalloc(1, sizeof *machine);
    add_node(machine, NULL, cpus, 100 * GIB);
    add_cards(machine, model, count);
    add_cards(machine, other_model, other_count);
    return (struct scene){ .sched = sched_new(machine, &SCHED_DEFAULTS) };
}

void scene_free(struct scene *scene)
{
    sched_free(scene->sched);
}

static void apply(struct scene *scene, struct sched_event event)
{
    struct actions actions;
    struct error err;
    assert_int_equal(sched_apply(scene->sched, &event, scene->now, &actions, &err), 0);
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_WAKE)
            scene->wake_at = it->time;
        if (it->kind == ACTION_RECORD)
            scene->states[it->id] = it->state;
        if (it->kind == ACTION_START && it->grant->n_cards)
            scene->first_card[it->id] = it->grant->cards[0].index;
    }
}

void scene_apply(struct scene *scene, struct sched_event event)
{
    apply(scene, event);
    apply(scene, (struct sched_event){ .kind = EVENT_PASS });
}

int64_t scene_submit(struct scene *scene, int64_t user, struct needs needs)
{
    struct sched_job job = { .id = ++scene->last_id,
                             .user = user,
                             .priority = scene->priority,
                             .needs = &needs,
                             .submitted_at = scene->now };
    assert_true(job.id < SCENE_JOBS_MAX);
    scene_apply(scene, (struct sched_event){ EVENT_SUBMIT, .job = &job });
    return job.id;
}

void scene_end(struct scene *scene, int64_t id)
{
    scene_apply(scene, (struct sched_event){ EVENT_ENDED, id, .outcome = &(struct outcome){ 0 } });
}

void scene_wait_until(struct scene *scene, int64_t time)
{
    while (scene->wake_at <= time) {
        scene->now = scene->wake_at;
        apply(scene, (struct sched_event){ .kind = EVENT_PASS });
        assert_true(scene->wake_at > scene->now);
    }
    scene->now = time;
}
