/* environment_file.h - a runner's variables that not everybody may read: NAME=VALUE on each line.
 * A value in double quotes is a JSON string. */
#pragma once

#include "base/json/json.h"

/* Adds those of its `environment_file`, if any, to its `environment`. */
int environment_file_load(json_t *runner, struct error *err);
/* Makes a private file of a list of NAME=VALUE. */
int environment_file_save(const char *path, const json_t *variables, struct error *err);
/* Whether it is NAME=VALUE, with a name that would be read back as it is. */
bool environment_file_can_hold(const char *entry);
