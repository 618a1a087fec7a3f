/* private.h - what the files of the bookings service share. */
#pragma once

#include "base/clock.h"
#include "base/text/moment.h"
#include "daemon/services/bookings/bookings.h"
#include "store/bookings.h"

/* A booking that is not over. */
struct entry {
    struct map_entry in_map;
    char *key; /* its name in lower case */
    struct stored_booking stored;
    int64_t listed_at; /* when its periods were */
};

struct bookings {
    struct daemon *daemon;
    struct map entries; /* in order of making */
    struct timer *timer;
    int64_t due_at; /* when one next begins, ends or needs more periods */
    struct look_up *look_ups;
};

static inline struct bookings *bookings_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &bookings_service);
}

static inline bool booking_is_under_way(const struct booking *booking, int64_t now)
{
    const struct period *period = booking_period_at(booking, now);
    return period && period->from <= now;
}

/* bookings.c */

/* In any letter case; NULL if there is none, or it is over. */
struct entry *bookings_find(const struct bookings *bookings, const char *name);
/* Fails with ENOENT, and the nearest name. */
int bookings_refuse_unknown(const struct bookings *bookings, const char *name, struct error *err);
/* For one that the scheduler has accepted: stores it, and takes what *stored holds. */
struct entry *bookings_add(struct bookings *bookings, struct stored_booking *stored,
                           const char *key);
void bookings_cancel(struct bookings *bookings, struct entry *entry, const char *key);
/* The request's `key`, which no other user's or operation's equals. *ret stays NULL for none. */
int read_key(const struct request *request, const char *operation, char **ret, struct error *err);

/* make.c */

request_fn request_book;

/* members.c */

typedef int numbered_fn(const struct request *request, const json_t *numbers, json_t **ret,
                        struct error *err);
/* Finds the uid or gid of each beside the loop, and has `done` answer the request. The operation
 * returns what this does. */
int members_look_up(const struct request *request, const struct strv *names, numbered_fn *done);
void members_drop_look_ups(struct bookings *bookings);
/* Whether it is open to that user, as a member or as its maker. */
bool members_have(const struct stored_booking *stored, const struct identity *identity);

/* rights.c */

/* Whether the caller may book at all. */
int rights_check_caller(const struct request *request, struct error *err);
/* An administrator's has no project unless it names one. */
int rights_settle_project(const struct request *request, struct needs *needs, struct error *err);
/* Once the scheduler has placed it, and before it is added: whether the rules allow it. */
int rights_check_placed(const struct request *request, const char *name, struct error *err);

/* maintenance.c */

/* Tells the cards' service what is under way, and returns whether that has changed. */
bool maintenance_update(struct bookings *bookings, int64_t now);
void drains_recall_origins(struct daemon *daemon);
/* "the machine", "partition a" or "GPU 3". The caller frees it. */
char *part_text(const struct daemon *daemon, const struct drain *part);

/* views.c */

json_t *booking_json(const struct daemon *daemon, const struct stored_booking *stored);
/* The first `limit`, in order of beginning. */
json_t *bookings_json(const struct daemon *daemon, size_t limit);

/* warnings.c */

/* Adds `overrunning` and `warnings` for one that has just been made. */
void warnings_add(struct daemon *daemon, const char *name, json_t *result);
