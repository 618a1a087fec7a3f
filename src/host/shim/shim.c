#include "host/shim/shim.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/crash.h"
#include "host/exec/confine.h"
#include "host/exec/record.h"
#include "host/shim/copier.h"

void shim_environment(const struct shim *shim, struct strv *forced, struct strv *defaults)
{
    job_environment(shim->launch, &shim->record, shim->state_dir, forced, defaults);
}

static void write_line(struct shim *shim, int copier, const char *line)
{
    if (copier >= 0)
        copier_say(copier, line);
    else
        writer_say(&shim->writer, line);
}

void shim_say(struct shim *shim, const char *text)
{
    AUTO_FREE char *line = xasprintf("tessel: %s", text);
    if (shim->client >= 0)
        lines_send(shim->client,
                   json_pack("{ss so}", "event", "notice", "text", json_from_text(text)));
    else if (!terminal_say(shim, text))
        write_line(shim, shim->copier, line);
}

void shim_write_error(struct shim *shim, const char *line)
{
    write_line(shim, shim->error_copier >= 0 ? shim->error_copier : shim->copier, line);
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

    /* No fsync: after a reboot, an attempt with no outcome is lost whether marked or not. */
    crash_point("shim-unmarked");
    int result = record_write_mark(shim->record_fd, &shim->record);
    if (result < 0)
        return error_set(err, EIO, "cannot write its record: %s", strerror(-result));
    crash_point("shim-marked");
    return 0;
}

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

static void note_late_file(struct shim *shim, const char *path)
{
    struct outcome *outcome = &shim->record.outcome;
    if (path && !outcome->reason.code && outcome->exit_code == 0)
        reason_set(&outcome->reason, REASON_LOST,
                   "ended, but its output may be incomplete: the storage of %.300s does not answer",
                   path);
}

bool shim_await_files(struct shim *shim)
{
    code_watch_finish(&shim->code, shim, is_told_to_stop);
    shim->record.outcome.script_changed = shim->code.script_changed;
    enum { COPIER, ERROR_COPIER, WRITER, ORDERS };
    const struct launch *launch = shim->launch;
    struct pollfd fds[] = {
        [COPIER] = { .fd = shim->copier, .events = POLLIN },
        [ERROR_COPIER] = { .fd = shim->error_copier, .events = POLLIN },
        [WRITER] = { .fd = writer_close(&shim->writer), .events = POLLIN },
        [ORDERS] = { .fd = SHIM_CONTROL_FD, .events = POLLIN },
    };
    for (int i = COPIER; i <= ERROR_COPIER; i++)
        if (fds[i].fd >= 0)
            copier_close(fds[i].fd);
    for (int64_t due = MAX(shim->due_at, clock_steady_ms());
         fds[WRITER].fd >= 0 || fds[COPIER].fd >= 0 || fds[ERROR_COPIER].fd >= 0;) {
        int timeout = due == NEVER ? -1 : clock_timeout_until(due + STORAGE_PATIENCE_MS);
        int ready = poll(fds, COUNT_OF(fds), timeout);
        if (ready == 0 && clock_steady_ms() - STORAGE_PATIENCE_MS >= due)
            break;
        for (int i = COPIER; i <= ERROR_COPIER; i++)
            if (fds[i].revents)
                copier_conclude(take_fd(&fds[i].fd), launch,
                                i == COPIER ? launch->spec->output : launch->spec->error_output,
                                &shim->record.outcome);
        if (fds[WRITER].revents)
            fds[WRITER].fd = -1;
        if (fds[ORDERS].revents && is_told_to_stop(shim))
            due = MIN(due, clock_steady_ms());
    }
    drop_fd(&shim->copier);
    drop_fd(&shim->error_copier);
    if (fds[COPIER].fd >= 0 || (fds[WRITER].fd >= 0 && !shim->writer.log_is_safe))
        note_late_file(shim, launch->log);
    if (fds[ERROR_COPIER].fd >= 0) {
        AUTO_FREE char *path = launch_file_path(launch, launch->spec->error_output);
        note_late_file(shim, path);
    }
    return fds[WRITER].fd < 0;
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
