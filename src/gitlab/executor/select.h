/* select.h - the files that an entry of `artifacts` or `cache` names. */
#pragma once

#include "gitlab/executor/job.h"

/* Appends paths within the working directory, folders before what they hold. Says in the log what
 * names nothing. */
int select_files(struct job *job, const json_t *entry, struct strv *out, struct error *err);
/* The same for a report, which is sent as its files' contents: appends only regular files, each
 * once. A link stands for its target, and fails unless that is within the project. */
int select_report_files(struct job *job, const json_t *entry, struct strv *out, struct error *err);
