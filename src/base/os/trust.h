/* trust.h - may root rely on this file? For anybody else, these accept everything. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text/strv.h"

/* Fails with EPERM unless only root can change what `info` describes. */
int trust_check(const char *path, const struct stat *info, struct error *err);

/* The same for a path and every folder on the way to it, before and after links are followed. One
 * that does not exist passes, if nobody else could create it. */
int trust_check_path(const char *path, struct error *err);

/* The same for a command's program, and the script that it may interpret. It is to run in `folder`,
 * which ends with a slash. */
int trust_check_command(const struct strv *command, const char *folder, struct error *err);

/* Whether the permissions on the way to a folder let in anybody but root. */
bool folder_is_open_to_others(const char *path);
