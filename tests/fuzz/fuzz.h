/* fuzz.h - what the fuzz targets share.
 *
 * A target gives its input to parsers, and what they accept to the code that trusts them. It aborts
 * if that breaks a promise; the sanitizers watch for the rest. scripts/fuzz.sh runs the targets
 * under libFuzzer, and ctest replays their seeds. */
#pragma once

#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "base/json/json.h"
#include "model/hardware.h"

/* Each target defines it. A NUL follows the input's `size` bytes, which may hold others. */
void fuzz(const char *input, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a regular file with these bytes, which lasts until the next call but one. */
const char *fuzz_file(const char *data, size_t size);

/* Asserts that `json` can be written, and then read. Consumes it. */
void fuzz_check_json(json_t *json);

/* Eight CPUs, and three cards of which one says little of itself. The caller frees it. */
struct hardware fuzz_hardware(void);
