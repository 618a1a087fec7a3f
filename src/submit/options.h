/* options.h - reading the options of a submission, for the other files of this folder. */
#pragma once

#include "submit/submit.h"

/* Only what the options say. */
int submit_read_options(const struct submit_input *input, struct spec *ret, struct error *err);

/* The last value of the option: "" for a flag, and NULL if it is not given. */
const char *submit_given(const struct submit_input *input, const char *name);

/* The list of --each or --commands. Appends the file's lines ("-": stdin), trimmed, but for blank
 * ones and, with `skip_comments`, those that start with #. Fails if none is left. */
int sweep_read_list(const char *path, bool skip_comments, struct strv *out, struct error *err);
