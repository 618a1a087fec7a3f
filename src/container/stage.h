/* stage.h - a private folder for what podman mounts into a job's containers. */
#pragma once

#include "container/keeper.h"

/* The caller frees it. For anybody but root, it is in the working directory, the state folder. */
char *stage_path(const char *name);

/* Makes it, and fills in keeper->mounts. */
int stage_prepare(struct keeper *keeper, struct error *err);

/* Never descends into what is mounted there. */
void stage_remove(const char *stage);
