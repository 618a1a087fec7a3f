/* machine.h - everything that the scheduler may hand out. */
#pragma once

#include <sys/types.h>

#include "model/hardware.h"
#include "model/quotas.h"
#include "model/resources.h"

enum { COUNTED_NAME_MAX = 64 };
#define COUNTED_AMOUNT_MAX INT64_C(1000000000)

/* So many of a named resource, such as a licence. */
struct counted {
    char *name;
    int64_t amount;
};

/* A slice of the machine; a job runs within one. An unpartitioned machine is a single node. */
struct node {
    char *name; /* NULL if the machine is not partitioned */
    int64_t cpu_milli, mem;
    int *cpu_ids; /* the real CPUs that its jobs run on, ascending */
    size_t n_cpu_ids;
    size_t first_card, n_cards; /* its run of machine.cards */
    int64_t max_time_ms;        /* 0 for none */
    struct strv members;        /* users, and groups after '@'; with none it is open to all */
};

/* The most that one user may have. 0 means no limit. Every member is an int64_t. */
struct user_limits {
    /* Of their running jobs together. */
    int64_t resources[RESOURCE_FIRST_COUNTED + COUNTED_MAX]; /* as the machine numbers them */
    int64_t gpus;                                            /* shares count as their fractions */
    int64_t jobs;
    /* These are the daemon's to keep. */
    int64_t queued_jobs, connections, log_space, max_time_ms;
};

/* An entry of limits.users. Here 0 leaves a limit as it is, and UNBOUNDED lifts it. */
struct named_limits {
    char *name; /* a user, or a group after '@' */
    struct user_limits limits;
};

/* What partitions and named limits need to know of a user. */
struct user_standing {
    struct strv names; /* by which those list them: "u1", "1000", "@students" */
    bool admin;
};

struct machine {
    struct node *nodes;
    size_t n_nodes;
    struct cpu *cpus; /* the real ones, in topology order */
    size_t n_cpus;
    struct card *cards;
    size_t n_cards;
    int64_t totals[RESOURCE_FIRST_COUNTED]; /* of the machine-wide resources only */
    struct counted *counted;
    size_t n_counted;
    char *gpu_problem; /* why cards may be missing; NULL if all is well */
    struct quotas quotas;
    struct named_limits *named_limits;
    size_t n_named_limits;
};

static inline size_t machine_n_resources(const struct machine *machine)
{
    return RESOURCE_FIRST_COUNTED + machine->n_counted;
}

/* Over all nodes. */
int64_t machine_total(const struct machine *machine, size_t resource);

bool machine_has_two_vendors(const struct machine *machine);

/* Positions in the machine's arrays, or -1. Names ignore letter case. */
ssize_t machine_find_node(const struct machine *machine, const char *name);
ssize_t machine_find_card(const struct machine *machine, const char *uuid);
ssize_t machine_find_counted(const struct machine *machine, const char *name);

bool machine_has_partition_rules(const struct machine *machine);
/* An administrator may use any partition, but only by asking for it. */
bool node_admits(const struct node *node, const struct user_standing *user, bool asked_for);
/* For a job with that time limit, which is 0 for none. */
bool node_allows_time(const struct node *node, int64_t time_ms);

/* Each limit comes from the user's own entry, else from the most generous of their groups' entries
 * that give it, else from `usual`. */
struct user_limits machine_user_limits(const struct machine *machine,
                                       const struct user_standing *user, struct user_limits usual);

/* Where one of those comes from, for messages. */
struct limit_source {
    bool named;
    char who[300];   /* "a user", "the user u1", "a member of students" */
    char place[300]; /* "limits.per_user", "limits.users.@students" */
};

#define USER_LIMIT(member) offsetof(struct user_limits, member)

/* `limit` is a USER_LIMIT(). */
struct limit_source machine_limit_source(const struct machine *machine,
                                         const struct user_standing *user, size_t limit);

bool standing_equal(const struct user_standing *a, const struct user_standing *b);
void standing_free(struct user_standing *standing);

/* Frees the machine itself too; takes NULL. */
void machine_free(struct machine *machine);

static inline void machine_freep(struct machine **machine)
{
    machine_free(*machine);
}

void counted_free(struct counted *list, size_t count);
