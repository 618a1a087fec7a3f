/* select.h - the files that an entry of `artifacts` or `cache` names. */
#pragma once

#include "gitlab/executor/job.h"

/* Appends paths within the working directory, folders before what they hold. Says in the log what
 * names nothing. */
int select_files(struct job *job, const json_t *entry, struct strv *out, struct error *err);
