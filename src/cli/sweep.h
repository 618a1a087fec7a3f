/* sweep.h - the lists of --each and --commands. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Appends the file's lines ("-": stdin), trimmed, but for blank ones and, with `skip_comments`,
 * those that start with #. Fails if none is left. */
int sweep_read_list(const char *path, bool skip_comments, struct strv *out, struct error *err);
