/* free_memory.h - how much more memory programs could take before the kernel kills one. */
#pragma once

#include <stdint.h>

/* The least that the machine and this process's cgroups have left, counting caches as free and swap
 * not at all; INT64_MAX if nothing says. `root` goes before every path: "" for the real machine. */
int64_t free_memory(const char *root);
