/* scene.h - reads the reply to the daemon's `scene` request, a snapshot of the machine and its
 * jobs, and turns it into the texts of cells. */
#pragma once

#include "base/json/json.h"
#include "base/text/units.h"

enum section { SECTION_RUNNING, SECTION_WAITING, SECTION_ENDED, SECTION_COUNT };

const json_t *scene_jobs(const json_t *scene, enum section section);
/* NULL if it is not there. */
const json_t *scene_find(const json_t *scene, int64_t id);
/* On the whole machine, including those that the scene leaves out. */
int64_t scene_count_running(const json_t *scene);
int64_t scene_count_waiting(const json_t *scene);

/* Negative if it was not measured. */
double scene_figure(const json_t *object, const char *key);

/* Of "cpus" or "mem": what a job holds on this machine, and what it uses, as scene_figure(). */
double job_holds(const json_t *job, const char *resource);
double job_uses(const json_t *job, const char *resource);
/* "0.5" or "16G". */
struct short_text format_amount(const char *resource, double amount);

/* The facts about a job that the lists and its own page show. */
enum cell {
    CELL_ID,
    CELL_NAME,
    CELL_USER,
    CELL_PROJECT,
    CELL_AGE,
    CELL_CPUS,
    CELL_MEM,
    CELL_CARDS,
    CELL_NOTE,
    CELL_MORE,
    CELL_NEEDS,
    CELL_START,
    CELL_WHY,
    CELL_AGO,
    CELL_OUTCOME,
    CELL_COUNT,
};

/* Not escaped; empty if there is nothing to say. The caller frees it. */
char *cell_text(enum cell cell, const json_t *scene, const json_t *job);
