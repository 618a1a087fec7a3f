/* notices.h - runs `--notify` commands as their owners, a few at a time for each.
 *
 * A notice is stored in the same commit as its job's end, and dropped once tessel-owner has run it.
 */
#pragma once

#include "sched/sched.h"

struct daemon;
struct notices;

struct notices *notices_new(struct daemon *daemon);
/* Takes NULL. */
void notices_free(struct notices *notices);
/* Takes up those that an earlier daemon left. */
void notices_load(struct notices *notices);

/* For the ACTION_RECORD that ends a job. */
void notices_add(struct notices *notices, const struct action *end);
/* After a commit. */
void notices_send(struct notices *notices);
