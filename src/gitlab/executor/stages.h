/* stages.h - a CI job's stages, in order. */
#pragma once

#include "gitlab/executor/job.h"

/* Leaves job->result NULL if it has succeeded. */
void stages_run(struct job *job);
