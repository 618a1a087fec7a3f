/* ci_keep.h - keeping a CI job: tessel-ci runs on the host, and asks for containers. */
#pragma once

#include "host/container/keeper.h"

/* Starts tessel-ci as the owner, and to the shim plays the part of tessel-init. */
int ci_keep(struct keeper *keeper, struct error *err);
