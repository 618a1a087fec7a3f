#include "api/connect.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/process.h"
#include "base/text/escape.h"
#include "model/mark.h"

enum { CHECK_EVERY_MS = 1000, PATIENCE_MS = 5000, CHECKS_ON_DISK = PATIENCE_MS / CHECK_EVERY_MS };

static void check_daemon(struct stall *stall, int socket, bool asked)
{
    struct ucred peer = { 0 };
    struct process daemon = { 0 };
    if (wire_peer(socket, &peer) == 0)
        process_read(peer.pid, &daemon);
    stall->checks_on_disk = daemon.state == 'D' ? stall->checks_on_disk + 1 : 0;
    stall->reported = true;
    if (daemon.state == 'T' || daemon.state == 't')
        fprintf(stderr, "tessel: the daemon is suspended; waiting for `kill -CONT %d`\n", peer.pid);
    else if (stall->checks_on_disk >= CHECKS_ON_DISK)
        fprintf(stderr,
                "tessel: the daemon (pid %d) is stuck on storage, as on a file server that hangs; "
                "still waiting\n",
                peer.pid);
    else if (asked && stall->checked_at - stall->since >= PATIENCE_MS + CHECK_EVERY_MS / 2)
        fprintf(stderr, "tessel: the daemon (pid %d) has not answered for %s; still waiting\n",
                peer.pid, format_span(PATIENCE_MS).text);
    else
        stall->reported = false;
}

bool stall_poll(struct stall *stall, int socket, short events, int64_t deadline, bool asked)
{
    if (!stall->since)
        stall->since = stall->checked_at = clock_steady_ms();
    for (;;) {
        int64_t check_at = stall->reported ? NEVER : stall->checked_at + CHECK_EVERY_MS;
        int ready = poll(&(struct pollfd){ .fd = socket, .events = events }, 1,
                         clock_timeout_until(MIN(deadline, check_at)));
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return true;
        int64_t now = clock_steady_ms();
        if (now >= check_at) {
            stall->checked_at = now;
            check_daemon(stall, socket, asked);
        }
        if (now >= deadline || (ready < 0 && deadline != NEVER))
            return false;
    }
}

void stall_check_start(struct stall *stall, const char *state_dir)
{
    stall->since = stall->since ?: clock_steady_ms();
    if (stall->reported || clock_steady_ms() - stall->since < PATIENCE_MS)
        return;
    AUTO_FREE char *folder = escape_text(state_dir);
    fprintf(stderr,
            "tessel: the daemon is slow to start, as with a GPU driver that wakes or storage that "
            "hangs; see %s/" DAEMON_LOG_FILE "; still waiting\n",
            folder);
    stall->reported = true;
}

#define START_LOCK_FILE "start.lock"

/* How long another daemon may hold the state folder without answering, as it starts or stops. */
#define BUSY_PATIENCE_MS (2 * MINUTE_MS)
enum { RETRY_MS = 10, START_LOCK_PATIENCE_MS = 2000, READY_MAX_BYTES = 65536 };

/* The daemon outlives the caller and serves other shells, so it keeps nothing of this one's but the
 * way to its libraries, the GPU driver's among them. */
static void become_daemon(const char *program, const struct paths *paths, int ready)
{
    const char *libraries = getenv("LD_LIBRARY_PATH");
    char *env[] = { libraries ? xasprintf("LD_LIBRARY_PATH=%s", libraries) : NULL, NULL };
    const char *argv[] = { "tesseld", "background", paths->config, paths->state, NULL };

    ready = fcntl(ready, F_DUPFD, DAEMON_READY_FD + 1);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    dup2(ready, DAEMON_READY_FD);
    close_from(DAEMON_READY_FD + 1);
    execve(program, (char **)argv, env);

    struct error err;
    error_format(&err, EIO, "cannot run %s: %m", program);
    lines_write(DAEMON_READY_FD, wire_error_to_json(&err));
}

/* Forks twice, so that the daemon is no child of a client that goes on to supervise a command. */
static int spawn_daemon(const struct paths *paths, int ready, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (program_find("tesseld", &program, err) < 0)
        return error_result(err);
    pid_t middle = fork();
    if (middle < 0)
        return error_set(err, EIO, "cannot start the daemon: %m");
    if (middle == 0) {
        if (setsid() >= 0 && fork() == 0)
            become_daemon(program, paths, ready);
        _exit(0);
    }
    TEMP_FAILURE_RETRY(waitpid(middle, NULL, 0));
    return 0;
}

/* ECONNRESET if it died without a word. */
static int start_daemon(const struct paths *paths, struct stall *stall, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, EIO, "cannot start the daemon: %m");
    AUTO_CLOSE int answer = ends[0];
    int result = spawn_daemon(paths, ends[1], err);
    close(ends[1]);
    if (result < 0)
        return result;

    AUTO_STRBUF struct strbuf text = { 0 };
    while (poll(&(struct pollfd){ answer, POLLIN, 0 }, 1, SECOND_MS) == 0)
        stall_check_start(stall, paths->state);
    fd_read_all(answer, READY_MAX_BYTES, &text);
    AUTO_JSON json_t *json = json_loads(strbuf_text(&text), 0, NULL);
    if (!json)
        return error_set(err, ECONNRESET,
                         "the daemon died as it started; see %s/" DAEMON_LOG_FILE
                         ", or run `tessel daemon run`",
                         paths->state);
    return json_object_get(json, "code") ? wire_error_from_json(json, err) : 0;
}

/* Spares a crowd of clients from each starting a daemon. The daemon's own lock is what makes that
 * safe, so a holder that is stuck, such as a suspended client, is not waited for long. */
static bool may_start(int lock, int64_t since)
{
    return lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0 ||
           clock_steady_ms() - since > START_LOCK_PATIENCE_MS;
}

static bool systemd_has_unit(void)
{
    static const char *const folders[] = { "/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib" };
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO_FREE char *unit = xasprintf("%s/systemd/system/tessel.service", folders[i]);
        found |= access(unit, F_OK) == 0;
    }
    return found && access("/run/systemd/system", F_OK) == 0;
}

int autostart_check(const struct paths *paths, int folder, struct error *err)
{
    struct stat info;
    bool by_systemd = paths_are_system(paths) && systemd_has_unit();
    if (by_systemd || (paths_are_system(paths) && geteuid() != 0))
        return error_set(err, ENOTCONN, "the system service is not running; `sudo %s` starts it",
                         by_systemd ? "systemctl start tessel" : "tessel daemon start");
    if (folder >= 0 && fstat(folder, &info) == 0 && info.st_uid != geteuid())
        return error_set(err, ENOTCONN,
                         "root's daemon in %s is not running, or not open to you; ask root, or set "
                         "TESSEL_HOME to a folder of yours",
                         paths->state);
    return 0;
}

int autostart_connect(const struct paths *paths, int folder, struct error *err)
{
    if (autostart_check(paths, folder, err) < 0)
        return error_result(err);
    int64_t job = mark_enclosing_job(paths->state);
    if (job)
        return wire_inside_job(job, err);

    AUTO_CLOSE int lock = openat(folder, START_LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int64_t since = clock_steady_ms();
    struct stall stall = { 0 };
    for (int deaths = 0;; clock_sleep_ms(RETRY_MS)) {
        stall_check_start(&stall, paths->state);
        bool my_turn = may_start(lock, since);
        int fd = wire_connect(folder);
        if (fd >= 0)
            return fd;
        if (!my_turn)
            continue;
        int result = start_daemon(paths, &stall, err);
        if (result == 0 && (fd = wire_connect(folder)) >= 0)
            return fd;
        if (result == 0)
            result = error_set(err, ECONNRESET, "cannot reach the daemon in %s: %s", paths->state,
                               strerror(-fd));
        if (result == -ECONNRESET && ++deaths < 5)
            continue;
        if (result != -EBUSY || clock_steady_ms() - since > BUSY_PATIENCE_MS)
            return result == -ECONNRESET ? error_set(err, EIO, "%s", err->text) : result;
    }
}
