/* Cleaning up after a shim that was killed. */
#include <fcntl.h>
#include <signal.h>

#include "base/clock.h"
#include "base/log.h"
#include "exec/scratch.h"
#include "model/mark.h"
#include "shim/shim.h"

static void kill_family(struct family *family)
{
    for (int64_t pause = 1;; pause = MIN(2 * pause, SECOND_MS)) {
        family_refresh(family);
        if (!family->members.count)
            return;
        family_signal(family, SIGKILL);
        process_signal(family->reaper, SIGCONT); /* a suspended client has to collect them */
        clock_sleep_ms(pause);
    }
}

int sweep(const char *state_dir, int64_t id, const char *record_path, bool shim_just_died)
{
    struct record record;
    AUTO_CLOSE int fd = open(record_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0 || record_read(record_path, &record) < 0 || !record.marked) {
        log_line("cannot read %s", record_path);
        return EXIT_FAILURE;
    }
    /* Its descriptors close a moment before its children are handed on. */
    while (process_exists(record.shim))
        clock_sleep_ms(1);

    AUTO(family_free)
    struct family family = {
        .reaper = record.reaper,
        .mark = mark_format(id, record.shim, state_dir),
        .session = record.shim.pid,
        .session_is_sure = shim_just_died,
    };
    APPEND(family.members.items, family.members.count) = (struct process){ .id = record.first };
    kill_family(&family);
    scratch_remove(record.scratch);

    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_LOST,
               "its shim was killed, so how it ended is unknown; what was left of it was stopped");
    shim_report(fd, &outcome);
    return EXIT_SUCCESS;
}
