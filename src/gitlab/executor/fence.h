/* fence.h - keeps a personal daemon's host scripts from what is its user's.
 *
 * Such scripts have that user's id, so permissions cannot keep the runner's tokens from them. They
 * run in a user and a mount namespace instead, where those files are covered. From there the kernel
 * also refuses them the memory and the open files of the user's other processes. */
#pragma once

#include "gitlab/executor/job.h"

/* For this process and all that it starts, if the runner has a `fence`: the paths to `hide`, and a
 * `home` for scripts. Returns false after job_fail(). */
bool fence_raise(struct job *job);
