/* shim.h - the process that supervises one attempt at a time, and outlives the daemon. */
#pragma once

#include "base/os/lines.h"
#include "host/exec/family.h"
#include "host/exec/record.h"
#include "host/shim/code_watch.h"
#include "host/shim/terminal.h"
#include "host/shim/writer.h"
#include "model/launch.h"

enum { ORDER_MAX_BYTES = 65536 };

struct shim {
    const struct launch *launch;
    const char *state_dir;
    int record_fd;
    struct record record; /* its outcome fills in as the job goes */
    struct family family;
    struct lines orders;
    struct writer writer;
    struct code_watch code;
    int64_t due_at; /* after supervise(): when it was or will be out of time, on the steady clock */
    bool first_ended;      /* the command's own process; others may remain */
    bool parent_childless; /* which only the parent can tell without a race */

    int sockets_lock, port_claim; /* or -1 */

    /* For a submitted job, whose parent the shim is. */
    struct reason *failure;
    int copier, error_copier; /* the sockets of those of its -o and -e files, or -1 */
    int child_signals;
    struct rusage reaped; /* of this attempt's processes, summed */
    struct terminal terminal;

    /* For an attached job, whose parent is its client. */
    int client;

    struct lines from_client;

    /* For a job in containers, attached or not. */
    struct containers {
        int events;  /* an epoll of the channel, the client and child_signals */
        int channel; /* to tessel-init in the main one */
        struct process_id client, init;
        bool started, released, keeper_gone, keeper_failed;
    } containers;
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
    /* Once the daemon has been told of the end. */
    void (*finish)(struct shim *shim);
    /* Where the shim does not signal the job's processes itself; else NULL. */
    void (*signal)(struct shim *shim, int signal);
};

extern const struct starter child_starter, attached_starter, contained_starter;

/* attached.c, for contained.c too. */

/* Finds the client, and sends it the grant. */
int attached_greet(struct shim *shim, struct process *ret_client, struct error *err);
/* Waits for its "ready", which with `ret_stdio` follows its three standard descriptors. */
int attached_await_ready(struct shim *shim, struct process_id client, int *ret_stdio, json_t **ret,
                         struct error *err);
/* Reads what there is; false once it is gone. */
bool attached_read(struct shim *shim);
void attached_say_ended(const struct shim *shim);
void attached_finish(struct shim *shim);

/* child.c, likewise: becomes the reaper of all that it starts. */
int child_watch(struct shim *shim, struct error *err);

struct stdio {
    int fds[3];
};

/* child.c: gives a submitted job's descriptors, as job_files_open() takes them. *ret starts as -1s,
 * and is the caller's to close even on failure. */
int child_open_stdio(struct shim *shim, struct stdio *ret, struct error *err);
void stdio_close(struct stdio *stdio);

/* contained.c: after a tessel-container that did not end well. */
void containers_remove(const struct record *record, int64_t job);

/* Adds a line of tessel's own to wherever the job's output goes. Only once it has started. */
void shim_say(struct shim *shim, const char *text);
/* Adds a line, as it is, to wherever a submitted job's stderr goes. */
void shim_write_error(struct shim *shim, const char *line);

/* The variables for the job, the mark included. */
void shim_environment(const struct shim *shim, struct strv *forced, struct strv *defaults);

/* For the command's process, which waits at its gate: confines it, and then marks the record. */
int shim_confine(const struct shim *shim, const struct process *first, bool placed,
                 struct error *err);
int shim_admit(struct shim *shim, const struct process *reaper, const struct process *first,
               struct error *err);

/* Returns once the job's last process is gone, with the outcome complete. */
void supervise(struct shim *shim, const struct starter *starter);

/* Then waits until its output is on the disk and its scratch folder is gone; only briefly, if the
 * job has been stopped or is stopped meanwhile. Returns false if the writer is still at work. */
bool shim_await_files(struct shim *shim);

/* With whatever is still in it. */
void shim_remove_cgroup(const struct record *record);

/* Writes the outcome, for as long as that takes. Closing the control pipe then tells the daemon. */
void shim_report(int record_fd, const struct outcome *outcome);

/* Kills what is left of an attempt whose shim died, and reports it as lost. */
int sweep(const char *state_dir, int64_t id, const char *path, bool shim_just_died);
