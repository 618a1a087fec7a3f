/* samples.h - the small files, beside an attempt's log, that say what it has used so far.
 *
 * Each is one JSON object, rewritten in place. They are not flushed to disk, and a reader that
 * meets one half written takes it for missing. */
#pragma once

#include "base/json/json.h"

/* Opens *fd if it is -1. Consumes `figures`. A failure only loses them. */
void samples_write(int *fd, const char *path, json_t *figures);

/* NULL if there is none. */
json_t *samples_read(const char *path);
