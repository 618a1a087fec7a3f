/* metrics.h - the daemon's `metrics`, in Prometheus's text format. Pure. */
#pragma once

#include "base/json/json.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

void metrics_write(struct strbuf *out, const json_t *figures);
