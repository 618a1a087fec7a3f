/* attempt_files.h - making and removing an attempt's record and pipe.
 *
 * A few ended attempts' files are kept in a pool for the next, since a new inode can cost more than
 * all the rest of a short job's start. */
#pragma once

#include "backend/backend.h"
#include "base/map.h"

struct file_pool {
    int count;
};

/* Makes the folders. An earlier daemon's pooled files are never used, only replaced. */
int attempt_files_init(struct error *err);

/* With an empty record. */
void attempt_files_make(struct file_pool *pool, struct attempt_id id);
/* Makes whichever is missing. Returns 0 or -errno. */
int attempt_files_complete(struct attempt_id id);
void attempt_files_remove(struct file_pool *pool, struct attempt_id id);

/* A job that has a living shim and is not among the `known`, or 0. With `tidy`, removes the files
 * of the other unknown ones. */
int64_t attempt_files_find_stray(const struct map *known, bool tidy);
