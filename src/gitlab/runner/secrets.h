/* secrets.h - a runner's tokens and private variables, and what it tells GitLab of itself. */
#pragma once

#include "base/json/json.h"
#include "base/text/text.h"
#include "gitlab/common/http.h"

enum { TOKEN_MAX_BYTES = 65536 }; /* of what is searched for one */

/* Whether a token's file would give it back as it is. */
bool token_is_plain(const char *token);
/* The first word outside # comments; the caller frees it. ENODATA if there is none. */
int token_find(const char *name, struct text_lines *lines, char **ret, struct error *err);

/* Call it before giving up root. Refuses a file that others could read, or `ci_user`, unless -1. */
int token_open(const char *path, int64_t ci_user, struct error *err);
/* token_find() on the file, which is read afresh; NULL if that fails. */
char *token_read(int file);
/* Overwrites the file in place, since the runner cannot reach its folder. */
bool token_replace(int file, const char *token);

/* Adds the text of the `ca_file`, if any, as `ca`. */
int runner_load_ca(json_t *runner, struct error *err);

/* Returns an id that all runners of one state folder on one machine share. The caller frees it. */
char *runner_system_id(const char *state);
/* This machine's architecture, as GitLab and registries name it. */
const char *runner_architecture(void);
/* The body of a runner's call. */
json_t *runner_introduce(const json_t *runner, const char *token, const char *system_id);

/* A runner's variables that not everybody may read: NAME=VALUE on each line.
 * A value in double quotes is a JSON string. */

/* Adds those of its `environment_file`, if any, to its `environment`. */
int environment_file_load(json_t *runner, struct error *err);
/* Makes a private file of a list of NAME=VALUE. */
int environment_file_save(const char *path, const json_t *variables, struct error *err);
/* Whether it is NAME=VALUE, with a name that would be read back as it is. */
bool environment_file_can_hold(const char *entry);
