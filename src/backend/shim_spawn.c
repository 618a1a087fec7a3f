#include "backend/shim_spawn.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/spawn.h"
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

static pid_t spawn_with(const struct shim_spawner *spawner, const struct shim_order *order,
                        int input)
{
    AUTO_FREE char *job = xasprintf("%" PRId64, order->job);
    return spawn(&(struct spawn){
        .program = spawner->program,
        .argv = (const char *[]){ "tessel-shim", order->mode, spawner->state_dir, job,
                                  order->record, NULL },
        .env = environ,
        .fds = { input, spawner->log, spawner->log, [SHIM_CONTROL_FD] = order->control,
                 [SHIM_CLIENT_FD] = order->client },
        .n_fds = SHIM_CLIENT_FD + 1,
        .own_session = true,
        .block_signals = true,
    });
}

int shim_spawn(const struct shim_spawner *spawner, const struct shim_order *order,
               struct error *err)
{
    AUTO_JSON json_t *launch = order->launch ? launch_to_json(order->launch) : json_null();
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write(&text, launch, JSON_COMPACT);
    AUTO_CLOSE int input = file_in_memory(&text);
    pid_t pid = input < 0 ? input : spawn_with(spawner, order, input);
    if (pid < 0)
        return error_set(err, EIO, "cannot start %s: %s", spawner->program, strerror(-pid));
    return 0;
}
