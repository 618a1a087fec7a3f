/* quota_tree.h - the departments and projects as written, turned into the machine's quotas. */
#pragma once

#include "config/config.h"

/* The machine must have its nodes, cards and counted resources. */
int quota_tree_build(const struct config *config, struct machine *machine, struct error *err);
