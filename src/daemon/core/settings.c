#include "daemon/core/settings.h"

#include <assert.h>
#include <event2/event.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/os/lines.h"
#include "base/os/trust.h"
#include "daemon/core/request.h"
#include "daemon/core/state.h"
#include "daemon/process/anchor.h"
#include "daemon/process/children.h"
#include "host/probe/probe.h"

enum { RESOLVE_TIMEOUT_MS = 15000, RESOLVED_MAX_BYTES = 64 << 20 };

static int64_t free_space(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 ? (int64_t)(disk.f_bavail * disk.f_frsize) : 0;
}

static struct stat stat_or_zero(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info : (struct stat){ 0 };
}

char *settings_folder(const struct config *config)
{
    const char *slash = strrchr(config->path, '/');
    return slash ? xstrndup(config->path, (size_t)(slash - config->path) + 1) : xstrdup("./");
}

int settings_check_policy(const struct config *config, struct error *err)
{
    AUTO_FREE char *folder = settings_folder(config);
    return trust_check_command(&config->policy.command, folder, err);
}

static int check_hooks(const struct config *config, struct error *err)
{
    AUTO_FREE char *folder = settings_folder(config);
    return hook_settings_check_trust(&config->hooks, folder, err);
}

int settings_check_trust(const struct config *config, struct error *err)
{
    const char *path = config->path;
    AUTO_FREE char *folder = xstrndup(path, MAX((size_t)(strrchr(path, '/') - path), 1));
    struct stat of_file = stat_or_zero(path), of_folder = stat_or_zero(folder);
    if (trust_check(path, &of_file, err) < 0 || trust_check(folder, &of_folder, err) < 0)
        return error_result(err);
    return settings_check_policy(config, err) ?: check_hooks(config, err);
}

int settings_find_admins(const struct config *config, int64_t *ret_gid, struct error *err)
{
    const char *name = config->admin_group;
    *ret_gid = name ? roster_find_group(name) : -1;
    if (name && *ret_gid < 0)
        return error_set(err, EIO,
                         "%s: admin_group: there is no group '%s'; create it with `groupadd`",
                         config->path, name);
    return 0;
}

static int find_policy_user(const struct config *config, struct identity *ret, struct error *err)
{
    if (geteuid() == 0 && config->policy.command.count &&
        identity_look_up(config->policy.user, ret, err) < 0)
        return error_set(err, EIO, "%s: policy.user: %s; create it with `useradd --system`",
                         config->path, err->text);
    return 0;
}

static void enforcer_settings_free(struct enforcer_settings *settings)
{
    free(settings->name);
    free(settings->anchor);
}

static struct enforcer_settings enforcer_settings_of(const struct daemon *daemon)
{
    struct stat state = stat_or_zero(".");
    return (struct enforcer_settings){
        .advisory = daemon->process->config->enforcement == ENFORCEMENT_ADVISORY,
        .name = xasprintf("tessel-%" PRIx64 "-%" PRIx64, (uint64_t)state.st_dev,
                          (uint64_t)state.st_ino),
        .anchor = paths_are_system(daemon->process->paths) ? anchor_read() : NULL,
        .hardware = &daemon->process->hardware,
        .machine = sched_machine(daemon->sched),
        .processes = daemon->process->config->limits.processes,
    };
}

static void configure_enforcer(struct daemon *daemon)
{
    AUTO(enforcer_settings_free) struct enforcer_settings settings = enforcer_settings_of(daemon);
    enforcer_configure(&daemon->process->enforcer, &settings,
                       json_object_get(daemon->process->resolved, "systemd"));
}

/* In the forked process of a reload, which may turn cgroups on. */
static json_t *ask_systemd(const struct daemon *daemon, pid_t pid)
{
    AUTO(enforcer_settings_free) struct enforcer_settings settings = enforcer_settings_of(daemon);
    return json_pack("{so}", "systemd",
                     enforcer_ask_systemd(&daemon->process->enforcer, &settings, pid));
}

/* A configuration that has been read, and is not yet in force. */
struct candidate {
    struct daemon *daemon;
    struct connection *asker; /* NULL at the start */
    pid_t daemon_pid;
    struct config *config;
    struct stat file;
    struct machine *machine;
    bool done;
    struct error failure; /* once it is done; with code 0 if there is none */
    struct candidate *next;
};

static json_t *resolve_names(const struct candidate *candidate)
{
    AUTO(identity_free) struct identity policy_user = { 0 };
    int64_t admins;
    struct error err;
    if (settings_find_admins(candidate->config, &admins, &err) < 0 ||
        find_policy_user(candidate->config, &policy_user, &err) < 0)
        return json_pack("{so}", "error", json_from_text(err.text));
    return json_pack("{sI so so}", "admin_group", (json_int_t)admins, "policy_user",
                     identity_to_json(&policy_user), "roster",
                     roster_build(candidate->machine).gids);
}

/* In the forked process. Each answer is a line, so that one that hangs does not take the earlier
 * ones with it. */
static void resolve(void *argument)
{
    const struct candidate *candidate = argument;
    struct daemon *daemon = candidate->daemon;
    daemon->process->config = candidate->config;
    lines_write(STDOUT_FILENO, resolve_names(candidate));
    for (const struct service *const *it = daemon->process->services; *it; it++)
        if ((*it)->resolve)
            lines_write(STDOUT_FILENO, json_pack("{so}", (*it)->name, (*it)->resolve(daemon)));
    int64_t scratch =
        candidate->machine->totals[RESOURCE_SCRATCH] ?: free_space(candidate->config->scratch_dir);
    lines_write(STDOUT_FILENO, json_pack("{sI}", "scratch", (json_int_t)scratch));
    if (candidate->asker)
        lines_write(STDOUT_FILENO, ask_systemd(daemon, candidate->daemon_pid));
}

/* Takes `machine`. */
static void configure_scheduler(struct daemon *daemon, struct machine *machine)
{
    const json_t *resolved = daemon->process->resolved;
    machine->totals[RESOURCE_SCRATCH] =
        machine->totals[RESOURCE_SCRATCH] ?: json_get_int(resolved, "scratch");
    struct sched_settings settings = config_sched_settings(daemon->process->config, machine);
    if (daemon->sched) {
        daemon_tell(daemon, (struct sched_event){ EVENT_MACHINE, .machine = machine });
        daemon_tell(daemon, (struct sched_event){ EVENT_SETTINGS, .settings = &settings });
    } else {
        daemon->sched = sched_new(machine, &settings);
    }
    roster_free(&daemon->roster);
    daemon->roster.gids = json_incref(json_object_get(resolved, "roster"));
    configure_enforcer(daemon);
}

void settings_configure_services(struct daemon *daemon)
{
    const struct service *const *services = daemon->process->services;
    for (size_t i = 0; services[i]; i++)
        if (services[i]->configure)
            services[i]->configure(daemon->contexts[i],
                                   json_object_get(daemon->process->resolved, services[i]->name));
}

/* A daemon that starts does without what lies on a file server that hangs; a reload fails. */
static int take_answers(struct candidate *candidate, const char *failure,
                        const struct strbuf *output, struct error *err)
{
    AUTO(lines_free) struct lines lines = { 0 };
    AUTO_JSON json_t *resolved = json_object();
    strbuf_add(&lines.buffer, strbuf_text(output), output->length);
    for (json_t *line; lines_next(&lines, &line);)
        json_object_update_new(resolved, line);
    AUTO_FREE char *mistake = json_get_text(resolved, "error");
    if (mistake)
        return error_set(err, EIO, "%s", mistake);
    bool has_names = json_object_get(resolved, "roster");
    if (failure && json_object_get(resolved, "scratch"))
        return error_set(err, EIO, "asking systemd for cgroups %s; reload again", failure);
    if (failure)
        error_format(err, EIO, "%s: looking up its %s %s; check %s", candidate->config->path,
                     has_names ? "folders" : "users and groups", failure,
                     has_names ? "the storage under machine.scratch.dir and any runner's folders"
                               : "the directory server");
    if (failure && (candidate->asker || !has_names))
        return error_result(err);
    if (failure)
        log_line("%s, and then reload", err->text);

    struct daemon_process *process = candidate->daemon->process;
    config_free(process->config);
    json_decref(process->resolved);
    process->config = TAKE(candidate->config);
    process->resolved = TAKE(resolved);
    process->config_file = candidate->file;
    configure_scheduler(candidate->daemon, TAKE(candidate->machine));
    return 0;
}

static void candidate_free(struct candidate *candidate)
{
    config_free(candidate->config);
    machine_free(candidate->machine);
}

static int read_candidate(struct candidate *candidate, child_done_fn *done, struct error *err)
{
    struct daemon_process *process = candidate->daemon->process;
    candidate->file = stat_or_zero(process->paths->config);
    if (config_load(process->paths->config, &candidate->config, err) < 0 ||
        settings_check_trust(candidate->config, err) < 0 ||
        config_build_machine(candidate->config, &process->hardware, &candidate->machine, err) < 0)
        return error_set(err, EIO, "%s", err->text); /* no fault of the request at hand */
    struct child_order order = { .argv = (char *[]){ "tesseld", NULL },
                                 .function = resolve,
                                 .input = &(struct strbuf){ 0 },
                                 .timeout_ms = RESOLVE_TIMEOUT_MS,
                                 .output_limit = RESOLVED_MAX_BYTES };
    children_start(candidate->daemon->children, &order, done, candidate);
    return 0;
}

static void on_first_answers(void *argument, const char *failure, const struct strbuf *output)
{
    struct candidate *candidate = argument;
    struct error err;
    if (take_answers(candidate, failure, output, &err) < 0)
        candidate->failure = err;
    candidate->done = true;
}

int settings_begin(struct daemon *daemon, struct error *err)
{
    struct daemon_process *process = daemon->process;
    AUTO(candidate_free) struct candidate first = { .daemon = daemon };
    if (process->config) {
        if (config_build_machine(process->config, &process->hardware, &first.machine, err) < 0)
            return error_result(err);
        configure_scheduler(daemon, TAKE(first.machine));
        return 0;
    }
    if (probe_hardware(PROBE_TIMEOUT_MS, &process->hardware, err) < 0 ||
        read_candidate(&first, on_first_answers, err) < 0)
        return error_result(err);
    while (!first.done)
        event_base_loop(process->loop, EVLOOP_ONCE);
    *err = first.failure;
    return -first.failure.code;
}

/* The service's context is the list of reloads that are under way. */
static void forget_reload(struct candidate **reloads, struct candidate *candidate)
{
    LL_DELETE(*reloads, candidate);
    candidate_free(candidate);
    free(candidate);
}

static void on_reload_answers(void *argument, const char *failure, const struct strbuf *output)
{
    struct candidate *candidate = argument;
    struct daemon *daemon = candidate->daemon;
    struct connection *asker = candidate->asker;
    struct error err;
    json_t *result = NULL;
    /* The cards may have been found again meanwhile. */
    machine_free(TAKE(candidate->machine));
    if (config_build_machine(candidate->config, &daemon->process->hardware, &candidate->machine,
                             &err) == 0 &&
        take_answers(candidate, failure, output, &err) == 0) {
        settings_configure_services(daemon);
        json_t *warnings = json_from_strv(&sched_machine(daemon->sched)->quotas.warnings);
        CALL_SERVICES(daemon, add_warnings, warnings);
        result = json_pack("{so so}", "config", json_from_text(daemon->process->paths->config),
                           "warnings", warnings);
    }
    forget_reload(daemon_service(daemon, &settings_service), candidate);
    connection_answer(asker, result, &err);
}

static int request_reload(const struct request *request, json_t **ret, struct error *err)
{
    (void)ret;
    struct candidate **reloads = daemon_service(request->daemon, &settings_service);
    struct candidate *candidate = xmalloc(sizeof *candidate);
    *candidate =
        (struct candidate){ request->daemon, .asker = request->connection, .daemon_pid = getpid() };
    LL_PREPEND(*reloads, candidate);
    if (request_check_unattached(request, "ask that", err) == 0 &&
        read_candidate(candidate, on_reload_answers, err) == 0)
        return ANSWER_DEFERRED;
    forget_reload(reloads, candidate);
    return error_result(err);
}

static void *create(struct daemon *daemon)
{
    (void)daemon;
    return xcalloc(1, sizeof(struct candidate *));
}

static void destroy(void *context)
{
    struct candidate **reloads = context;
    struct candidate *it, *next;
    LL_FOREACH_SAFE(*reloads, it, next)
    {
        children_cancel(it->daemon->children, it);
        candidate_free(it);
        free(it);
    }
    free(reloads);
}

const struct service settings_service = {
    .name = "settings",
    .operations = OPERATIONS({ "reload", request_reload, .privilege = "reload the configuration" }),
    .create = create,
    .destroy = destroy,
};

int64_t settings_admin_group(const struct daemon *daemon)
{
    return json_get_int(daemon->process->resolved, "admin_group");
}

struct identity settings_policy_user(const struct daemon *daemon)
{
    struct identity identity = { 0 };
    bool known =
        identity_from_json(json_object_get(daemon->process->resolved, "policy_user"), &identity);
    assert(known);
    return identity;
}

bool settings_are_stale(const struct daemon *daemon)
{
    struct stat now = stat_or_zero(daemon->process->paths->config);
    const struct stat *then = &daemon->process->config_file;
    return now.st_ino != then->st_ino || now.st_size != then->st_size ||
           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}
