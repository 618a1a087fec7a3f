/* secrets.h - a container's variables as Kubernetes Secrets, since anybody who may list a
 * namespace's pods can read a manifest. */
#pragma once

#include "base/json.h"

/* Whether every release of Kubernetes lets a variable have this name. */
bool secrets_take_name(const char *name);

/* Appends Secrets that hold the "NAME=value"s to `secrets`, and makes the container's `envFrom` and
 * `env` refer to them. They are named after the Job. The last value of a name stands. */
void secrets_add(json_t *secrets, const char *job, const struct strv *variables, json_t *container);

/* Returns a copy that has the Job's labels, and that the cluster deletes with the Job. */
json_t *secret_bind(const json_t *secret, const json_t *job, const char *job_uid);
