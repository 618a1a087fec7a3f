/* setup.h - `tessel gitlab register`, `import` and `status`. */
#pragma once

#include "base/json/json.h"

/* `asked` has each option by its name, as text, or for --class a list; and the `words` after the
 * action. */
typedef int setup_fn(const json_t *asked, struct error *err);
setup_fn setup_register, setup_import, setup_status;

/* setup_save.c */

/* Fails if the configuration cannot be changed, before anything is asked of GitLab. */
int setup_check_writable(struct error *err);

/* Adds these entries of `gitlab` to the configuration, and has the daemon take them up. Each
 * runner's `token` becomes a file, and its `name` one that is not taken. */
int setup_save(json_t *servers, struct error *err);
/* Whether a configured runner has that token. */
bool setup_has_token(const char *token);
/* Whether the configuration would take that value for a server's key. */
bool setup_accepts(const char *key, const json_t *value);
