/* systemd.h - asking systemd for a subtree of cgroups, through busctl. Each call takes 5 s at most.
 *
 * Root asks the system's manager, and anybody else their own. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* How to have one daemon for the whole machine, with systemd and without. */
#define SYSTEMD_SERVICE_FIX "sudo systemctl enable --now tessel"
#define ROOT_DAEMON_FIX "sudo mkdir -p /etc/tessel && sudo tessel daemon start"

bool systemd_is_running(void);

/* Moves this process into a delegated scope: a new one, or the folder `leaf` of one that an earlier
 * process left with jobs in it. */
int systemd_enter_scope(const char *scope, const char *leaf, struct error *err);

/* To a folder within that scope. */
int systemd_move(const char *scope, const char *folder, pid_t pid, struct error *err);

/* If this process would be killed when its user logs out: the command that would prevent that,
 * which the caller frees. */
char *systemd_logout_remedy(const char *membership);

/* Tells the manager that this service has started, if it is waiting to hear. */
void systemd_say_ready(void);
