#include "daemon/core/continuity.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/file.h"
#include "daemon/core/attached.h"
#include "daemon/core/daemon.h"

#define PROGRESS_FILE "progress"
#define STAMP_PREFIX "stamp-"

/* Linux writes a file back within 35 s by default, and later on a busy disk. */
#define FLUSH_MS (2 * MINUTE_MS)

static char *stamp_name(int64_t changes)
{
    return xasprintf(STAMP_PREFIX "%" PRId64, changes);
}

/* The count in the stamp's name; -1 if there is none. Removes the older ones of a backup. */
static int64_t find_stamp(void)
{
    glob_t found = { 0 };
    int64_t latest = -1;
    glob(STAMP_PREFIX "[0-9]*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int64_t changes = strtoll(found.gl_pathv[i] + strlen(STAMP_PREFIX), NULL, 10);
        AUTO_FREE char *older = stamp_name(MIN(changes, latest));
        unlink(older);
        latest = MAX(changes, latest);
    }
    globfree(&found);
    return latest;
}

static int64_t birth_ns(const struct statx *info)
{
    return info->stx_btime.tv_sec * INT64_C(1000000000) + info->stx_btime.tv_nsec;
}

/* What no copy of the stamp shares with it. Makes it if need be; 0 if that fails. */
static int64_t identify_stamp(int64_t changes)
{
    AUTO_FREE char *name = stamp_name(changes);
    if (access(name, F_OK) < 0) {
        AUTO_CLOSE int file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        AUTO_CLOSE int folder = open(".", O_RDONLY | O_CLOEXEC);
        if (file < 0 || fsync(file) < 0 || fsync(folder) < 0)
            return 0;
    }
    struct statx info;
    if (statx(AT_FDCWD, name, 0, STATX_BTIME | STATX_INO, &info) < 0)
        return 0;
    return info.stx_mask & STATX_BTIME ? birth_ns(&info) : (int64_t)info.stx_ino;
}

/* Whether the file was made after its last unfinished job was submitted. */
static bool database_is_a_copy(struct daemon *daemon)
{
    AUTO(ids_free) struct ids ids = { 0 };
    AUTO(job_record_free) struct job_record job = { 0 };
    struct selector unfinished = { .states = { [JOB_PENDING] = true,
                                               [JOB_HELD] = true,
                                               [JOB_RUNNING] = true,
                                               [JOB_PAUSED] = true } };
    struct statx info;
    store_select(daemon_store(daemon), &unfinished, 0, JOB_ID_MAX, &ids);
    return ids.count &&
           store_load_job(daemon_store(daemon), ids.items[ids.count - 1], JOB_BRIEF, &job) &&
           statx(AT_FDCWD, DATABASE_FILE, 0, STATX_BTIME, &info) == 0 &&
           info.stx_mask & STATX_BTIME && birth_ns(&info) / 1000000 > job.submitted_at;
}

static int64_t read_changes(void)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    file_read(PROGRESS_FILE, 64, &text);
    return strtoll(strbuf_text(&text), NULL, 10);
}

/* A job whose `tessel run` still waits has not run. */
static bool hold(struct daemon *daemon, int64_t id)
{
    struct error err;
    AUTO(job_record_free) struct job_record job = { 0 };
    if (attached_has(daemon, id) || !store_load_job(daemon_store(daemon), id, JOB_BRIEF, &job))
        return false;
    if (daemon_apply(daemon, &(struct sched_event){ .kind = EVENT_HOLD, .id = id }, &err) < 0) {
        log_line("job %" PRId64 " is not held, though " RESTORED_NOTE ": %s", id, err.text);
        return false;
    }
    reason_set(&job.reason, REASON_HELD,
               "%s " RESTORED_NOTE ", and it may have run or been cancelled since; "
               "`tessel release %" PRId64 "` runs it",
               job.state == JOB_HELD ? "was held already when" : "is held because", id);
    store_set_state(daemon_store(daemon), id, JOB_HELD, job.attempt, &job.reason, 0, 0);
    return true;
}

static void hold_waiting_jobs(struct daemon *daemon)
{
    AUTO(ids_free) struct ids waiting = { 0 };
    struct selector selector = { .states = { [JOB_PENDING] = true, [JOB_HELD] = true } };
    store_select(daemon_store(daemon), &selector, 0, JOB_ID_MAX, &waiting);
    size_t held = 0;
    for (size_t i = 0; i < waiting.count; i++)
        held += hold(daemon, waiting.items[i]);
    if (held)
        log_line(RESTORED_NOTE ", so %zu waiting job%s held", held, held == 1 ? " is" : "s are");
}

static void drop_notices(struct daemon *daemon)
{
    AUTO(ids_free) struct ids users = { 0 };
    struct notice notice;
    store_list_notified_users(daemon_store(daemon), &users);
    for (size_t i = 0; i < users.count; i++) {
        for (int64_t last = 0;
             store_next_notice(daemon_store(daemon), users.items[i], last, &notice);
             last = notice.id) {
            log_line("job %" PRId64
                     ": its --notify command may have run, and is dropped, as " RESTORED_NOTE,
                     notice.job);
            store_drop_notice(daemon_store(daemon), notice.id);
        }
    }
}

static void mark_unflushed(struct daemon *daemon, const struct progress *stored)
{
    int64_t count = store_mark_unflushed(daemon_store(daemon),
                                         MAX(stored->changed_at - FLUSH_MS, stored->opened_at));
    if (count)
        log_line("the machine went down unclean; the files of %" PRId64 " job%s may be incomplete",
                 count, plural(count));
}

void continuity_check(struct continuity *continuity, struct daemon *daemon)
{
    struct progress stored = store_load_progress(daemon_store(daemon));
    continuity->stamped = find_stamp();
    if (continuity->stamped < 0) /* a copy's first stamp is ahead, so a crash forgets nothing */
        continuity->stamped = !stored.stamp && database_is_a_copy(daemon) ? stored.changes + 1 : 0;
    int64_t stamp = identify_stamp(continuity->stamped);
    bool restored = continuity->stamped > stored.changes || (stored.stamp && stamp != stored.stamp);
    bool rebooted = *stored.boot && strcmp(stored.boot, process_boot_id()) != 0;
    if (restored) {
        hold_waiting_jobs(daemon);
        drop_notices(daemon);
        struct selector running = { .states = { [JOB_RUNNING] = true, [JOB_PAUSED] = true } };
        store_select(daemon_store(daemon), &running, 0, JOB_ID_MAX, &continuity->were_running);
    } else if (rebooted && read_changes() < stored.changes) {
        mark_unflushed(daemon, &stored);
    }

    continuity->progress =
        (struct progress){ MAX(continuity->stamped, stored.changes), stored.changed_at, stamp, "",
                           rebooted ? clock_wall_ms() : stored.opened_at };
    snprintf(continuity->progress.boot, sizeof stored.boot, "%s", process_boot_id());
    continuity->changed |= restored || rebooted || stamp != stored.stamp;
}

void continuity_before_pass(struct continuity *continuity, struct daemon *daemon)
{
    struct ids *ids = &continuity->were_running;
    for (size_t i = ids->count; i-- > 0;) {
        AUTO(job_record_free) struct job_record job = { 0 };
        if (sched_grant(daemon_sched(daemon), ids->items[i]))
            continue;
        if (store_load_job(daemon_store(daemon), ids->items[i], JOB_BRIEF, &job) &&
            job.state == JOB_PENDING &&
            (!job.n_attempts ||
             job.attempts[job.n_attempts - 1].outcome.reason.code == REASON_LOST))
            hold(daemon, job.id);
        ids->items[i] = ids->items[--ids->count];
    }
}

static void close_file(struct continuity *continuity)
{
    if (continuity->file_made_at)
        drop_fd(&continuity->file);
    continuity->file_made_at = 0;
}

void continuity_before_commit(struct continuity *continuity, struct store *store)
{
    if (!continuity->changed)
        return;
    continuity->progress.changes++;
    continuity->progress.changed_at = clock_wall_ms();
    store_set_progress(store, &continuity->progress);
}

/* A failure leaves a file behind the database, which holds no job. */
void continuity_after_commit(struct continuity *continuity)
{
    if (!continuity->changed)
        return;
    continuity->changed = false;
    AUTO_FREE char *old = stamp_name(continuity->stamped);
    AUTO_FREE char *new = stamp_name(continuity->progress.changes);
    if (rename(old, new) == 0)
        continuity->stamped = continuity->progress.changes;
    if (!continuity->file_made_at || clock_steady_ms() - continuity->file_made_at > SECOND_MS) {
        close_file(continuity);
        unlink(PROGRESS_FILE);
        continuity->file = open(PROGRESS_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        continuity->file_made_at = clock_steady_ms();
    }
    char text[32];
    int length = snprintf(text, sizeof text, "%" PRId64 "\n", continuity->progress.changes);
    if (pwrite(continuity->file, text, (size_t)length, 0) < 0)
        close_file(continuity);
}

void continuity_free(struct continuity *continuity)
{
    close_file(continuity);
    ids_free(&continuity->were_running);
}
