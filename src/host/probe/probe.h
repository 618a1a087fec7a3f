/* probe.h - discover this host's CPUs, memory and GPUs.
 *
 * The work happens in the program tessel-probe, so that hwloc and the GPU driver are never loaded
 * into the caller, and a driver call that hangs or crashes cannot take the caller with it. */
#pragma once

#include "model/hardware.h"

/* How long discovery may make no progress: a GPU driver can take many seconds to wake. */
enum { PROBE_TIMEOUT_MS = 30000 };

/* Blocks until the probe is done or has made no progress for `timeout_ms`. Trouble with GPUs is no
 * failure: it leaves cards out and sets gpu_problem. */
int probe_hardware(int64_t timeout_ms, struct hardware *ret, struct error *err);
