/* Cleaning up after a shim that was killed. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/file.h"
#include "host/exec/scratch.h"
#include "host/shim/shim.h"
#include "model/mark.h"

static void kill_family(struct family *family)
{
    for (int64_t pause = 1;; pause = MIN(2 * pause, SECOND_MS)) {
        family_kill(family);
        if (!family_is_alive(family))
            return;
        clock_sleep_ms(pause);
    }
}

/* The keeper removes them by itself once its channel closes, unless it is stuck or was killed too.
 */
static void sweep_containers(const struct record *record, int64_t job)
{
    enum { KEEPER_PATIENCE_MS = 30000, STEP_MS = 10 };
    cgroup_kill(&record->cgroup);
    for (int waited = 0; waited < KEEPER_PATIENCE_MS && process_exists(record->first);
         waited += STEP_MS)
        clock_sleep_ms(STEP_MS);
    if (process_exists(record->first))
        process_kill_group(record->first.pid, SIGKILL);
    containers_remove(record, job);
}

static void sync_log(const struct record *record)
{
    AUTO_CLOSE int log = open(record->log, O_RDONLY | O_CLOEXEC);
    if (log >= 0 && fdatasync(log) == 0)
        sync_parent_folders(record->log);
}

int sweep(const char *state_dir, int64_t id, const char *path, bool shim_just_died)
{
    AUTO_RECORD struct record record = { 0 };
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0 || record_read(path, &record) < 0) {
        log_line("cannot read %s", path);
        return EXIT_FAILURE;
    }
    if (!record.marked) {
        cgroup_destroy(&record.cgroup);
        return EXIT_SUCCESS;
    }
    /* Its descriptors close a moment before its children are handed on. */
    while (process_exists(record.shim))
        clock_sleep_ms(1);

    if (record.n_parts)
        sweep_containers(&record, id);
    AUTO(family_free)
    struct family family = {
        .cgroup = &record.cgroup,
        .reaper = record.reaper,
        .mark = mark_format(id, record.shim, state_dir),
        .session = record.shim.pid,
        .session_is_sure = shim_just_died,
    };
    APPEND(family.members.items, family.members.count) = (struct process){ .id = record.first };
    kill_family(&family);
    process_signal(record.reaper, SIGCONT); /* a suspended client has to collect them */
    shim_remove_cgroup(&record);
    sync_log(&record);
    scratch_remove(&record);
    if (*record.sockets)
        scratch_remove_as(record.sockets, record.uid, record.gid);
    mark_remove_steps_file(id, record.shim);

    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_LOST,
               "its shim was killed, so how it ended is unknown; what was left of it was stopped");
    shim_report(fd, &outcome);
    return EXIT_SUCCESS;
}
