/* log_space.h - the bytes that the logs of one user's running jobs share.
 *
 * A shim holds its part as locks on that many bytes of an empty file. So the sum is exact with no
 * daemon to ask, and a shim that dies gives its part back. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct log_space {
    int64_t total; /* 0 for no limit */
    int64_t unused, cursor, retry_at;
    int holder, looker; /* two openings of the file: a descriptor does not see its own locks */
};

struct log_space log_space_open(uid_t user, int64_t total);

/* How many of these bytes may be written. */
size_t log_space_take(struct log_space *space, size_t wanted);

void log_space_close(struct log_space *space);
