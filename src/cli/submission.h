/* submission.h - the command line of `run` or `submit`, as a spec. */
#pragma once

#include "cli/cli.h"
#include "model/spec.h"

/* Everything but the context. *ret starts as { 0 }, and is the caller's to free even on failure. */
int submission_read(const struct args *args, struct spec *ret, struct error *err);
/* Only what the options say. */
int submission_read_options(const struct args *args, struct spec *ret, struct error *err);

/* The whole of a --dry-run. */
int submission_forecast(const struct args *args, const struct spec *spec, struct error *err);

/* Prints the warnings in the reply to one. */
void submission_warn(const json_t *reply);
