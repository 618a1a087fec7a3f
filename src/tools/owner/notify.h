/* notify.h - runs one `--notify` command as its job's owner, and outlives the daemon to do so.
 *
 * A marker file is locked while the command runs, and is no longer empty once it has. So a later
 * daemon may ask for the same notice again, and it still runs once. */
#pragma once

#include "base/json/json.h"

/* The question has the `marker`, the `job`, its `user`, `owner`, `cwd` and `context`, the
 * `login_groups`, the `line` of shell and its `input`. A command that fails is logged, and counts
 * as run. Fails if it is to be asked again later. */
int notify(const json_t *question, struct error *err);
