/* scenario.h - one configuration, and what it makes of the machine's past jobs. */
#pragma once

#include "config/config.h"
#include "sched/sched.h"
#include "tools/simulate/past.h"

/* How the daemon would take jobs of one kind. */
struct admission {
    bool refused;
    struct needs needs;  /* which borrow from the kind and the machine */
    size_t project;      /* a position in the machine's quotas */
    int64_t usual_ms;    /* the time limit that they get if they ask for none */
    int64_t queued_jobs; /* the most that their owner may have; 0 for no limit */
};

enum fate { FATE_NEVER_STARTED, FATE_REFUSED, FATE_RAN };

struct job_result {
    enum fate fate;
    int64_t waited_ms; /* from ready to ended, less its own run time */
    int preemptions;
    bool cut_short; /* by a time limit that it did not have */
};

/* Starts as { 0 }. */
struct scenario {
    struct config *config;
    struct sched *sched;
    struct admission *admissions; /* for each kind */
    struct job_result *results;   /* for each job */
    size_t bookings_refused;
};

/* `present` is that of the configuration in force, or NULL if this is it. A job whose time limit is
 * the one that it would get there is taken to have asked for none. */
int scenario_open(const char *path, const struct hardware *hardware, const struct past *past,
                  const struct scenario *present, struct scenario *ret, struct error *err);
void scenario_free(struct scenario *scenario);

/* rerun.c: fills in the results. */
int scenario_run(struct scenario *scenario, const struct past *past, struct error *err);
