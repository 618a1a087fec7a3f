/* identity.h - who a process is to the kernel, and becoming that. */
#pragma once

#include <sys/types.h>

#include "base/json.h"

struct identity {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t n_groups;
};

/* As it was when it connected. Returns 0 or -errno. */
int identity_of_peer(int socket, struct identity *ret);
/* A user's name or number, with the groups that a login gets. It may wait on a directory server. */
int identity_look_up(const char *user, struct identity *ret, struct error *err);

bool identity_has_group(const struct identity *identity, gid_t group);

/* For good, with exactly its groups. Does nothing unless the caller is root, or for NULL. Returns 0
 * or -errno, after which the process must exit. */
int identity_assume(const struct identity *identity);

/* Only for access to files, and until identity_return(): that user cannot signal the caller. */
void identity_borrow(uid_t uid, gid_t gid);
void identity_return(void);

json_t *identity_to_json(const struct identity *identity);
/* False unless it is what identity_to_json() gives. */
bool identity_from_json(const json_t *json, struct identity *ret);
void identity_free(struct identity *identity);
