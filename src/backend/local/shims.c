#include "backend/local/shims.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/fd_pass.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/paths.h"
#include "base/os/spawn.h"
#include "host/exec/hook_notes.h"
#include "host/exec/record.h"

enum { CHANNELS_MAX = 32, KEPT_MS = 500 };

struct channel {
    int socket;  /* -1 for none */
    int64_t job; /* 0 while its shim is idle */
    int64_t used_at;
};

struct shims {
    char *program, *state_dir;
    int log; /* their stderr, whatever the daemon's is */
    int nothing;
    struct channel channels[CHANNELS_MAX];
    struct event *timer;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): a name is declared */
#define EACH_CHANNEL(it, shims)                                                                    \
    for (struct channel *it = (shims)->channels; it != (shims)->channels + CHANNELS_MAX; it++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void keep_time(struct shims *shims)
{
    struct timeval pause = clock_timeval(KEPT_MS);
    if (!evtimer_pending(shims->timer, NULL))
        event_add(shims->timer, &pause);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct shims *shims = argument;
    EACH_CHANNEL(it, shims) {
        if (clock_steady_ms() - it->used_at >= KEPT_MS)
            drop_fd(&it->socket);
        if (it->socket >= 0)
            keep_time(shims);
    }
}

int shims_new(struct event_base *loop, const char *state_dir, struct shims **ret, struct error *err)
{
    struct shims *shims = xmalloc(sizeof *shims);
    *shims = (struct shims){ .state_dir = xstrdup(state_dir),
                             .log = log_open(state_dir, err),
                             .nothing = open("/dev/null", O_RDONLY | O_CLOEXEC),
                             .timer = evtimer_new(loop, on_timer, shims) };
    EACH_CHANNEL(it, shims)
        it->socket = -1;
    if (shims->log < 0 || program_find("tessel-shim", &shims->program, err) < 0) {
        shims_free(shims);
        return error_result(err);
    }
    *ret = shims;
    return 0;
}

void shims_free(struct shims *shims)
{
    if (!shims)
        return;
    EACH_CHANNEL(it, shims)
        drop_fd(&it->socket);
    event_free(shims->timer);
    drop_fd(&shims->log);
    drop_fd(&shims->nothing);
    free(shims->program);
    free(shims->state_dir);
    free(shims);
}

static pid_t spawn_shim(const struct shims *shims, const char *const *argv, int control,
                        int channel)
{
    return spawn(&(struct spawn){
        .program = shims->program,
        .argv = argv,
        .env = environ,
        .fds = { shims->nothing, shims->log, shims->log, [SHIM_CONTROL_FD] = control,
                 [SHIM_CLIENT_FD] = -1, [SHIM_CHANNEL_FD] = channel },
        .n_fds = SHIM_CHANNEL_FD + 1,
        .own_session = true,
        .block_signals = true,
    });
}

static struct channel *find_idle(struct shims *shims)
{
    EACH_CHANNEL(it, shims)
        if (it->socket >= 0 && !it->job)
            return it;
    return NULL;
}

/* In the place of the one that has been busy longest, if there is no other. */
static int add_idle(struct shims *shims)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = spawn_shim(
        shims, (const char *[]){ "tessel-shim", "serve", shims->state_dir, NULL }, -1, theirs);
    if (pid < 0)
        return pid;
    struct channel *place = shims->channels;
    EACH_CHANNEL(it, shims)
        if (place->socket >= 0 && (it->socket < 0 || it->used_at < place->used_at))
            place = it;
    drop_fd(&place->socket);
    *place = (struct channel){ take_fd(&ours), .used_at = clock_steady_ms() };
    keep_time(shims);
    return 0;
}

void shims_warm_up(struct shims *shims)
{
    if (!find_idle(shims))
        add_idle(shims);
}

/* An idle one may have exited, but a new one must not have. */
static int hand_to_any(struct shims *shims, const int *fds, int64_t job)
{
    for (;;) {
        bool fresh = !find_idle(shims);
        int result = fresh ? add_idle(shims) : 0;
        struct channel *channel = find_idle(shims);
        if (result == 0 && (result = fds_send(channel->socket, fds, SHIM_ATTEMPT_FDS)) == 0) {
            channel->job = job;
            channel->used_at = clock_steady_ms();
            return 0;
        }
        if (channel)
            drop_fd(&channel->socket);
        if (fresh)
            return result;
    }
}

static int cannot_start(const struct shims *shims, int result, struct error *err)
{
    return error_set(err, EIO, "cannot start %s: %s", shims->program, strerror(-result));
}

int shims_launch(struct shims *shims, const struct launch *launch, int control, int client,
                 struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    launch_write(&text, launch);
    AUTO_CLOSE int input = file_in_memory(&text);
    const int fds[SHIM_ATTEMPT_FDS] = { control, client < 0 ? shims->nothing : client, input };
    int result = input < 0 ? input : hand_to_any(shims, fds, launch->id);
    if (result == 0)
        return 0;
    EACH_CHANNEL(it, shims) /* it may be descriptors that are short */
        drop_fd(&it->socket);
    return cannot_start(shims, result, err);
}

void shims_give_back(struct shims *shims, int64_t job)
{
    EACH_CHANNEL(it, shims)
        if (job && it->job == job)
            *it = (struct channel){ it->socket, .used_at = clock_steady_ms() };
}

int shims_run_hook(const struct shims *shims, const struct hook_start *start, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (program_find("tessel-hook", &program, err) < 0)
        return error_result(err);
    AUTO_STRBUF struct strbuf order_text = { 0 };
    AUTO_STRBUF struct strbuf launch_text = { 0 };
    lines_encode(&order_text, start->order);
    if (start->launch)
        launch_write(&launch_text, start->launch);
    AUTO_CLOSE int order = file_in_memory(&order_text);
    AUTO_CLOSE int launch = file_in_memory(&launch_text);
    AUTO_FREE char *record = record_path(start->id.job, start->id.number, "");
    const char *argv[] = { program, hook_name(start->kind), record, shims->state_dir, NULL };
    pid_t pid = MIN(order, launch);
    if (pid >= 0)
        pid = spawn(&(struct spawn){
            .argv = argv,
            .env = environ,
            .fds = { order, shims->log, shims->log, [SHIM_CONTROL_FD] = start->control,
                     [SHIM_CLIENT_FD] = start->client < 0 ? shims->nothing : start->client,
                     [HOOK_LAUNCH_FD] = launch },
            .n_fds = HOOK_LAUNCH_FD + 1,
            .own_session = true,
            .block_signals = true,
        });
    return pid < 0 ? error_set(err, EIO, "cannot start %s: %s", program, strerror(-pid)) : 0;
}

int shims_sweep(const struct shims *shims, int64_t job, const char *record, int control,
                bool shim_just_died, struct error *err)
{
    AUTO_FREE char *id = xasprintf("%" PRId64, job);
    const char *argv[] = { "tessel-shim",    shim_just_died ? "sweep" : "sweep-late",
                           shims->state_dir, id,
                           record,           NULL };
    pid_t pid = spawn_shim(shims, argv, control, -1);
    return pid < 0 ? cannot_start(shims, pid, err) : 0;
}

void shims_remove_scratch(const struct shims *shims)
{
    spawn_shim(shims, (const char *[]){ "tessel-shim", "tidy", shims->state_dir, NULL }, -1, -1);
}

void shims_remove_containers(const struct shims *shims, int64_t job, const struct record *record)
{
    AUTO_FREE char *program = NULL;
    AUTO_FREE char *name = record_container_name(record, job);
    AUTO_FREE char *count = xasprintf("%zu", record->n_parts);
    struct error ignored;
    if (program_find("tessel-container", &program, &ignored) == 0)
        spawn(&(struct spawn){ .argv = (const char *[]){ program, "remove", name, count, NULL },
                               .env = environ,
                               .fds = { shims->nothing, shims->log, shims->log },
                               .n_fds = 3,
                               .own_session = true });
}
