/* user_database.h - the rights that a user has now, which may be fewer than a job was submitted
 * with.
 */
#pragma once

#include "base/os/identity.h"

struct user_entry {
    char *name; /* NULL if the database has no such user */
    struct identity identity;
    struct identity in_doubt; /* only its groups; see user_entry_ask_about() */
};

/* Lists those of `more`, its primary group included, that `identity` does not list yet. */
void identity_add_groups(struct identity *identity, const struct identity *more);

/* Asks the C library, which may wait on a directory server. `login_groups` names groups that count
 * as everybody's. Fails only if there is no answer. *ret is the caller's to free either way. */
int user_entry_look_up(uid_t uid, const struct strv *login_groups, struct user_entry *ret,
                       struct error *err);
/* The C library reports no outage when it lists a user's groups. So this looks up each group of
 * `claimed` that the entry lacks, and one that a directory server may have and does not give is in
 * doubt. */
void user_entry_ask_about(struct user_entry *entry, const struct identity *claimed);
void user_entry_free(struct user_entry *entry);

json_t *user_entry_to_json(const struct user_entry *entry);
void user_entry_from_json(const json_t *json, struct user_entry *ret);

/* Takes from `identity` the groups that its user no longer has, and appends their numbers to
 * `lost`. `name` is what the user was called then, or the uid if the database had no such user.
 *
 * Fails with EPERM if the account is surely gone, and with EAGAIN if a directory server does not
 * list it or one of its groups: sssd and the like give that answer while they are down, too. */
int user_entry_restrict(const struct user_entry *entry, const char *name, struct identity *identity,
                        struct strbuf *lost, struct error *err);

/* All three steps, for a program that may wait. Does nothing for the caller's own user, or for
 * NULL. No answer is EAGAIN. */
int identity_renew(struct identity *identity, const char *name, const struct strv *login_groups,
                   struct error *err);
