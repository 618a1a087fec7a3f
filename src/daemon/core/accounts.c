#include "daemon/core/accounts.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/trust.h"
#include "daemon/core/owners.h"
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

static const struct machine *machine_of(const struct daemon *daemon)
{
    return sched_machine(daemon_sched(daemon));
}

static void renew_standing(struct account *account)
{
    struct daemon *daemon = account->daemon;
    if (!account->seen)
        return;
    struct user_standing standing =
        roster_standing(daemon_roster(daemon), machine_of(daemon),
                        (struct person){ account->name ?: "", &account->identity },
                        account_is_admin(daemon, &account->identity));
    if (!standing_equal(&standing, &account->standing)) {
        account->standing_since = clock_wall_ms();
        daemon_tell(daemon,
                    (struct sched_event){ EVENT_STANDING, account->uid, .standing = &standing });
    }
    standing_free(&account->standing);
    account->standing = standing;
}

static void set_name(struct account *account, char *name)
{
    free(account->name);
    account->name = name;
    renew_standing(account);
}

/* Their requests are read only once it is known who they are. A directory server that gave no
 * answer last time is not waited for again until it has given one. */
static bool is_known(const struct account *account)
{
    return account->name && (!account->asking_groups || account->unanswered);
}

static void resume_if_known(const struct account *account)
{
    if (is_known(account))
        server_resume(daemon_server(account->daemon), (uid_t)account->uid);
}

static void on_looked_up(void *argument, const char *failure, const struct strbuf *entry)
{
    struct account *account = argument;
    size_t length = failure ? 0 : strcspn(strbuf_text(entry), ":\n");
    if (length || !account->name)
        set_name(account,
                 length ? xstrndup(entry->data, length) : xasprintf("%" PRId64, account->uid));
    account->looking_up = false;
    resume_if_known(account);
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

static void set_groups(struct account *account, const struct identity *identity)
{
    identity_free(&account->identity);
    account->identity = (struct identity){ .uid = (uid_t)account->uid, .gid = identity->gid };
    identity_add_groups(&account->identity, identity);
    account->seen = true;
}

/* While a directory server is down, a user keeps the groups that they had. */
void account_learn(struct daemon *daemon, int64_t uid, const struct user_entry *entry)
{
    struct account *account = account_of(daemon, uid);
    if (!entry->name)
        return;
    set_groups(account, &entry->identity);
    for (size_t i = 0; i < entry->in_doubt.n_groups; i++)
        APPEND(account->identity.groups, account->identity.n_groups) = entry->in_doubt.groups[i];
    account->listed = true;
    set_name(account, xstrdup(entry->name));
}

static void on_groups(void *argument, const char *failure, const struct strbuf *output)
{
    struct account *account = argument;
    AUTO_JSON json_t *answer = failure ? NULL : json_parse(strbuf_text(output), output->length);
    AUTO(user_entry_free) struct user_entry entry;
    user_entry_from_json(answer, &entry);
    account_learn(account->daemon, account->uid, &entry);
    account->asking_groups = false;
    account->unanswered = !answer;
    account->asked_at = clock_steady_ms();
    resume_if_known(account);
}

/* A login keeps the groups that it began with, so only the user database knows the present ones. */
static void refresh_groups(struct account *account)
{
    if (account->asking_groups ||
        (account->asked_at && clock_steady_ms() - account->asked_at < NAME_LIFE_MS) ||
        !roster_standing_needs_groups(machine_of(account->daemon)))
        return;
    account->asking_groups = true;
    owner_program_start(account->daemon, "look-up",
                        json_pack("{sI so}", "uid", (json_int_t)account->uid, "claimed",
                                  identity_to_json(&account->identity)),
                        (struct child_order){ .timeout_ms = LOOK_UP_TIMEOUT_MS }, on_groups,
                        account);
}

void account_see(struct daemon *daemon, const struct identity *identity)
{
    struct account *account = account_of(daemon, identity->uid);
    /* What the user database last said is kept fresh only where rules name groups. */
    account->listed &= roster_standing_needs_groups(machine_of(daemon));
    if (!account->listed)
        set_groups(account, identity);
    refresh_name(account);
    refresh_groups(account);
    renew_standing(account);
}

void account_recall(struct daemon *daemon, int64_t uid, int64_t job)
{
    struct account *account = account_of(daemon, uid);
    AUTO(job_record_free) struct job_record record = { 0 };
    if (account->seen || !store_load_job(daemon_store(daemon), job, JOB_FOR_SHIM, &record))
        return;
    account->name = account->name ?: xstrdup(record.submitter.user);
    set_groups(account, record.submitter.identity ?: &(struct identity){ .gid = (gid_t)-1 });
    refresh_groups(account);
    renew_standing(account);
}

bool account_outdates(struct daemon *daemon, const struct job_record *job)
{
    return job->current->started_at < account_of(daemon, job->submitter.uid)->standing_since;
}

const struct user_standing *account_standing(const struct daemon *daemon, int64_t uid)
{
    static const struct user_standing unlisted;
    const struct accounts *accounts = daemon_service(daemon, &accounts_service);
    const struct account *account = map_find_id(&accounts->by_uid, uid);
    return account ? &account->standing : &unlisted;
}

struct user_limits account_limits(const struct daemon *daemon, int64_t uid)
{
    return machine_user_limits(machine_of(daemon), account_standing(daemon, uid),
                               config_usual_limits(daemon_config(daemon), machine_of(daemon)));
}

struct limit_source account_limit_source(const struct daemon *daemon, int64_t uid, size_t limit)
{
    return machine_limit_source(machine_of(daemon), account_standing(daemon, uid), limit);
}

void account_suspend(struct daemon *daemon, int64_t uid, bool suspended)
{
    struct account *account = account_of(daemon, uid);
    account->suspensions += suspended ? 1 : -1;
    if (account->suspensions == suspended)
        daemon_tell(daemon, (struct sched_event){ EVENT_SUSPEND, uid, .suspended = suspended });
}

/* Whatever is configured, one user cannot take the descriptors that the others need. */
static size_t connections_allowed(const struct daemon *daemon, int64_t uid)
{
    struct rlimit files = { RLIM_INFINITY, RLIM_INFINITY };
    getrlimit(RLIMIT_NOFILE, &files);
    return MIN((size_t)account_limits(daemon, uid).connections ?: SIZE_MAX, files.rlim_cur / 4);
}

int accounts_admit(void *argument, struct connection *connection, struct error *err)
{
    struct daemon *daemon = argument;
    struct caller caller = caller_of(daemon, connection);
    account_see(daemon, connection_identity(connection));
    size_t most = connections_allowed(daemon, caller.uid);
    if (!caller.admin && connection_count(connection) > most) {
        struct limit_source source =
            account_limit_source(daemon, caller.uid, USER_LIMIT(connections));
        return error_set(err, EBUSY,
                         "you have %zu commands waiting on the daemon, the most that %s may "
                         "(%s.connections); end some, and use `submit` for many jobs",
                         most, source.who, source.place);
    }
    if (!is_known(account_of(daemon, caller.uid)))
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

/* Those with no job to place are looked up when they next connect. */
static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct accounts *accounts = context;
    MAP_FOREACH(struct account, account, &accounts->by_uid) {
        account->asked_at = 0;
        renew_standing(account);
        if (account->seen && sched_count_waiting(daemon_sched(account->daemon), account->uid))
            refresh_groups(account);
    }
}

static void destroy(void *context)
{
    struct accounts *accounts = context;
    MAP_FOREACH(struct account, account, &accounts->by_uid) {
        map_remove(&accounts->by_uid, account);
        identity_free(&account->identity);
        standing_free(&account->standing);
        free(account->name);
        free(account);
    }
    free(accounts);
}

const struct service accounts_service = {
    .name = "accounts",
    .create = create,
    .destroy = destroy,
    .configure = configure,
};
