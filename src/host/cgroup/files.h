/* files.h - the small text files in a cgroup's folder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text/strv.h"

/* The caller frees it. Empty if it cannot be read. */
NEVER_NULL char *cgroup_read(const char *folder, const char *name);

/* The number after `key` at the start of a line, or with NULL the first; -1 if there is none. */
int64_t cgroup_read_number(const char *folder, const char *name, const char *key);
int64_t cgroup_find_number(const char *text, const char *key);

/* Whether it lists this word. */
bool cgroup_file_has_word(const char *folder, const char *name, const char *word);
bool cgroup_file_exists(const char *folder, const char *name);

/* The error keeps the kernel's code. */
PRINTF_LIKE(4, 5)
int cgroup_write(const char *folder, const char *name, struct error *err, const char *fmt, ...);

/* Gives the cgroups beneath a v2 folder this controller. */
int cgroup_enable(const char *folder, const char *controller, struct error *err);

/* Appends the folder and all beneath it, such as a container runtime makes, deepest first. */
void cgroup_walk(const char *folder, struct strv *out);
