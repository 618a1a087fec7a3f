/* courier.h - a process for each accepted job, outside its grant, that sees it through: into
 * tessel's queue, and its log and result back to GitLab. It needs neither the rest of the runner
 * nor, once the job runs, the daemon. Another can take over at any point. */
#pragma once

#include "gitlab/common/journal.h"

/* The journal is open and locked. Removes it at the end. */
void courier_run(const char *name, struct journal *journal);
