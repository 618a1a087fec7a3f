/* environment.h - the variables of a process in a job on this host. */
#pragma once

#include "host/exec/record.h"
#include "model/launch.h"

/* As launch_environment(), with the mark and the scratch folder that the record gives. */
void job_environment(const struct launch *launch, const struct record *record,
                     const char *state_dir, struct strv *forced, struct strv *defaults);
