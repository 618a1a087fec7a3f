/* kubernetes.h - the parts of the Kubernetes driver that turn a job into API objects. */
#pragma once

#include "backend/engine/engine.h"

#define MAIN_CONTAINER "job"
#define INSTALLATION_LABEL "tessel/installation"
#define OWNER_LABEL "tessel/owner"
/* A Job that is suspended and resumed makes a second pod. So each pod is born with this scheduling
 * gate, and tessel lifts it for only the first. */
#define GATE "tessel/first-pod"

/* kubernetes_manifest.c: sets the `manifest`, a Job, and the `secrets` that it refers to. */
int manifest_write(const struct engine_job *job, struct submission *ret, struct error *err);
/* Returns a copy of a Secret that has the Job's labels, and that is deleted with the Job. */
json_t *secret_bind(const json_t *secret, const json_t *job, const char *job_uid);

/* kubernetes_affinity.c: appends the node selector terms for the job's cards, by the labels of
 * NVIDIA's GPU feature discovery. */
int affinity_list_terms(const struct engine_job *job, json_t *out, struct error *err);
