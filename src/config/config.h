/* config.h - the configuration file, checked, and the machine that it describes. */
#pragma once

#include <stdio.h>

#include "model/hardware.h"
#include "model/needs.h"

enum enforcement { ENFORCEMENT_AUTO, ENFORCEMENT_ADVISORY };
enum gpu_ids { GPU_IDS_UUID, GPU_IDS_INDEX };

struct config {
    char *path;
    bool found; /* whether the file exists */
    struct needs_defaults defaults;
    enum enforcement enforcement;
    enum gpu_ids gpu_ids;
    int64_t kill_after_ms; /* from SIGTERM to SIGKILL, when a job is cancelled or out of time */
};

/* A missing file gives the defaults. A mistake is EINVAL, as "PATH:LINE: cause; fix". */
int config_load(const char *path, struct config **ret, struct error *err);

/* What was discovered, overridden by what the configuration declares, less the reserve. */
int config_build_machine(const struct config *config, const struct hardware *hardware,
                         struct machine **ret, struct error *err);

/* Every setting in force, defaults and discovered values included. The YAML is a valid
 * configuration for the same machine; in the JSON, sizes are bytes and spans are seconds. */
json_t *config_to_json(const struct config *config, const struct hardware *hardware);
void config_write_yaml(const struct config *config, const struct hardware *hardware, FILE *out);

/* Takes NULL. */
void config_free(struct config *config);

static inline void config_freep(struct config **config)
{
    config_free(*config);
}
