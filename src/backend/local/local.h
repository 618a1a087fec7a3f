/* local.h - the local backend's data, private to its two files. */
#pragma once

#include "backend/backend.h"
#include "backend/local/attempt_files.h"
#include "backend/local/enforcer.h"
#include "backend/local/shims.h"
#include "base/map.h"
#include "host/exec/record.h"

struct local {
    struct backend backend;
    struct event_base *loop;
    struct shims *shims;
    struct file_pool pool;
    int64_t stray; /* a job that runs unknown to the database; 0 for none, -1 before a look */
    char *state_dir;
    struct enforcer *enforcer;

    struct map attempts; /* by job */
};

struct attempt {
    struct map_entry entry;
    struct local *local;
    struct attempt_id id;
    int control; /* the pipe's writing end, which polls as an error once the shim is gone */
    struct event *watch;
    struct process_id reaper; /* read from the record when first needed */
    struct processes guests;  /* that came in by `tessel exec`, under this daemon */
    int sweeps;
};

int local_read_record(const struct attempt *attempt, struct record *ret);
/* Consumes the order, and drops it if the job has ended. */
void local_give_order(struct backend *backend, int64_t job, json_t *order);

/* local_processes.c: three of the backend's operations. */
void local_move(struct backend *backend, int64_t job, const struct grant *grant);
int local_enter(struct backend *backend, const struct launch *launch, struct process_id guest,
                struct strv *forced, struct strv *defaults, struct error *err);
int64_t local_enclosing_job(struct backend *backend, pid_t pid);
