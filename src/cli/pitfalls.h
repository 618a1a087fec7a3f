/* pitfalls.h - commands that work when typed, but would do nothing or fail later as submitted jobs.
 */
#pragma once

#include "cli/cli.h"
#include "model/spec.h"

/* Fails with EINVAL, and what to type instead. */
int pitfalls_check(const struct args *args, const struct spec *spec, struct error *err);
