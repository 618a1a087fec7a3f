/* family.h - the processes of one job.
 *
 * They are those in its cgroup, and the descendants of their reaper. With no cgroup, once that is
 * dead they are sought by what was seen before, by session and by a variable in their environment,
 * which a process that has left its session and cleared its environment escapes. */
#pragma once

#include "base/text/strbuf.h"
#include "host/cgroup/cgroup.h"

struct family {
    const struct cgroup *cgroup; /* never NULL */
    struct process_id reaper;
    char *mark;              /* "NAME=value" */
    pid_t session;           /* holds only the job, if it still is the same session; 0 if none */
    bool session_is_sure;    /* its leader died just now, so the number has not been reused */
    struct processes guests; /* those that came in by `tessel exec` */
    bool contained; /* the reaper's descendants outside containers are podman's, and no members */
    struct processes members;
    int64_t mapped_peak; /* the most of files that family_memory() has seen one of them hold */
};

/* Brings `members` up to date. It holds zombies only while the reaper lives to collect them, so an
 * empty list means that the job is gone. */
void family_refresh(struct family *family);

/* With no cgroup, what a guest has left in the background has no tie to the job but its mark. This
 * makes guests of that user's processes that have it. It reads all of /proc. */
void family_adopt_strays(struct family *family, uid_t user);

/* Refreshes too. */
void family_kill(struct family *family);

/* Whether a member, as last refreshed, is more than a zombie. */
bool family_is_alive(const struct family *family);

/* The memory that only these members' going would free, shared pages counted once and files not at
 * all. Where that is certain to be at most `floor`, a cheaper upper bound is given. */
int64_t family_memory(struct family *family, int64_t floor);

/* The CPU time of the members as last refreshed, and of all that they have collected. */
int64_t family_cpu_ms(const struct family *family);

void family_free(struct family *family);

/* A small file of /proc/PID; empty if it cannot be read. */
struct strbuf proc_file(pid_t pid, const char *name);
