/* accounts.h - the daemon's callers: their names, and what each may do. */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/core/service.h"

extern const struct service accounts_service;

struct account {
    struct map_entry entry;
    int64_t uid;
    struct daemon *daemon;
    char *name;       /* set before any request of theirs is read */
    int64_t named_at; /* on the steady clock */
    bool looking_up;
    int suspensions;
    int64_t unadded_jobs; /* of its staged submissions */
    int64_t log_bytes;    /* of ended attempts; -1 until it is needed */
};

struct caller {
    int64_t uid;
    bool admin; /* the daemon's own user, or a member of admin_group */
};

/* Owns no job, and so sees what any user may. */
#define ONLOOKER ((struct caller){ -1, false })

struct account *account_of(struct daemon *daemon, int64_t uid);
/* As far as it is known without waiting; NULL for a negative uid. The caller frees it. */
char *account_name(struct daemon *daemon, int64_t uid);

/* None of the user's jobs starts until each call with true has been followed by one with false. */
void account_suspend(struct daemon *daemon, int64_t uid, bool suspended);

/* The server's handler for a new connection. */
int accounts_admit(void *daemon, struct connection *connection, struct error *err);

bool account_is_admin(const struct daemon *daemon, const struct identity *identity);
struct caller caller_of(const struct daemon *daemon, const struct connection *connection);

static inline bool caller_controls(struct caller caller, int64_t owner)
{
    return caller.admin || caller.uid == owner;
}

/* Whether users other than its own can reach it. */
bool daemon_is_shared(const struct daemon *daemon);
