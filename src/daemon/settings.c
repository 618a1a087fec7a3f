/* The configuration in force. */
#include <sys/statvfs.h>

#include "daemon/policy.h"

static int64_t free_space(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 ? (int64_t)(disk.f_bavail * disk.f_frsize) : 0;
}

static struct stat stat_config(const struct daemon *daemon)
{
    struct stat info;
    return stat(daemon->paths->config, &info) == 0 ? info : (struct stat){ 0 };
}

int daemon_configure(struct daemon *daemon, struct error *err)
{
    struct stat file = stat_config(daemon);
    AUTO(config_freep) struct config *config = NULL;
    struct machine *machine;
    if (config_load(daemon->paths->config, &config, err) < 0 ||
        config_build_machine(config, &daemon->hardware, &machine, err) < 0)
        return error_set(err, EIO, "%s", err->text); /* no fault of the request at hand */

    if (!machine->scratch)
        machine->scratch = free_space(config->scratch_dir);
    struct sched_settings settings = { .timing = config->timing,
                                       .picks_needed = config->policy.command.count > 0 };
    if (daemon->sched) {
        daemon_tell(daemon, (struct sched_event){ EVENT_MACHINE, .machine = machine });
        daemon_tell(daemon, (struct sched_event){ EVENT_SETTINGS, .settings = &settings });
        policy_reset(daemon->policy);
    } else {
        daemon->sched = sched_new(machine, &settings);
    }
    config_free(daemon->config);
    daemon->config = TAKE(config);
    daemon->config_file = file;
    return 0;
}

bool daemon_config_is_stale(const struct daemon *daemon)
{
    struct stat now = stat_config(daemon);
    const struct stat *then = &daemon->config_file;
    return now.st_ino != then->st_ino || now.st_size != then->st_size ||
           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}
