/* spawn.h - start another program, with default signals and only the descriptors that it is given.
 */
#pragma once

#include "base/os/identity.h"

enum { SPAWN_FDS_MAX = 9 };

struct spawn {
    const char *program; /* NULL for argv[0]; sought on the caller's PATH */
    const char *const *argv;
    char *const *env;
    int fds[SPAWN_FDS_MAX]; /* its descriptors from 0 on; -1 leaves one as the caller has it */
    int n_fds;
    const char *cwd; /* may be NULL */
    bool own_session, block_signals;
    /* NULL for the caller's own. Nothing privileged sees `env` or `cwd`. Such a child is not waited
     * for, since its user could stop it, so it reports a failure to execute on its stderr. */
    const struct identity *identity;
    /* With an identity: called in the child once it has that. May be NULL. */
    void (*prepare)(const void *context);
    const void *context;
};

/* Returns the pid, or -errno. */
pid_t spawn(const struct spawn *order);

/* Runs a program to its end, and appends its stdout and stderr to `out`. Returns whether it
 * succeeded. The program must bound its own time. */
bool spawn_and_read(const char *const *argv, char *const *env, struct strbuf *out);
