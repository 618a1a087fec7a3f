/* trust.h - may root rely on this file? For anybody else, these accept everything. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/* Fails with EPERM unless only root can change what `info` describes. */
int trust_check(const char *path, const struct stat *info, struct error *err);

/* The same for a path and every folder on the way to it, before and after links are followed. One
 * that does not exist passes, if nobody else could create it. */
int trust_check_path(const char *path, struct error *err);

/* Whether the permissions on the way to a folder let in anybody but root. */
bool folder_is_open_to_others(const char *path);
