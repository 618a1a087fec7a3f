/* programs.h - starts tessel's own programs beside the loop, with JSON on their stdin. */
#pragma once

#include "base/os/spawn.h"
#include "daemon/core/daemon.h"
#include "daemon/process/children.h"

/* One that answers and exits, in the state folder; see children_start(). Consumes `question`. */
void program_ask(struct daemon *daemon, char *program, json_t *question, int64_t timeout_ms,
                 child_done_fn *done, void *context);

/* One that serves until a socket is closed. `order` gives its `cwd` and any descriptors beyond
 * stderr, of which the last becomes its end of the socket. Consumes `settings`. Returns the other
 * end, which does not block. */
int program_serve(const char *name, json_t *settings, struct spawn order, pid_t *ret_pid,
                  struct error *err);
