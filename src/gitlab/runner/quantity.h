/* quantity.h - Kubernetes' quantities: "2", "500m", "1.5Gi", "1e9". */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Gives the quantity times `scale`, rounded up. */
int quantity_parse(const char *text, int64_t scale, int64_t max, int64_t *ret, struct error *err);
