/* birth.h - making the first process of a submitted job. */
#pragma once

#include "shim/shim.h"

/* As a starter's start(). `output` is -1 for a job with a file of its own. */
int birth_give(struct shim *shim, int output, struct error *err);
