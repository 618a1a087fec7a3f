/* quotas.h - departments and projects: what each is promised, and the most that it may hold. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/json/json.h"
#include "model/prices.h"
#include "model/resources.h"

struct machine;

#define DEFAULT_PROJECT "default"
#define UNBOUNDED (INT64_MAX / 4)

enum { QUOTA_NODES_MAX = 1000, QUOTA_MODELS_MAX = 16, PROJECT_MAX_BYTES = 64 };

/* Quotas count in dimensions: the machine's resources, then cards, then the cards of each model
 * that is named. Cards count in fractions of WHOLE_CARD. */
enum { DIMENSIONS_MAX = RESOURCE_FIRST_COUNTED + COUNTED_MAX + 1 + QUOTA_MODELS_MAX };

/* For a job whose cards all do nothing; 0 for never. */
struct idle_rule {
    int64_t warn_ms, stop_ms;
    bool of_machine; /* no department or project has given one */
};

struct quota_node {
    char *name;
    size_t parent;
    bool is_project;
    int64_t weight_milli;
    int64_t quota[DIMENSIONS_MAX]; /* UNBOUNDED where its level is not governed */
    int64_t limit[DIMENSIONS_MAX];
    struct strv members; /* users, and groups after '@'; with none it is open to all */
    struct idle_rule idle;
    int64_t max_time_ms; /* its own, or 0; those above it hold too */
    struct budget budget;
};

struct quota_model {
    char *name;
    bool *cards; /* for each card of the machine; no card is in two models */
};

struct quotas {
    struct quota_node *nodes; /* the machine itself is first, and parents precede children */
    size_t n_nodes;
    struct quota_model *models;
    size_t n_models;
    bool declared;        /* there is more than a bare default project */
    struct strv warnings; /* on promises that cannot all be kept */
};

/* With no quota or limit, and a weight of 1. Returns its position; `parent` is 0 at the top. */
size_t quotas_add(struct quotas *quotas, const char *name, size_t parent, bool is_project);

/* Once all is added: makes zero of what siblings name and a node leaves out, adds the default
 * project, and scales down quotas that add up to more than there is. */
void quotas_settle(struct machine *machine);

/* In any letter case; NULL is the default project. -1 if there is none. */
ssize_t quotas_find_project(const struct quotas *quotas, const char *name);
/* The same, but a project that is gone counts as the default one. */
size_t quotas_charge_to(const struct quotas *quotas, const char *name);

/* "cs/ml": the departments above a node, outermost first; NULL if none. The caller frees it. */
char *quotas_department_path(const struct quotas *quotas, size_t node);

void quotas_free(struct quotas *quotas);

size_t dimension_of_cards(const struct machine *machine);
size_t dimension_count(const struct machine *machine);
/* That of the card's model, or 0 if no quota names it. */
size_t dimension_of_card(const struct machine *machine, size_t card);
int64_t dimension_total(const struct machine *machine, size_t dimension);

/* "cpus", "gpus", "matlab", or a model as it was written. */
const char *dimension_name(const struct machine *machine, size_t dimension);
/* What an amount is divided by, for people and in JSON. */
int64_t dimension_scale(const struct machine *machine, size_t dimension);

/* "4 CPUs", "16G of memory", "2 GPUs (3090)". */
struct amount_text {
    char text[160];
};

struct amount_text dimension_format(const struct machine *machine, size_t dimension,
                                    int64_t amount);
