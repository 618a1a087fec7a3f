#include "backend/shim_spawn.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "exec/record.h"

int shim_spawner_init(struct shim_spawner *ret, const char *state_dir, struct error *err)
{
    *ret =
        (struct shim_spawner){ .state_dir = xstrdup(state_dir), .log = log_open(state_dir, err) };
    return ret->log < 0 ? ret->log : program_find("tessel-shim", &ret->program, err);
}

void shim_spawner_free(struct shim_spawner *spawner)
{
    if (spawner->state_dir)
        drop_fd(&spawner->log);
    free(spawner->program);
    free(spawner->state_dir);
}

/* Returns 0 or an errno value, as posix_spawn() does. */
static int spawn_with(const struct shim_spawner *spawner, const struct shim_order *order, int input)
{
    /* No move may overwrite a later one's source, and the client's could be any number. */
    AUTO_CLOSE int client =
        order->client < 0 ? -1 : fcntl(order->client, F_DUPFD_CLOEXEC, SHIM_CLIENT_FD + 1);
    if (order->client >= 0 && client < 0)
        return errno;
    posix_spawn_file_actions_t moves;
    posix_spawn_file_actions_init(&moves);
    posix_spawn_file_actions_adddup2(&moves, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&moves, spawner->log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&moves, spawner->log, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&moves, order->control, SHIM_CONTROL_FD);
    if (client >= 0)
        posix_spawn_file_actions_adddup2(&moves, client, SHIM_CLIENT_FD);

    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t settings;
    posix_spawnattr_init(&settings);
    posix_spawnattr_setsigdefault(&settings, &all);
    posix_spawnattr_setsigmask(&settings, &all);
    posix_spawnattr_setflags(&settings,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

    AUTO_FREE char *job = xasprintf("%" PRId64, order->job);
    const char *argv[] = {
        "tessel-shim", order->mode, spawner->state_dir, job, order->record, NULL
    };
    pid_t pid;
    int result = posix_spawn(&pid, spawner->program, &moves, &settings, (char **)argv, environ);
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&moves);
    return result;
}

int shim_spawn(const struct shim_spawner *spawner, const struct shim_order *order,
               struct error *err)
{
    AUTO_JSON json_t *launch = order->launch ? launch_to_json(order->launch) : json_null();
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write(&text, launch, JSON_COMPACT);
    AUTO_CLOSE int input = file_in_memory(&text);
    int cause = input < 0 ? -input : spawn_with(spawner, order, input);
    if (cause)
        return error_set(err, EIO, "cannot start %s: %s", spawner->program, strerror(cause));
    return 0;
}
