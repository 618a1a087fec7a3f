/* identity.h - who a process is to the kernel, and becoming that. */
#pragma once

#include <sys/types.h>

#include "base/json/json.h"

enum { NOBODY = 65534 }; /* as a user and as a group */

struct identity {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t n_groups;
    char login[64]; /* what /etc/passwd called the uid when a job was submitted; may be empty */
};

/* As it was when it connected. Returns 0 or -errno. */
int identity_of_peer(int socket, struct identity *ret);
/* A user's name or number, with the groups that a login gets. It may wait on a directory server. */
int identity_look_up(const char *user, struct identity *ret, struct error *err);

struct passwd;
/* The same for an entry that has been found. */
struct identity identity_of_login(const struct passwd *entry);

bool identity_has_group(const struct identity *identity, gid_t group);

/* From /etc/passwd alone, so it never waits. *ret is NULL for none. False if that cannot be read.
 */
bool identity_local_name(uid_t uid, char **ret);
void identity_note_login(struct identity *identity);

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
