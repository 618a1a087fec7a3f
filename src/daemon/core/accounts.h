/* accounts.h - the daemon's callers: their names and groups, and what each may do. */
#pragma once

#include "base/os/user_database.h"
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

    /* Their groups are the user database's, or if that does not list them, those last seen. */
    bool seen, listed, asking_groups;
    bool unanswered; /* the last question about them got no answer */
    struct identity identity;
    int64_t asked_at;              /* on the steady clock; 0 to ask again */
    struct user_standing standing; /* as the scheduler has it */
    int64_t standing_since;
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

/* For partitions' members and named limits. These keep the scheduler up to date. */

/* The user has shown that identity, as by connecting. */
void account_see(struct daemon *daemon, const struct identity *identity);
/* For each job that is restored, before the scheduler hears of it. */
void account_recall(struct daemon *daemon, int64_t uid, int64_t job);
/* Takes in what the user database has just said. */
void account_learn(struct daemon *daemon, int64_t uid, const struct user_entry *entry);
/* Whether the job's present attempt was decided on by a standing that its owner no longer has. */
bool account_outdates(struct daemon *daemon, const struct job_record *job);

const struct user_standing *account_standing(const struct daemon *daemon, int64_t uid);
struct user_limits account_limits(const struct daemon *daemon, int64_t uid);
/* `limit` is a USER_LIMIT(). */
struct limit_source account_limit_source(const struct daemon *daemon, int64_t uid, size_t limit);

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
