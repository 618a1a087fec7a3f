/* bookings.h - bookings and maintenance, past ones too; and who asked for each drain. */
#pragma once

#include "model/booking.h"
#include "store/store.h"

struct stored_booking {
    int64_t id;
    struct booking booking; /* with no periods until stored_booking_list_periods() */
    int64_t repeat_until;   /* no repeat begins from then on; may be NEVER */
    struct ids numbers;     /* for each of its members, the uid or the gid */
    int64_t cancelled_at;   /* or 0 */
};

/* As booking_list_periods(), in the booking's zone and up to its last repeat. */
void stored_booking_list_periods(struct stored_booking *stored, int64_t now);
void stored_booking_free(struct stored_booking *stored);

int64_t store_next_booking_id(struct store *store);
/* `key` is that of the request, and may be NULL. */
void store_add_booking(struct store *store, const struct stored_booking *stored, const char *key);
void store_cancel_booking(struct store *store, int64_t id, int64_t now, const char *key);

/* The one that the request with this key made or cancelled. */
bool store_find_booking(struct store *store, const char *key, struct stored_booking *ret);

/* What `visit` gets is its own to keep. */
typedef void stored_booking_fn(void *context, struct stored_booking *stored);
/* In order of making, those that had not ended or been cancelled by `since`. */
void store_each_booking(struct store *store, int64_t since, stored_booking_fn *visit,
                        void *context);

/* For each user with unfinished jobs that name this booking, appends one of those. */
void store_select_in_booking(struct store *store, const char *name, struct ids *out);

/* Any JSON, which is consumed; NULL for none. */
void store_set_drain_origin(struct store *store, const struct drain *drain, json_t *origin);
json_t *store_load_drain_origin(struct store *store, const struct drain *drain);
