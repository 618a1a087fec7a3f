#include "host/shim/log_space.h"

#include <fcntl.h>

#include "base/clock.h"

/* Space is taken in steps, so that a chatty job makes few calls. */
enum { STEPS = 65536 };
/* So that one noisy job does not silence its owner's others altogether. */
enum { FREE_BYTES = 1024 };

struct log_space log_space_open(uid_t user, int64_t total)
{
    if (!total)
        return (struct log_space){ 0 };
    AUTO_FREE char *path = xasprintf("logs/%u.lock", user);
    struct log_space space = { .total = total, .unused = FREE_BYTES };
    space.holder = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    space.looker = open(path, O_RDWR | O_CLOEXEC);
    return space;
}

/* Takes the free bytes at the cursor, or steps over those that are held. */
static void advance(struct log_space *space, int64_t wanted)
{
    struct flock range = { F_WRLCK, SEEK_SET, space->cursor,
                           MIN(wanted, space->total - space->cursor), 0 };
    struct flock held = range;
    /* With no locks to be had, the limit is this job's own. */
    bool shared = fcntl(space->looker, F_OFD_GETLK, &held) == 0;
    if (shared && held.l_type != F_UNLCK) {
        if (held.l_start > space->cursor)
            advance(space, held.l_start - space->cursor);
        else
            space->cursor = held.l_len ? held.l_start + held.l_len : space->total;
    } else if (!shared || fcntl(space->holder, F_OFD_SETLK, &range) == 0 || errno != EAGAIN) {
        space->unused += range.l_len;
        space->cursor += range.l_len;
        space->retry_at = shared ? space->retry_at : NEVER;
    }
}

size_t log_space_take(struct log_space *space, size_t wanted)
{
    if (!space->total)
        return wanted;
    for (int64_t lack; (lack = (int64_t)wanted - space->unused) > 0;) {
        if (space->cursor < space->total) {
            advance(space, MAX(lack, space->total / STEPS));
            continue;
        }
        if (clock_steady_ms() < space->retry_at)
            break;
        space->cursor = 0; /* other jobs may have ended */
        space->retry_at = clock_steady_ms() + SECOND_MS;
    }
    size_t given = MIN(wanted, (size_t)space->unused);
    space->unused -= (int64_t)given;
    return given;
}

void log_space_close(struct log_space *space)
{
    if (!space->total)
        return;
    drop_fd(&space->holder);
    drop_fd(&space->looker);
}
