/* shim.h - the process that supervises one attempt, and outlives the daemon. */
#pragma once

#include "base/lines.h"
#include "exec/family.h"
#include "exec/record.h"
#include "model/launch.h"
#include "shim/output.h"

struct shim {
    const struct launch *launch;
    const char *state_dir;
    int record_fd;
    struct record record; /* its outcome fills in as the job goes */
    struct family family;
    bool first_ended; /* the command's own process; others may remain */

    /* For a submitted job, whose parent the shim is. */
    struct reason *failure;
    struct output output;
    int child_signals;

    /* For an attached job, whose parent is its client. */
    int client;
    bool client_childless; /* which only it can tell without a race */
    struct lines from_client;
};

/* How the command comes to run, and how its end is learnt. */
struct starter {
    /* Marks the record and lets the command run. On failure it has certainly not run;
     * ECONNRESET means that its client went away, and EPERM that it must not run. */
    int (*start)(struct shim *shim, struct error *err);
    /* What to poll; -1 for nothing. */
    int (*descriptor)(const struct shim *shim);
    /* That descriptor is readable. */
    void (*on_ready)(struct shim *shim);
    /* Once the outcome is written. */
    void (*finish)(struct shim *shim);
};

extern const struct starter child_starter, attached_starter;

/* The variables for the job, the mark included. */
void shim_environment(const struct shim *shim, struct strv *forced, struct strv *defaults);

/* For the command's process, which waits at its gate: confines it, and then marks the record. */
int shim_confine(const struct shim *shim, const struct process *first, struct error *err);
int shim_admit(struct shim *shim, const struct process *reaper, const struct process *first,
               struct error *err);

/* Returns once the job's last process is gone, with the outcome complete. */
void supervise(struct shim *shim, const struct starter *starter);

/* Removes the cgroup, with whatever is still in it, and the scratch folder. */
void shim_clean_up(const struct record *record);

/* Writes the outcome, for as long as that takes, and tells the daemon by closing the control pipe.
 */
void shim_report(int record_fd, const struct outcome *outcome);

/* Kills what is left of an attempt whose shim died, and reports it as lost. */
int sweep(const char *state_dir, int64_t id, const char *record_path, bool shim_just_died);
