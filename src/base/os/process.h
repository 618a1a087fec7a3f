/* process.h - other processes, as /proc shows them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/text/strv.h"

/* A pid alone may come to mean another process; with its start time it cannot, within one boot. */
struct process_id {
    pid_t pid;
    int64_t start;
};

struct process {
    struct process_id id;
    pid_t parent, session;
    char state; /* as ps shows it */
    int threads;
    bool has_executed; /* a program, since it was forked */
    int64_t cpu_ticks; /* its own, and of the children that it has collected */
    char name[16];     /* as ps shows it */
};

struct processes {
    struct process *items;
    size_t count;
};

#define BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"
/* Names this boot; NULL if that cannot be read. */
const char *process_boot_id(void);

bool process_read(pid_t pid, struct process *ret);
/* False if that very process is gone. */
bool process_find(struct process_id id, struct process *ret);

/* False for a zombie, unless it is only the first thread that has exited. */
static inline bool process_is_live(const struct process *process)
{
    return (process->state != 'Z' && process->state != 'X') || process->threads > 1;
}

static inline bool process_id_equal(struct process_id a, struct process_id b)
{
    return a.pid == b.pid && a.start == b.start;
}

bool process_exists(struct process_id id);

/* These three are the only ways to signal another process. They refuse a number of 1 or less, which
 * kill() would take for init, the caller's own group or every process. Two return 0 or -errno. */
int process_kill(pid_t pid, int signal);
int process_kill_group(pid_t group, int signal);
/* Never reaches another process that has been given the same pid. */
void process_signal(struct process_id id, int signal);

/* Each appends to `out`, zombies included. */
void process_list_all(struct processes *out);
void process_list_children(const struct process *parent, struct processes *out);
/* Appends the descendants of those already in `list`, from position `first` on. */
void process_add_descendants(struct processes *list, size_t first);

bool processes_have(const struct processes *list, pid_t pid);
void processes_free(struct processes *list);

/* Whether it was started with this "NAME=value" in its environment. */
bool process_has_variable(pid_t pid, const char *variable);

/* Whether its real, effective and saved user are all `uid`. */
bool process_belongs_to(struct process_id id, uid_t uid);

/* Appends the ids of its threads. */
void process_list_threads(pid_t pid, pid_t **ret, size_t *ret_count);

/* What it does with signals, as sets of signal_bit(); all 0 if it is gone. */
struct process_status {
    uint64_t caught, ignored, blocked, pending;
    int64_t sleeps; /* how often its first thread has waited for something */
};

static inline uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

struct process_status process_read_status(pid_t pid);

/* The path of what it executes, or else its name. The caller frees it. */
char *process_program(const struct process *process);
struct strv process_arguments(pid_t pid);

/* Whether its first thread is in wait() just now. */
bool process_awaits_child(pid_t pid);

/* Its real user, or -1. */
int64_t process_user(pid_t pid);
