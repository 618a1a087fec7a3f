/* token.h - tokens' files, and what a runner tells GitLab of itself. */
#pragma once

#include "pipeline/http.h"

enum { TOKEN_MAX_BYTES = 65536 }; /* of what is searched for one */

/* The first word outside # comments; the caller frees it. NULL if there is none, or if it cannot be
 * a token, as when the text is UTF-16. A NUL follows its `size` bytes. */
char *token_find(const char *text, size_t size);

/* While still privileged. Refuses a file that the CI user, unless that is -1, or others could read.
 */
int token_open(const char *path, int64_t ci_user, struct error *err);
/* token_find() on the file, which is read afresh. */
char *token_read(int file);
/* In place, since the folder is out of reach. */
bool token_replace(int file, const char *token);

/* Adds the text of the `ca_file`, if any, as `ca`. */
int runner_load_ca(json_t *runner, struct error *err);

/* The same for every runner of one state folder on one machine. The caller frees it. */
char *runner_system_id(const char *state);
/* The body of a runner's call. */
json_t *runner_introduce(const json_t *runner, const char *token, const char *system_id);
