/* kubernetes.h - the parts of the Kubernetes driver that turn a job into API objects. */
#pragma once

#include "engine/engine.h"

#define MAIN_CONTAINER "job"
#define INSTALLATION_LABEL "tessel/installation"
#define OWNER_LABEL "tessel/owner"

/* kubernetes_manifest.c: sets the `manifest`, a Job, and the `secrets` that it refers to. */
int manifest_write(const struct engine_job *job, struct submission *ret, struct error *err);

/* kubernetes_affinity.c: appends the node selector terms for the job's cards, by the labels of
 * NVIDIA's GPU feature discovery. */
int affinity_list_terms(const struct engine_job *job, json_t *out, struct error *err);

/* kubernetes_secrets.c: a container's variables go in Secrets, since anybody who may list a
 * namespace's pods can read a manifest. */

/* Whether every release of Kubernetes lets a variable have this name. */
bool secrets_take_name(const char *name);

/* Appends Secrets that hold the "NAME=value"s to `secrets`, and makes the container's `envFrom` and
 * `env` refer to them. They are named after the Job. The last value of a name stands. */
void secrets_add(json_t *secrets, const char *job, const struct strv *variables, json_t *container);

/* Returns a copy that has the Job's labels, and that the cluster deletes with the Job. */
json_t *secret_bind(const json_t *secret, const json_t *job, const char *job_uid);
