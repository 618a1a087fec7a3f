#include "daemon/process/lifeline.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/log.h"

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP };

struct lifeline {
    int folder, lock, deletions;
    bool *stopping;
    struct event *signals[COUNT_OF(handled_signals)];
    struct event *deleted;
};

static void on_signal(evutil_socket_t signal, short what, void *argument)
{
    (void)signal, (void)what;
    *((struct lifeline *)argument)->stopping = true;
}

/* Without its lock another daemon could start beside it; without its socket none can reach it. */
static void on_deletion(evutil_socket_t deletions, short what, void *argument)
{
    (void)what;
    struct lifeline *lifeline = argument;
    char events[4096];
    while (read(deletions, events, sizeof events) > 0)
        continue;
    struct stat lock;
    if (fstat(lifeline->lock, &lock) == 0 && lock.st_nlink &&
        faccessat(lifeline->folder, SOCKET_FILE, F_OK, 0) == 0)
        return;
    log_line("the socket or the lock was deleted");
    *lifeline->stopping = true;
}

int lifeline_new(struct event_base *loop, int folder, const char *path, bool *stopping,
                 struct lifeline **ret, struct error *err)
{
    AUTO_CLOSE int lock = openat(folder, DAEMON_LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, EBUSY, "another daemon has %s; `tessel daemon stop` stops it",
                               path)
                   : error_set(err, EIO, "cannot lock %s/" DAEMON_LOCK_FILE ": %m", path);

    struct lifeline *lifeline = xcalloc(1, sizeof *lifeline);
    lifeline->folder = folder;
    lifeline->lock = take_fd(&lock);
    lifeline->stopping = stopping;
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        lifeline->signals[i] = evsignal_new(loop, handled_signals[i], on_signal, lifeline);
        event_add(lifeline->signals[i], NULL);
    }
    /* A user may have no inotify instance to spare, and the daemon works without. */
    lifeline->deletions = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inotify_add_watch(lifeline->deletions, path, IN_DELETE) >= 0) {
        lifeline->deleted =
            event_new(loop, lifeline->deletions, EV_READ | EV_PERSIST, on_deletion, lifeline);
        event_add(lifeline->deleted, NULL);
    }
    *ret = lifeline;
    return 0;
}

void lifeline_free(struct lifeline *lifeline)
{
    if (!lifeline)
        return;
    for (size_t i = 0; i < COUNT_OF(lifeline->signals); i++)
        event_free(lifeline->signals[i]);
    if (lifeline->deleted)
        event_free(lifeline->deleted);
    drop_fd(&lifeline->deletions);
    drop_fd(&lifeline->lock);
    free(lifeline);
}
