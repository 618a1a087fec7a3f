/* paths.h - where tessel's configuration, state and programs are. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define SYSTEM_CONFIG_DIR "/etc/tessel"
#define SYSTEM_STATE_DIR "/var/lib/tessel"
#define SYSTEM_RUN_DIR "/run/tessel"

struct paths {
    char *config; /* the file, which need not exist */
    char *state;  /* the folder, which need not exist yet */
};

/* From TESSEL_HOME; else the system service's, if there is one; else from the XDG variables or the
 * home folder. Both come out absolute, and a relative TESSEL_HOME is made so in the environment. */
int paths_find(struct paths *ret, struct error *err);
/* The user's own configuration, even where there is a system service; NULL with no home. The
 * caller frees it. */
char *paths_personal_config(void);
bool paths_are_system(const struct paths *paths);
const char *paths_socket_folder(const struct paths *paths);
void paths_free(struct paths *paths);

/* The path of one of tessel's own programs, such as "tesseld", found relative to this one. The
 * caller frees *ret_path. */
int program_find(const char *name, char **ret_path, struct error *err);
