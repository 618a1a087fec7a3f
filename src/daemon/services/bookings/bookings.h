/* bookings.h - bookings and maintenance: storing them, and telling the scheduler. */
#pragma once

#include "daemon/core/request.h"

extern const struct service bookings_service;

enum { REASON_TEXT_MAX_BYTES = 200 };

/* admit.c */

/* For a job's complete needs. A booking that the request itself names must exist and be open to the
 * caller. One that an edited or retried job only brings along is otherwise dropped. */
int bookings_admit(const struct request *request, struct needs *needs, struct error *err);

/* For a submission that has been queued: appends what bookings and drains mean for it. */
void bookings_warn(const struct request *request, int64_t last_id, struct strv *out);
/* The part of that which says that the job's time limit may be cut. */
void bookings_warn_of_cut(const struct daemon *daemon, int64_t id, struct strv *out);

/* make.c */

/* Whether a request of `drain` has times, and so is for maintenance. */
bool maintenance_is_asked(const struct request *request);
/* Books it, and gives what `book` would. */
int maintenance_plan(const struct request *request, const struct drain *part, json_t **ret,
                     struct error *err);
/* One line of text; *ret stays NULL if there is none. */
int read_reason(const struct request *request, char **ret, struct error *err);

/* maintenance.c */

/* Of those under way on exactly that part, the one that ends last; NULL if there is none. */
const struct booking *maintenance_find(const struct daemon *daemon, enum drain_kind kind,
                                       const char *name);
/* Whether the maintenance of that name has begun. Fails with ENOENT once it is over. */
int maintenance_has_begun(const struct daemon *daemon, const char *name, struct error *err);
/* For `resume`: ends what is under way there, and adds to the result what has ended and what is
 * still to come. */
void maintenance_end(struct daemon *daemon, const struct drain *part, json_t *result);

/* Stores who has asked for one of the daemon's drains, and why. */
void drain_set_origin(const struct request *request, struct drain *drain, const char *reason);
/* Who has closed exactly that part, why and until when; NULL if it is open. */
json_t *drain_json(const struct daemon *daemon, enum drain_kind kind, const char *name);
/* Appends a sentence for each drain of a person's, and each maintenance that is under way. */
void drains_describe(const struct daemon *daemon, json_t *notes);

/* warnings.c */

/* An array of sentences, on the bookings that lose room to a drain with no end. */
json_t *drain_warnings(const struct daemon *daemon, const struct drain *drain);

/* views.c */

/* Adds to a status all that bookings change in it. */
void bookings_add_to_status(const struct daemon *daemon, json_t *status);
/* The first periods of the next two weeks. */
json_t *bookings_periods_json(const struct daemon *daemon);
