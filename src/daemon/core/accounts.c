#include "daemon/core/accounts.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/trust.h"
#include "daemon/core/settings.h"
#include "daemon/process/children.h"

enum { LOOK_UP_TIMEOUT_MS = 3000, ENTRY_MAX_BYTES = 65536, NAME_LIFE_MS = 60000 };

struct accounts {
    struct map by_uid;
};

struct account *account_of(struct daemon *daemon, int64_t uid)
{
    struct accounts *accounts = daemon_service(daemon, &accounts_service);
    struct account *account = map_find_id(&accounts->by_uid, uid);
    if (!account) {
        account = xmalloc(sizeof *account);
        *account = (struct account){ .uid = uid, .daemon = daemon, .log_bytes = -1 };
        map_add(&accounts->by_uid, account, &account->uid, sizeof account->uid);
    }
    return account;
}

static void set_name(struct account *account, char *name)
{
    free(account->name);
    account->name = name;
}

static void on_looked_up(void *argument, const char *failure, const struct strbuf *entry)
{
    struct account *account = argument;
    size_t length = failure ? 0 : strcspn(strbuf_text(entry), ":\n");
    if (length || !account->name)
        set_name(account,
                 length ? xstrndup(entry->data, length) : xasprintf("%" PRId64, account->uid));
    account->looking_up = false;
    server_resume(daemon_server(account->daemon), (uid_t)account->uid);
}

/* A directory server may hang, so it is asked beside the loop. */
static void refresh_name(struct account *account)
{
    if (account->looking_up ||
        (account->name && clock_steady_ms() - account->named_at < NAME_LIFE_MS))
        return;
    account->named_at = clock_steady_ms();
    char *local;
    identity_local_name((uid_t)account->uid, &local);
    if (local) {
        set_name(account, local);
        return;
    }
    AUTO_FREE char *uid = xasprintf("%" PRId64, account->uid);
    struct child_order order = { .argv = (char *[]){ "getent", "passwd", uid, NULL },
                                 .env = (char *[]){ NULL },
                                 .cwd = "/",
                                 .input = &(struct strbuf){ 0 },
                                 .timeout_ms = LOOK_UP_TIMEOUT_MS,
                                 .output_limit = ENTRY_MAX_BYTES };
    children_start(daemon_children(account->daemon), &order, on_looked_up, account);
    account->looking_up = true;
}

char *account_name(struct daemon *daemon, int64_t uid)
{
    if (uid < 0)
        return NULL;
    struct account *account = account_of(daemon, uid);
    refresh_name(account);
    return xstrdup(account->name) ?: xasprintf("%" PRId64, uid);
}

void account_suspend(struct daemon *daemon, int64_t uid, bool suspended)
{
    struct account *account = account_of(daemon, uid);
    account->suspensions += suspended ? 1 : -1;
    if (account->suspensions == suspended)
        daemon_tell(daemon, (struct sched_event){ EVENT_SUSPEND, uid, .suspended = suspended });
}

/* Whatever is configured, one user cannot take the descriptors that the others need. */
static size_t connections_allowed(const struct daemon *daemon)
{
    struct rlimit files = { RLIM_INFINITY, RLIM_INFINITY };
    getrlimit(RLIMIT_NOFILE, &files);
    return MIN((size_t)daemon_config(daemon)->limits.per_user.connections, files.rlim_cur / 4);
}

int accounts_admit(void *argument, struct connection *connection, struct error *err)
{
    struct daemon *daemon = argument;
    struct caller caller = caller_of(daemon, connection);
    if (!caller.admin && connection_count(connection) > connections_allowed(daemon))
        return error_set(err, EBUSY,
                         "you have %zu commands waiting on the daemon, the most that a user may "
                         "(limits.per_user.connections); end some, and use `submit` for many jobs",
                         connections_allowed(daemon));
    struct account *account = account_of(daemon, caller.uid);
    refresh_name(account);
    if (!account->name)
        connection_pause(connection);
    return 0;
}

bool account_is_admin(const struct daemon *daemon, const struct identity *identity)
{
    int64_t admins = settings_admin_group(daemon);
    return identity->uid == geteuid() ||
           (admins >= 0 && identity_has_group(identity, (gid_t)admins));
}

struct caller caller_of(const struct daemon *daemon, const struct connection *connection)
{
    const struct identity *identity = connection_identity(connection);
    return (struct caller){ identity->uid, account_is_admin(daemon, identity) };
}

bool daemon_is_shared(const struct daemon *daemon)
{
    return geteuid() == 0 && folder_is_open_to_others(paths_socket_folder(daemon_paths(daemon)));
}

static void *create(struct daemon *daemon)
{
    (void)daemon;
    return xcalloc(1, sizeof(struct accounts));
}

static void destroy(void *context)
{
    struct accounts *accounts = context;
    MAP_FOREACH(struct account, account, &accounts->by_uid) {
        map_remove(&accounts->by_uid, account);
        free(account->name);
        free(account);
    }
    free(accounts);
}

const struct service accounts_service = {
    .name = "accounts",
    .create = create,
    .destroy = destroy,
};
