/* book.h - what `book`, `drain` and `status` share of bookings and maintenance. */
#pragma once

#include "ui/cli/cli.h"

/* Adds --from, --for, --until, --every and --reason to a request, and a key that makes it safe to
 * repeat. */
int book_read_options(const struct args *args, json_t *params, struct error *err);

/* The reply to such a request: what was booked, and what stands in its way. */
void book_print_made(const json_t *reply);

/* A table of an array of bookings. */
void book_print_list(const json_t *bookings);
