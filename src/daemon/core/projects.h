/* projects.h - which project a job is charged to. */
#pragma once

#include "daemon/core/request.h"

/* Turns the name that was given, or none, into the project's own; NULL for the default one. Fails
 * with ERANGE if there is no such project, and with EPERM if the caller may not use it. */
int projects_resolve(const struct request *request, char **project, struct error *err);

/* With the job's identity as it is now. Fails with EPERM if its owner has left its project. */
int projects_check_start(const struct daemon *daemon, const struct job_record *job,
                         struct error *err);

/* For a submission that has been queued: appends what its owner should know of its quota. */
void projects_warn(const struct request *request, bool project_given, int64_t last_id,
                   struct strv *out);

/* The project as it is now configured, or else the default one. */
const struct quota_node *projects_find(const struct daemon *daemon, const char *name);
