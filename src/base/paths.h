/* paths.h - where tessel's configuration, state and programs are. */
#pragma once

#include "base/error.h"

struct paths {
    char *config; /* the file, which need not exist */
    char *state;  /* the folder, which need not exist yet */
};

/* From TESSEL_HOME, else the XDG variables, else the home folder. Both come out absolute, and a
 * relative TESSEL_HOME is made so in the environment. */
int paths_find(struct paths *ret, struct error *err);
void paths_free(struct paths *paths);

/* The path of one of tessel's own programs, such as "tesseld", found relative to this one. The
 * caller frees *ret_path. */
int program_find(const char *name, char **ret_path, struct error *err);
