/* serve.h - `tessel-gitlab serve`, which the daemon starts: see exec/ci.h. It opens the token
 * files, gives up root, and then only forks: a poller for each runner, and a tracker for each
 * job. */
#pragma once

#include "base/error.h"

int gitlab_serve(struct error *err);
