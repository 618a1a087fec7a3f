/* scene.h - a scheduler driven by hand, for tests that tell one story each. */
#pragma once

#include "machines.h"

enum { SCENE_JOBS_MAX = 64 };

/* Jobs are numbered from 1. */
struct scene {
    struct sched *sched;
    int64_t now, wake_at, last_id;
    int priority; /* for the jobs submitted from now on */
    enum job_state states[SCENE_JOBS_MAX];
    int first_card[SCENE_JOBS_MAX];
};

#define AUTO_SCENE AUTO(scene_free)

/* One node, with `count` cards of each of two models. */
struct scene scene_new(int64_t cpus, int model, size_t count, int other_model, size_t other_count);
void scene_free(struct scene *scene);

/* Each is followed by a pass. */
void scene_apply(struct scene *scene, struct sched_event event);
int64_t scene_submit(struct scene *scene, int64_t user, struct needs needs);
void scene_end(struct scene *scene, int64_t id);

/* Makes only the passes that the scheduler asks for on the way. */
void scene_wait_until(struct scene *scene, int64_t time);
