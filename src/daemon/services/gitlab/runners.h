/* runners.h - keeping tessel-gitlab running, and what its connections may do.
 *
 * It is unprivileged, and comes in by a socket in its private folder. Each connection there says
 * which runner it serves, and then acts as that runner's user. What a job's containers may do is
 * taken from the configuration here, never from the connection. */
#pragma once

#include "daemon/core/request.h"

extern const struct service runners_service;

/* Makes a submission with `gitlab` into a CI job, if the connection serves a runner. */
int runner_complete_spec(const struct request *request, struct spec *spec, struct error *err);

/* setup.c: adds to a runner's settings its `identity`, `home` and folders, or else a `problem`. */
void runner_set_up(const struct daemon *daemon, const json_t *all, json_t *runner);
