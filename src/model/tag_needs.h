/* tag_needs.h - needs that are written as CI tags: cpu=4, mem=16G, gpu=2, gpu-model=3090,
 * gpu-mem=24G. */
#pragma once

#include "base/json/json.h"

/* Gives the member of a job's `needs` that the tag sets, and its value, which is the caller's. Both
 * are NULL for any other tag, such as `docker` or `cpu=arm`. */
int tag_needs_parse(const char *tag, const char **ret_key, json_t **ret_value, struct error *err);
