/* advice.h - what a job should have asked for, judging by what it used. Pure. */
#pragma once

#include "model/job.h"
#include "model/needs.h"

enum { PAST_RUNS_KEPT = 10 };

/* An attempt that succeeded, or that was killed for its memory. */
struct past_run {
    int64_t cpu_milli; /* the mean; -1 if unknown */
    int64_t mem;       /* the peak, or if it was killed, what it had by then; -1 if unknown */
    bool killed;
};

/* The latest runs of one command, oldest first. */
struct habit {
    struct past_run runs[PAST_RUNS_KEPT];
    size_t count;
};

/* False for an attempt that was cut short in any other way, and so says little. */
bool past_run_of(const struct outcome *outcome, int64_t run_ms, const struct needs *needs,
                 struct past_run *ret);

void habit_add(struct habit *habit, struct past_run run);
size_t habit_successes(const struct habit *habit);
json_t *habit_to_json(const struct habit *habit);
struct habit habit_from_json(const json_t *json);

/* 0 where nothing is known. */
struct advice {
    int64_t cpu_milli, mem;
    int64_t used_cpu_milli, used_mem;
};

struct advice advice_from(const struct habit *habit);
int64_t advice_mem_after_kill(int64_t mem);

/* A job that uses less than this beyond what it reserved is not booked for it, or a mere shell
 * would keep out a job that asks for all the memory. */
#define MEM_WORTH_BOOKING (INT64_C(16) << 20)
/* What to expect of a command after one more attempt of it; `old` is what was expected, or 0. */
int64_t advice_expected_mem(int64_t old, const struct outcome *outcome);

/* "used 1.2 of 8 CPUs and 3.1G of 32G: try -c 2 -m 3650M", of what is worth changing; NULL if
 * nothing is. With `far`, only what would be halved counts. The caller frees it. */
char *advice_text(struct advice advice, const struct needs *needs, bool far);

/* For one attempt: {"text", "cpus", "mem"}, or null. */
json_t *advice_to_json(const struct outcome *outcome, int64_t run_ms, const struct needs *needs);
