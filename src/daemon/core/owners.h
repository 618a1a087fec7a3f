/* owners.h - a job of another user starts only with the rights that its owner still has.
 *
 * Each such start waits for a look-up in the user database that began after it was decided. If that
 * gives no answer, the job is queued again, and its owner's jobs wait until there is one. */
#pragma once

#include "base/os/user_database.h"
#include "daemon/core/service.h"
#include "sched/sched.h"
#include "store/store.h"

extern const struct service owners_service;

static inline struct owners *owners_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &owners_service);
}

struct owners;

/* Whether a start must go through owners_check(). The job must be loaded for launch. */
bool owner_needs_check(const struct job_record *job);
/* For a start that is committed: later calls daemon_start_as(), or ends or undoes the attempt. */
void owners_check(struct owners *owners, const struct job_record *job);
/* If the effect's job is being checked, keeps the effect until that has started. */
bool owners_put_off(struct owners *owners, const struct action *effect);

/* Why this user's jobs wait; NULL if they do not. */
const char *owners_trouble(const struct owners *owners, int64_t uid);

struct child_order;
/* Starts `tessel-owner MODE` as children_start() does. Consumes `question`, and adds the login
 * groups to it. */
void owner_program_start(struct daemon *daemon, const char *mode, json_t *question,
                         struct child_order order,
                         void (*done)(void *, const char *, const struct strbuf *), void *context);
