/* Waiting, once a job's processes are gone, until its output is on the disk. */
#include <poll.h>

#include "base/clock.h"
#include "host/shim/copier.h"
#include "host/shim/shim.h"

/* How long storage may keep a job that has been stopped, and so its grant. */
enum { STORAGE_PATIENCE_MS = 5000 };

static bool is_told_to_stop(struct shim *shim)
{
    bool told = false;
    lines_fill(&shim->orders, SHIM_CONTROL_FD, ORDER_MAX_BYTES);
    for (json_t *order; lines_next(&shim->orders, &order); json_decref(order))
        told |= json_member_is(order, "op", "stop") || json_member_is(order, "op", "fail");
    return told;
}

bool settle_files(struct shim *shim)
{
    enum { SCRIBE, COPIER, ORDERS };
    struct pollfd fds[] = {
        [SCRIBE] = { .fd = scribe_close(&shim->scribe), .events = POLLIN },
        [COPIER] = { .fd = shim->copier, .events = POLLIN },
        [ORDERS] = { .fd = SHIM_CONTROL_FD, .events = POLLIN },
    };
    if (shim->copier >= 0)
        copier_close(shim->copier);
    for (int64_t due = MAX(shim->due_at, clock_steady_ms());
         fds[SCRIBE].fd >= 0 || fds[COPIER].fd >= 0;) {
        int timeout = due == NEVER ? -1 : clock_timeout_until(due + STORAGE_PATIENCE_MS);
        int ready = poll(fds, COUNT_OF(fds), timeout);
        if (ready == 0 && clock_steady_ms() - STORAGE_PATIENCE_MS >= due)
            break;
        if (fds[COPIER].revents)
            copier_conclude(take_fd(&fds[COPIER].fd), shim->launch, &shim->record.outcome);
        if (fds[SCRIBE].revents)
            fds[SCRIBE].fd = -1;
        if (fds[ORDERS].revents && is_told_to_stop(shim))
            due = MIN(due, clock_steady_ms());
    }
    drop_fd(&shim->copier);
    struct outcome *outcome = &shim->record.outcome;
    bool log_is_late = fds[COPIER].fd >= 0 || (fds[SCRIBE].fd >= 0 && !shim->scribe.log_is_safe);
    if (log_is_late && shim->launch->log && !outcome->reason.code && outcome->exit_code == 0)
        reason_set(&outcome->reason, REASON_LOST,
                   "ended, but its output may be incomplete: the storage of %.300s does not answer",
                   shim->launch->log);
    return fds[SCRIBE].fd < 0;
}
