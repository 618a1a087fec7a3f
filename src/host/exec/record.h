/* record.h - the file in which a shim tells the daemon, whenever that looks, how an attempt went.
 *
 * It holds JSON lines, each with a version: the daemon's, which names the cgroup before it is made;
 * a mark, written before the command runs; then an outcome. A line cut short by a crash counts as
 * unwritten. A daemon must read the files of every earlier release, since shims outlive upgrades.
 */
#pragma once

#include <limits.h>

#include "base/os/process.h"
#include "gpu/variables.h"
#include "host/cgroup/cgroup.h"
#include "model/job.h"
#include "model/launch.h"

/* A shim's descriptors. Each attempt comes over the channel as three: its pipe, its client or else
 * any, and a file with its launch. */
enum { SHIM_CONTROL_FD = 3, SHIM_CLIENT_FD, SHIM_CHANNEL_FD };
enum { SHIM_ATTEMPT_FDS = 3 };

#define ATTEMPTS_FOLDER "attempts"
#define PIPE_SUFFIX ".pipe"

/* In the state folder. The caller frees it. */
char *record_path(int64_t job, int attempt, const char *suffix);

/* In the state folder. A daemon holds a shared lock on it for as long as it uses its cgroups. */
#define TREE_LOCK_FILE "cgroups.lock"

enum { SOCKET_FOLDER_SIZE = 32 };

struct record {
    struct cgroup cgroup;
    bool marked;
    struct process_id shim;
    struct process_id reaper; /* the job's processes descend from it: the shim, or a `run` client */
    struct process_id first;  /* the command's own process */
    char log[64];             /* within the state folder; empty if it has none there */
    char scratch[PATH_MAX];   /* empty if it has none */
    char script[PATH_MAX];    /* the folder of its script's copy; empty if it has none */
    char sockets[SOCKET_FOLDER_SIZE]; /* see socket_folder.h; empty if it has none */
    int port;                         /* 0 if it has none */
    uid_t uid;                        /* its owner, as whom those are emptied */
    gid_t gid;
    size_t n_parts; /* its containers; then `first` is the tessel-container that keeps them */
    bool ended;
    bool excused;     /* it never ran the command, and said why */
    char excuse[256]; /* empty if its client went away */
    struct outcome outcome;
};

#define AUTO_RECORD AUTO(record_free)
void record_free(struct record *record);

/* Each returns 0 or -errno. *ret is the caller's to free either way. */
int record_read(const char *path, struct record *ret);
int record_write_cgroup(int fd, const struct cgroup *cgroup);
int record_write_mark(int fd, const struct record *record);
int record_write_outcome(int fd, const struct outcome *outcome);
int record_write_excuse(int fd, const char *excuse);

/* Of its containers, before "-N"; unique on the host. The caller frees it. */
char *record_container_name(const struct record *record, int64_t job);
/* Names the cgroup of one of them. */
struct cgroup record_part_cgroup(const struct record *record, size_t part);

/* What a mark holds, with the cgroup; and back. */
json_t *record_to_json(const struct record *record);
struct record record_from_json(const json_t *json);

/* Where the job's processes run, unless they are in a container. */
struct gpu_place record_gpu_place(const struct record *record, const struct grant *grant);

/* As launch_environment(), with the mark and the scratch folder that the record gives. */
void job_environment_at(struct gpu_place place, const struct launch *launch,
                        const struct record *record, const char *state_dir, struct strv *forced,
                        struct strv *defaults);
/* The same on the host, where it also has its folder for sockets. */
void job_environment(const struct launch *launch, const struct record *record,
                     const char *state_dir, struct strv *forced, struct strv *defaults);
