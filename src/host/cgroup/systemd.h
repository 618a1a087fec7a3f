/* systemd.h - asking systemd, through busctl, for a subtree of cgroups that outlives a logout.
 *
 * Root asks the system's manager, and anybody else their own. A request takes 5 s at most, or 25 s
 * if it is to linger, so the daemon's loop never waits for one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* How to have one daemon for the whole machine, with systemd and without. */
#define SYSTEMD_SERVICE_FIX "sudo systemctl enable --now tessel"
#define ROOT_DAEMON_FIX "sudo mkdir -p /etc/tessel && sudo tessel daemon start"
/* For a user who may not enable lingering. */
#define SYSTEMD_LINGER_FIX "sudo loginctl enable-linger $USER && tessel daemon stop"

bool systemd_is_running(void);
/* Whether it says that the machine is being shut down, or does not answer. */
bool systemd_may_be_stopping(void);

/* Moves this process, or its parent, into a delegated scope: a new one, or the folder `leaf` of one
 * that an earlier process left with jobs in it. A user's manager is made to linger first; if it may
 * not, and this process would outlive a logout where it is, it stays there and this fails with
 * EPERM. */
int systemd_enter_scope(const char *scope, const char *leaf, pid_t pid, struct error *err);

/* To a folder within that scope. Without `wait`, it returns once busctl has started; the caller
 * reaps that, and a refusal goes to its stderr. */
int systemd_move(const char *scope, const char *folder, pid_t pid, bool wait, struct error *err);

/* Whether this process is in a session that is killed at logout, or in a user's manager, which may
 * then stop the unit or stop itself. */
bool systemd_ties_us_to_login(void);

/* Has this user's manager go on after their last logout. */
int systemd_linger(struct error *err);

/* If a logout would kill this process, the command that would prevent that; else NULL. */
const char *systemd_logout_remedy(void);

/* Tells the manager that this service has started, if it is waiting to hear. */
void systemd_say_ready(void);
