/* birth.h - making the first process of a submitted job. */
#pragma once

#include "host/shim/shim.h"

/* As a starter's start(). `output` is from child_open_output(). */
int birth_give(struct shim *shim, int output, struct error *err);
