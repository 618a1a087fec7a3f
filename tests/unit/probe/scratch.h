/* scratch.h - a temporary folder of made-up files. Any failure fails the test. */
#pragma once

#include <stddef.h>

/* Replaces the folder with an empty one and returns its path. The last is removed at exit. */
const char *scratch_reset(void);

/* `name` is relative to the folder, and its parents are created. */
void scratch_write(const char *name, const char *text);
void scratch_copy(const char *name, const char *source);
