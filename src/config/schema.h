/* schema.h - every key of the configuration file. Defaults, reading, advice on unknown keys, JSON,
 * YAML and freeing all follow from these rows. */
#pragma once

#include "config/setting.h"

/* Its owner is a struct config. */
extern const struct setting config_schema;
