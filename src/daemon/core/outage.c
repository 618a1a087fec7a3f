#include "daemon/core/outage.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "daemon/core/daemon.h"
#include "daemon/core/request.h"
#include "daemon/core/state.h"
#include "daemon/process/children.h"

#define TRIAL_FILE "trial"
#define CANCELS_FOLDER "cancels"
/* The trial may pass though the database fails, as when somebody else has it locked. */
enum { TRIAL_BYTES = 256 << 10, SECONDS_IF_TRIAL_PASSES = 5 };

bool outage_disk_takes_writes(void)
{
    AUTO_CLOSE int file = open(TRIAL_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    unlink(TRIAL_FILE);
    return file >= 0 && posix_fallocate(file, 0, TRIAL_BYTES) == 0 && fsync(file) == 0;
}

static void on_second(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct outage *outage = argument;
    outage->over |= outage->trial_failed ? outage_disk_takes_writes()
                                         : ++outage->seconds >= SECONDS_IF_TRIAL_PASSES;
}

void outage_begin(struct outage *outage, struct event_base *loop, const struct error *cause)
{
    *outage = (struct outage){ .active = true,
                               .cause = *cause,
                               .trial_failed = !outage_disk_takes_writes(),
                               .timer = event_new(loop, -1, EV_PERSIST, on_second, outage) };
    outage->cause.code = ENOSPC;
    event_add(outage->timer, &(struct timeval){ .tv_sec = 1 });
}

void outage_end(struct outage *outage)
{
    if (outage->timer)
        event_free(outage->timer);
    *outage = (struct outage){ 0 };
}

int outage_refuse(struct outage *outage, struct error *err)
{
    outage->over |= outage->trial_failed && outage_disk_takes_writes();
    *err = outage->cause;
    return error_result(err);
}

bool outage_note_cancels(const struct ids *ids)
{
    for (size_t first = 0, last = 0; first < ids->count; first = ++last) {
        while (last + 1 < ids->count && ids->items[last + 1] == ids->items[last] + 1)
            last++;
        AUTO_FREE char *path =
            xasprintf(CANCELS_FOLDER "/%" PRId64 "-%" PRId64, ids->items[first], ids->items[last]);
        AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (file < 0)
            return false;
    }
    AUTO_CLOSE int folder = open(CANCELS_FOLDER, O_RDONLY | O_CLOEXEC);
    fsync(folder);
    return true;
}

void outage_repeat_cancels(struct daemon *daemon)
{
    AUTO(close_folder) DIR *folder = opendir(CANCELS_FOLDER);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char *rest;
        int64_t first = strtoll(entry->d_name, &rest, 10);
        int64_t last = *rest == '-' ? strtoll(rest + 1, NULL, 10) : 0;
        for (int64_t id = MAX(first, 1); id <= MIN(last, store_next_id(daemon->store)); id++)
            if (sched_needs(daemon->sched, id))
                daemon_tell(daemon, (struct sched_event){ .kind = EVENT_CANCEL, .id = id });
    }
}

/* The folder is made while there is room for it. */
void outage_forget_cancels(void)
{
    mkdir(CANCELS_FOLDER, 0700);
    AUTO(close_folder) DIR *folder = opendir(CANCELS_FOLDER);
    bool any = false;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        any |= unlinkat(dirfd(folder), entry->d_name, 0) == 0;
    if (any) /* or after a power cut, a job that has since been retried would be cancelled again */
        fsync(dirfd(folder));
}

static int admit(void *daemon, struct connection *connection, struct error *err)
{
    (void)daemon, (void)connection, (void)err;
    return 0;
}

static void forget(void *daemon, struct connection *connection)
{
    (void)daemon, (void)connection;
}

static int answer(void *argument, struct connection *connection, const char *op,
                  const json_t *params, json_t **ret, struct error *err)
{
    (void)params;
    struct daemon_process *process = argument;
    bool stops = strcmp(op, "stop") == 0 && connection_identity(connection)->uid == geteuid();
    process->stopping |= stops;
    if (!stops && strcmp(op, "ping") != 0)
        return outage_refuse(&process->outage, err);
    *ret = request_describe_daemon(&(struct daemon){ process, .started_at = clock_wall_ms() });
    return 0;
}

void outage_sit_out(struct daemon_process *process)
{
    struct server *server = process->server;
    server_reset(server);
    server_set_handlers(server, (struct server_handlers){ process, admit, answer, forget });
    struct children *reaper = children_new(process->loop);
    while (!process->outage.over && !process->stopping) {
        server_flush(server);
        event_base_loop(process->loop, EVLOOP_ONCE);
    }
    if (process->stopping)
        server_take_leave(server);
    children_free(reaper);
}
