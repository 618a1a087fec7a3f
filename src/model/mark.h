/* mark.h - the variable that tells the processes of one attempt from all others. */
#pragma once

#include "base/os/process.h"

#define MARK_VARIABLE "TESSEL_JOB_MARK"

/* "TESSEL_JOB_MARK=...", for the attempt that `shim` supervises. The caller frees it. */
char *mark_format(int64_t job, struct process_id shim, const char *state_dir);

/* The running job of this state folder that the caller's environment places it in, or 0. */
int64_t mark_enclosing_job(const char *state_dir);
