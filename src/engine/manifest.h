/* manifest.h - a job as a Kubernetes Job. */
#pragma once

#include "engine/engine.h"

#define MAIN_CONTAINER "job"
#define INSTALLATION_LABEL "tessel/installation"
#define OWNER_LABEL "tessel/owner"

/* Sets the `manifest` and the `secrets` that it refers to. */
int manifest_write(const struct parcel *parcel, struct submission *ret, struct error *err);

/* affinity.c: the node selector terms for the job's cards, by the labels of NVIDIA's GPU feature
 * discovery. */
int affinity_list_terms(const struct parcel *parcel, json_t *out, struct error *err);
