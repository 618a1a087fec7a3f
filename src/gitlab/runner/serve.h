/* serve.h - `tessel-gitlab serve`, as the daemon starts it: see exec/ci.h.
 *
 * It opens the tokens' files, gives up root, and then only forks: a poller for each runner, and a
 * courier for each job that has none. */
#pragma once

#include "base/error.h"

int gitlab_serve(struct error *err);
