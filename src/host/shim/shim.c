#include "host/shim/shim.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/crash.h"
#include "host/exec/confine.h"
#include "host/exec/environment.h"

void shim_environment(const struct shim *shim, struct strv *forced, struct strv *defaults)
{
    job_environment(shim->launch, &shim->record, shim->state_dir, forced, defaults);
}

int shim_confine(const struct shim *shim, const struct process *first, bool placed,
                 struct error *err)
{
    return confine_process(first->id, &shim->record.cgroup, placed, shim->launch->grant,
                           &shim->launch->spec->needs, err);
}

int shim_admit(struct shim *shim, const struct process *reaper, const struct process *first,
               struct error *err)
{
    shim->record.reaper = shim->family.reaper = reaper->id;
    shim->record.first = first->id;
    APPEND(shim->family.members.items, shim->family.members.count) = *first;

    char byte;
    if (shim->launch->held && !shim->released)
        shim->released = TEMP_FAILURE_RETRY(read(SHIM_CHANNEL_FD, &byte, 1)) == 1;
    if (shim->launch->held && !shim->released)
        return error_set(err, ECONNRESET, "the daemon went away before its start was stored");

    /* No fsync: after a reboot, an attempt with no outcome is lost whether marked or not. */
    crash_point("shim-unmarked");
    int result = record_write_mark(shim->record_fd, &shim->record);
    if (result < 0)
        return error_set(err, EIO, "cannot write its record: %s", strerror(-result));
    crash_point("shim-marked");
    return 0;
}

void shim_remove_cgroup(const struct record *record)
{
    cgroup_destroy(&record->cgroup);
    if (record->n_parts)
        cgroup_remove_namesakes(&record->cgroup, 2);
}

void shim_report(int record_fd, const struct outcome *outcome)
{
    crash_point("shim-ended");
    bool said = false;
    for (int result; (result = record_write_outcome(record_fd, outcome)) < 0; said = true) {
        if (!said)
            log_line("cannot write a job's outcome: %s; trying until it works", strerror(-result));
        clock_sleep_ms(SECOND_MS);
    }
    crash_point("shim-recorded");
}
