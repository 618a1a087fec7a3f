/* tracker.h - one process for each accepted job, which submits it to the daemon and sends its log
 * and result to GitLab. It runs outside the job's grant, so it can report a job that was killed. It
 * keeps all its state in the job's journal, so a new tracker can take over at any point. */
#pragma once

#include "gitlab/common/journal.h"

/* Takes an open, locked journal, and removes the job's folder at the end. */
void tracker_run(const char *name, struct journal *journal);
