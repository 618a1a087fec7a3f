/* subject.h - a process in a cgroup of its own, for a trial. */
#pragma once

#include "host/cgroup/cgroup.h"

struct subject {
    struct cgroup cgroup;
    pid_t pid;
    volatile int64_t *figure; /* shared with it; starts as 0 */
};

#define AUTO_SUBJECT AUTO(subject_free)

/* Runs in the subject, which then exits. */
typedef void subject_fn(volatile int64_t *figure);

/* False, and why in `seen`, if it could not be confined. *ret starts as { 0 }. */
bool subject_start(struct subject *ret, const struct cgroup *tree, struct cgroup_settings settings,
                   subject_fn *body, struct strbuf *seen);

/* Returns its wait status. */
int subject_wait(struct subject *subject);

/* Kills all that is in its cgroup, and removes that. */
void subject_free(struct subject *subject);
