/* idleness.h - warning and then stopping a job whose cards do nothing, where its project says so.
 */
#pragma once

#include "daemon/core/daemon.h"

/* Starts as { 0 }. */
struct idleness {
    int64_t idle_ms;
    bool warned, stopped;
};

/* For each second in which the use of all the job's cards is known. */
void idleness_note(struct daemon *daemon, int64_t job, struct idleness *idleness, bool busy);

void idleness_explain(const struct daemon *daemon, int64_t job, const struct idleness *idleness,
                      struct reason *ret);
