#include "host/cgroup/systemd.h"

#include <pwd.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/spawn.h"
#include "host/cgroup/files.h"

#define MANAGER                                                                                    \
    "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"
#define LOGIND "org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager"
#define BUSCTL(bus, ...)                                                                           \
    ((const char *const[]){ "busctl", (bus), "--timeout=5", __VA_ARGS__, NULL })

enum { MOVE_PATIENCE_MS = 5000, RETRY_MS = 5, SCOPE_TRIES = 3 };

bool systemd_is_running(void)
{
    /* From another PID namespace, it would take our pid for some other process's. */
    AUTO_FREE char *first = cgroup_read("/proc/1", "comm");
    bool is_hidden = !*first;
    return access("/run/systemd/system", F_OK) == 0 &&
           (is_hidden || strcmp(first, "systemd\n") == 0);
}

bool systemd_may_be_stopping(void)
{
    AUTO_STRBUF struct strbuf answer = { 0 };
    return !spawn_and_read(BUSCTL("--system", "get-property", MANAGER, "SystemState"),
                           (char *[]){ NULL }, &answer) ||
           strstr(strbuf_text(&answer), "stopping");
}

static const char *own_bus(void)
{
    return geteuid() == 0 ? "--system" : "--user";
}

static int call(const char *const *argv, bool wait, struct error *err)
{
    AUTO_FREE char *runtime = xasprintf("XDG_RUNTIME_DIR=/run/user/%u", geteuid());
    char *env[] = { runtime, NULL };
    if (!wait) {
        pid_t pid = spawn(&(struct spawn){ .argv = argv, .env = env });
        return pid < 0 ? error_set(err, EACCES, "cannot run busctl: %s", strerror(-pid)) : 0;
    }
    AUTO_STRBUF struct strbuf said = { 0 };
    if (spawn_and_read(argv, env, &said))
        return 0;
    const char *text = strbuf_text(&said);
    return error_set(err, EACCES, "asking systemd failed: %.*s", (int)strcspn(text, "\n"), text);
}

static int attach(const char *scope, const char *path_within, pid_t pid, bool wait,
                  struct error *err)
{
    AUTO_FREE char *number = xasprintf("%d", pid);
    return call(BUSCTL(own_bus(), "call", MANAGER, "AttachProcessesToUnit", "ssau", scope,
                       path_within, "1", number),
                wait, err);
}

int systemd_move(const char *scope, const char *folder, pid_t pid, bool wait, struct error *err)
{
    const char *within = strstr(folder, scope);
    if (!within)
        return error_set(err, EACCES, "%s is not within %s", folder, scope);
    return attach(scope, within + strlen(scope), pid, wait, err);
}

static int start_scope(const char *scope, pid_t pid, struct error *err)
{
    AUTO_FREE char *number = xasprintf("%d", pid);
    return call(BUSCTL(own_bus(), "call", MANAGER, "StartTransientUnit", "ssa(sv)a(sa(sv))", scope,
                       "fail", "5", "Description", "s", "tessel and its jobs", "Delegate", "b",
                       "true", "TasksMax", "t", "18446744073709551615", "CollectMode", "s",
                       "inactive-or-failed", "PIDs", "au", "1", number, "0"),
                true, err);
}

static int await_arrival(const char *scope, pid_t pid, struct error *err)
{
    AUTO_FREE char *proc = xasprintf("/proc/%d", pid);
    for (int waited = 0; waited < MOVE_PATIENCE_MS; waited += RETRY_MS) {
        AUTO_FREE char *membership = cgroup_read(proc, "cgroup");
        if (strstr(membership, scope))
            return 0;
        clock_sleep_ms(RETRY_MS);
    }
    return error_set(err, ETIMEDOUT, "systemd did not start %s", scope);
}

static const char *name_of(uid_t uid)
{
    const struct passwd *user = getpwuid(uid);
    return user ? user->pw_name : "";
}

static bool lingers(uid_t uid)
{
    AUTO_FREE char *file = xasprintf("/var/lib/systemd/linger/%s", name_of(uid));
    return *name_of(uid) && access(file, F_OK) == 0;
}

int systemd_linger(struct error *err)
{
    if (lingers(geteuid()))
        return 0;
    AUTO_FREE char *uid = xasprintf("%u", geteuid());
    /* With busctl's own, longer timeout, as polkit may have to start first. */
    if (call((const char *const[]){ "busctl", "--system", "--allow-interactive-authorization=no",
                                    "call", LOGIND, "SetUserLinger", "ubb", uid, "true", "false",
                                    NULL },
             true, err) < 0)
        return error_set(err, EPERM, "jobs with cgroups would end at logout, unless you linger; %s",
                         err->text);
    log_line("enabled lingering for %s, so that jobs outlive a logout", name_of(geteuid()));
    return 0;
}

static bool logind_kills_sessions_of(uid_t uid)
{
    AUTO_STRBUF struct strbuf answer = { 0 };
    if (!spawn_and_read(BUSCTL("--system", "get-property", LOGIND, "KillExcludeUsers",
                               "KillOnlyUsers", "KillUserProcesses"),
                        (char *[]){ NULL }, &answer))
        return false;
    /* A line for each, such as `as 1 "root"`, `as 0` and `b true`. */
    char *rest = answer.data;
    const char *excluded = strsep(&rest, "\n"), *only = strsep(&rest, "\n");
    AUTO_FREE char *quoted = xasprintf("\"%s\"", name_of(uid));
    if (!rest || strstr(excluded, quoted))
        return false;
    return strchr(only, '"') ? strstr(only, quoted) : strstr(rest, "true");
}

/* The login that this process is part of. After sudo, that is another user's. */
struct login {
    uid_t uid;
    bool in_manager, in_session;
};

static struct login own_login(void)
{
    AUTO_FREE char *membership = cgroup_read("/proc/self", "cgroup");
    const char *prefix = "/user.slice/user-", *slice = strstr(membership, prefix);
    if (!slice || !systemd_is_running())
        return (struct login){ 0 };
    return (struct login){ .uid = (uid_t)strtoul(slice + strlen(prefix), NULL, 10),
                           .in_manager = strstr(slice, ".slice/user@"),
                           .in_session = strstr(slice, ".slice/session-") };
}

bool systemd_ties_us_to_login(void)
{
    struct login login = own_login();
    return login.in_manager || (login.in_session && logind_kills_sessions_of(login.uid));
}

const char *systemd_logout_remedy(void)
{
    struct login login = own_login();
    if (!systemd_ties_us_to_login() || (login.in_manager && lingers(login.uid)))
        return NULL;
    return login.uid == geteuid() && !lingers(login.uid) ? SYSTEMD_LINGER_FIX : SYSTEMD_SERVICE_FIX;
}

/* A manager that does not linger stops at the last logout. That is still later than the end of a
 * session that is killed, but anywhere else this process is safer where it is. */
static int check_own_manager(struct error *err)
{
    AUTO_FREE char *bus = xasprintf("/run/user/%u/bus", geteuid());
    if (access(bus, F_OK) < 0)
        return error_set(err, ENOENT, "systemd runs no manager for this user");
    return systemd_linger(err) == 0 || systemd_ties_us_to_login() ? 0 : error_result(err);
}

int systemd_enter_scope(const char *scope, const char *leaf, pid_t pid, struct error *err)
{
    if (geteuid() != 0 && check_own_manager(err) < 0)
        return error_result(err);
    AUTO_FREE char *within = xasprintf("/%s", leaf);
    /* The old scope may end between the two requests. */
    for (int tries = 0; tries < SCOPE_TRIES; tries++) {
        struct error ignored;
        if (start_scope(scope, pid, err) == 0 || attach(scope, within, pid, true, &ignored) == 0)
            return await_arrival(scope, pid, err);
    }
    return error_result(err);
}

void systemd_say_ready(void)
{
    static const char ready[] = "READY=1";
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const char *name = getenv("NOTIFY_SOCKET");
    size_t length = name ? strlen(name) : 0;
    if (!length || length > sizeof address.sun_path)
        return;
    memcpy(address.sun_path, name, length);
    if (*name == '@')
        address.sun_path[0] = '\0';
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, ready, strlen(ready), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    unsetenv("NOTIFY_SOCKET");
}
