/* scratch.h - a job's private TMPDIR. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Makes a new folder in `parent`. `ret_path` has PATH_MAX bytes. */
int scratch_make(const char *parent, int64_t job, char *ret_path, struct error *err);

/* Removes it and all in it, once the job's processes are gone. It follows no link and enters no
 * other file system. An empty path means none. */
void scratch_remove(const char *path);
