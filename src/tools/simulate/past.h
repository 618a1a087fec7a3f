/* past.h - this machine's own past: its jobs, its bookings, and the use of its cards without
 * tessel. */
#pragma once

#include "model/booking.h"
#include "model/outside.h"
#include "tools/simulate/request.h"

/* What many jobs have in common. */
struct past_kind {
    char *user;
    int64_t uid, max_running;
    int priority;
    bool attached, of_runner;
    struct needs needs;
};

struct past_job {
    int64_t id, submission;
    const struct past_kind *kind;
    int64_t ready_at, run_ms;
    int64_t waited_ms; /* in fact */
};

struct past_booking {
    struct booking booking;
    int64_t over_at; /* when it ended or was cancelled; may be NEVER */
};

/* Starts as { 0 }. */
struct past {
    struct past_kind *kinds;
    size_t n_kinds;
    struct past_job *jobs; /* by when they were ready */
    size_t n_jobs;
    bool cut; /* there were more */
    struct past_booking *bookings;
    size_t n_bookings;
    struct outside_stretches outside;
    int64_t daemon_uid;
};

/* From the result of the `history` operation. */
int past_read(const json_t *json, struct past *ret, struct error *err);
void past_free(struct past *past);

/* what_if.c: prints each project's waits, for the same past jobs under two configurations. */
int what_if(const struct request *request, struct error *err);
