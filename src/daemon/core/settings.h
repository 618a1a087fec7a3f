/* settings.h - the configuration in force, and reloading it.
 *
 * A configuration names groups, users and folders, and asking after those may hang. So a forked
 * process does that, and the daemon takes the configuration only once it has the answers. */
#pragma once

#include "daemon/core/service.h"

extern const struct service settings_service;

/* The number of admin_group, or -1 if there is none. */
int64_t settings_admin_group(const struct daemon *daemon);
/* As whom a shared daemon runs the policy script. The caller frees it. */
struct identity settings_policy_user(const struct daemon *daemon);

bool settings_are_stale(const struct daemon *daemon);
#define STALE_CONFIG_NOTE "the configuration has changed: `tessel config reload` applies it"

/* The file's folder, with a final slash. The caller frees it. */
char *settings_folder(const struct config *config);
/* For root: these fail if somebody else could change the policy script; or that, a hook or the
 * file. */
int settings_check_policy(const struct config *config, struct error *err);
int settings_check_trust(const struct config *config, struct error *err);
/* It may wait on a directory server. */
int settings_find_admins(const struct config *config, int64_t *ret_gid, struct error *err);
