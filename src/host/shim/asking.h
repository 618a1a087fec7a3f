/* asking.h - finding the processes that a warning or a request to stop is about. */
#pragma once

#include "host/shim/request.h"
#include "host/shim/shim.h"

/* With `by_owner`, it reaches only what the job's owner could signal themselves. Returns false, and
 * sends nothing, for a CI job or a container that has not started, whose keeper must be told. */
bool ask_job(struct shim *shim, struct request *request, struct occasion occasion, bool by_owner);
