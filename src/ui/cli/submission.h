/* submission.h - the command line's side of submit/: passing options to it, and printing. */
#pragma once

#include "ui/cli/cli.h"

/* Everything but the context. *ret starts as { 0 }, and is the caller's to free even on failure. */
int submission_read(const struct args *args, struct spec *ret, struct error *err);
/* Refuses what would be lost by sending it to another machine, such as data on stdin. */
int submission_check_before_sending(const struct args *args, struct error *err);
/* The value of an option that describes the job; NULL if it is not given. */
const char *submission_option(const struct args *args, const char *name);
/* The parameters of `edit` and `retry`. */
int submission_read_changes(const struct args *args, json_t **ret, struct error *err);

/* The whole of a --dry-run. */
int submission_forecast(const struct args *args, const struct spec *spec, struct error *err);

/* Prints the warnings in the daemon's reply. */
void submission_warn(const json_t *reply);
/* Says so if --key has led to an earlier job, whose command may be another. */
void submission_tell_repeat(const struct args *args, const json_t *reply);
