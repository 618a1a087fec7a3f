/* The configuration in force. */
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/trust.h"
#include "daemon/anchor.h"
#include "daemon/dashboard.h"
#include "daemon/erasure.h"
#include "daemon/gpus.h"
#include "daemon/policy.h"
#include "daemon/remotes.h"
#include "daemon/retention.h"
#include "daemon/runners.h"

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

int daemon_check_trust(const struct config *config, struct error *err)
{
    const char *path = config->path;
    AUTO_FREE char *folder = xstrndup(path, MAX((size_t)(strrchr(path, '/') - path), 1));
    struct stat of_file = stat_or_zero(path), of_folder = stat_or_zero(folder);
    return trust_check(path, &of_file, err) ?: trust_check(folder, &of_folder, err) ?: policy_check_trust(config, err);
}

/* These look-ups may wait on a directory server, but only as the daemon starts or reloads. */
int daemon_find_admins(const struct config *config, int64_t *ret_gid, struct error *err)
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

static void configure_enforcer(struct daemon *daemon)
{
    struct stat state = stat_or_zero(".");
    AUTO_FREE char *name =
        xasprintf("tessel-%" PRIx64 "-%" PRIx64, (uint64_t)state.st_dev, (uint64_t)state.st_ino);
    AUTO_FREE char *anchor = paths_are_system(daemon->paths) ? anchor_read() : NULL;
    enforcer_configure(&daemon->enforcer,
                       &(struct enforcer_settings){
                           .advisory = daemon->config->enforcement == ENFORCEMENT_ADVISORY,
                           .name = name,
                           .anchor = anchor,
                           .hardware = &daemon->hardware,
                           .machine = sched_machine(daemon->sched),
                           .processes = daemon->config->limits.processes,
                       });
}

/* Takes `machine`. */
static void configure_scheduler(struct daemon *daemon, const struct config *config,
                                struct machine *machine)
{
    machine->scratch = machine->scratch ?: daemon->free_scratch;
    struct sched_settings settings = config_sched_settings(config, machine);
    if (daemon->sched) {
        daemon_tell(daemon, (struct sched_event){ EVENT_MACHINE, .machine = machine });
        daemon_tell(daemon, (struct sched_event){ EVENT_SETTINGS, .settings = &settings });
        policy_reset(daemon->policy);
    } else {
        daemon->sched = sched_new(machine, &settings);
    }
}

static void configure_the_rest(struct daemon *daemon)
{
    roster_free(&daemon->roster);
    daemon->roster = roster_build(&sched_machine(daemon->sched)->quotas);
    configure_enforcer(daemon);
    retention_stir(daemon->sweeper);
    erasure_stir(daemon->erasure);
    if (!daemon->outage.active)
        runners_restart(daemon->runners);
    remotes_configure(daemon->remotes);
}

int daemon_configure_as_before(struct daemon *daemon, struct error *err)
{
    struct machine *machine;
    if (config_build_machine(daemon->config, &daemon->hardware, &machine, err) < 0)
        return error_result(err);
    configure_scheduler(daemon, daemon->config, machine);
    configure_the_rest(daemon);
    return 0;
}

int daemon_configure(struct daemon *daemon, struct error *err)
{
    struct stat file = stat_or_zero(daemon->paths->config);
    AUTO(config_freep) struct config *config = NULL;
    AUTO(identity_free) struct identity policy_identity = { 0 };
    int64_t admin_gid;
    struct machine *machine;
    if (config_load(daemon->paths->config, &config, err) < 0 ||
        daemon_check_trust(config, err) < 0 || daemon_find_admins(config, &admin_gid, err) < 0 ||
        find_policy_user(config, &policy_identity, err) < 0 ||
        config_build_machine(config, &daemon->hardware, &machine, err) < 0)
        return error_set(err, EIO, "%s", err->text); /* no fault of the request at hand */

    bool reloading = daemon->sched != NULL;
    daemon->free_scratch = machine->scratch ? 0 : free_space(config->scratch_dir);
    configure_scheduler(daemon, config, machine);
    config_free(daemon->config);
    daemon->config = TAKE(config);
    daemon->config_file = file;
    daemon->admin_gid = admin_gid;
    identity_free(&daemon->policy_identity);
    daemon->policy_identity = policy_identity;
    policy_identity.groups = NULL;
    configure_the_rest(daemon);
    if (reloading) {
        gpus_reset(daemon->gpus);
        dashboard_restart(daemon->dashboard);
    }
    return 0;
}

bool daemon_config_is_stale(const struct daemon *daemon)
{
    struct stat now = stat_or_zero(daemon->paths->config);
    const struct stat *then = &daemon->config_file;
    return now.st_ino != then->st_ino || now.st_size != then->st_size ||
           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}
