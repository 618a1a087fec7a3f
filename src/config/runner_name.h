/* runner_name.h - what a GitLab runner may be called. The name is also part of files' names. */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"

/* With a job's id and the suffixes, that fits NAME_MAX. */
enum { RUNNER_NAME_MAX_BYTES = 200 };

bool runner_name_is_valid(const char *name);

/* The valid name nearest to any text: the text itself, if that is one and `number` is 1. A higher
 * number is appended. The caller frees it. */
NEVER_NULL char *runner_name_from(const char *text, int number);
