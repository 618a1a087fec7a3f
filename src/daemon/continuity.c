#include "daemon/continuity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "daemon/daemon.h"

#define PROGRESS_FILE "progress"
#define STAMP_FILE "stamp"

/* Linux writes a file back within 35 s by default, and later on a busy disk. */
#define FLUSH_MS (2 * MINUTE_MS)
/* Some file servers set the two times of a write apart. */
enum { TIMES_APART_NS = 5000000 };

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* 0 if there can be none. */
static int64_t read_stamp(void)
{
    struct stat info;
    if (stat(STAMP_FILE, &info) == 0)
        return nanoseconds(info.st_ctim);
    AUTO_CLOSE int file = open(STAMP_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    AUTO_CLOSE int folder = open(".", O_RDONLY | O_CLOEXEC);
    return file >= 0 && fsync(file) == 0 && fsync(folder) == 0 && stat(STAMP_FILE, &info) == 0
               ? nanoseconds(info.st_ctim)
               : 0;
}

static int64_t read_changes(void)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    file_read(PROGRESS_FILE, 64, &text);
    return strtoll(strbuf_text(&text), NULL, 10);
}

/* A copy that keeps a file's time of modification cannot also keep that of its inode. */
static bool progress_was_copied(void)
{
    struct stat info;
    return stat(PROGRESS_FILE, &info) == 0 &&
           nanoseconds(info.st_ctim) - nanoseconds(info.st_mtim) > TIMES_APART_NS;
}

/* A job whose `tessel run` still waits has not run. */
static bool hold(struct daemon *daemon, int64_t id)
{
    struct error ignored;
    AUTO(job_record_free) struct job_record job = { 0 };
    if (map_find_id(&daemon->attached, id) ||
        daemon_apply(daemon, &(struct sched_event){ .kind = EVENT_HOLD, .id = id }, &ignored) < 0 ||
        !store_load_job(daemon->store, id, JOB_BRIEF, &job))
        return false;
    reason_set(&job.reason, REASON_HELD,
               "is held because " RESTORED_NOTE ", and it may have run or been cancelled since; "
               "`tessel release %" PRId64 "` runs it",
               id);
    store_set_state(daemon->store, id, JOB_HELD, job.attempt, &job.reason, 0);
    return true;
}

static void hold_waiting_jobs(struct daemon *daemon)
{
    AUTO(ids_free) struct ids waiting = { 0 };
    struct selector selector = { .states = { [JOB_PENDING] = true, [JOB_HELD] = true } };
    store_select(daemon->store, &selector, 0, JOB_ID_MAX, &waiting);
    size_t held = 0;
    for (size_t i = 0; i < waiting.count; i++)
        held += hold(daemon, waiting.items[i]);
    if (held)
        log_line(RESTORED_NOTE ", so %zu waiting job%s held", held, held == 1 ? " is" : "s are");
}

static void mark_unflushed(struct daemon *daemon, int64_t last_change)
{
    int64_t count = store_mark_unflushed(daemon->store, last_change - FLUSH_MS);
    if (count)
        log_line("the machine went down unclean; the files of %" PRId64 " job%s may be incomplete",
                 count, plural(count));
}

void continuity_check(struct daemon *daemon)
{
    struct continuity *continuity = &daemon->continuity;
    struct progress stored = store_load_progress(daemon->store);
    int64_t changes = read_changes(), stamp = read_stamp();
    bool restored = changes > stored.changes || progress_was_copied() ||
                    (stored.stamp && stamp != stored.stamp);
    bool rebooted = *stored.boot && strcmp(stored.boot, process_boot_id()) != 0;
    if (restored)
        hold_waiting_jobs(daemon);
    else if (rebooted && changes < stored.changes)
        mark_unflushed(daemon, stored.changed_at);

    continuity->progress =
        (struct progress){ MAX(changes, stored.changes), stored.changed_at, stamp, "" };
    snprintf(continuity->progress.boot, sizeof stored.boot, "%s", process_boot_id());
    continuity->changed |= restored || rebooted || stamp != stored.stamp;
}

void continuity_before_commit(struct continuity *continuity, struct store *store)
{
    if (!continuity->changed)
        return;
    continuity->progress.changes++;
    continuity->progress.changed_at = clock_wall_ms();
    store_set_progress(store, &continuity->progress);
}

/* A failure leaves the file behind the database, which holds no job. */
void continuity_after_commit(struct continuity *continuity)
{
    if (!continuity->changed)
        return;
    continuity->changed = false;
    if (!continuity->file_made_at || clock_steady_ms() - continuity->file_made_at > SECOND_MS) {
        continuity_free(continuity);
        unlink(PROGRESS_FILE);
        continuity->file = open(PROGRESS_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        continuity->file_made_at = clock_steady_ms();
    }
    char text[32];
    int length = snprintf(text, sizeof text, "%" PRId64 "\n", continuity->progress.changes);
    if (pwrite(continuity->file, text, (size_t)length, 0) < 0)
        continuity_free(continuity);
}

void continuity_free(struct continuity *continuity)
{
    if (continuity->file_made_at)
        drop_fd(&continuity->file);
    continuity->file_made_at = 0;
}
