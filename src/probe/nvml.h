/* nvml.h - NVIDIA's management library, loaded at run time so that tessel needs no driver.
 *
 * Any call into it can hang or crash on a sick card: use it only in a process that can be lost.
 * To bind another function, add a member to struct nvml and a row to the table in nvml.c. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/strv.h"

enum nvml_code {
    NVML_SUCCESS = 0,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_FUNCTION_NOT_FOUND = 13,
    NVML_GPU_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    NVML_VERSION_MISMATCH = 18,
};

struct nvml_device;

struct nvml_pci {
    char legacy_bus_id[16];
    uint32_t domain, bus, device, device_id, subsystem_id;
    char bus_id[32]; /* "00000000:3B:00.0" */
};

struct nvml_memory {
    uint64_t total, free, used;
};

_Static_assert(sizeof(struct nvml_pci) == 68, "the layout is NVML's");
_Static_assert(sizeof(struct nvml_memory) == 24, "the layout is NVML's");

struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    const char *(*error_string)(int code);
    int (*get_count)(uint32_t *count);
    int (*get_device)(uint32_t index, struct nvml_device **device);
    int (*get_uuid)(struct nvml_device *device, char *text, uint32_t size);
    int (*get_name)(struct nvml_device *device, char *text, uint32_t size);

    /* NULL if the driver lacks them: use NVML_TRY. */
    int (*get_capability)(struct nvml_device *device, int *major, int *minor);
    int (*get_memory)(struct nvml_device *device, struct nvml_memory *memory);
    int (*get_minor)(struct nvml_device *device, uint32_t *minor);
    int (*get_pci)(struct nvml_device *device, struct nvml_pci *pci);
};

#define NVML_TRY(function, ...) ((function) ? (function)(__VA_ARGS__) : NVML_FUNCTION_NOT_FOUND)

/* Loads the library for good, without initialising it, and adds the names of the optional functions
 * that it lacks to `lacking`. ENOENT means that it is not installed. */
int nvml_load(struct nvml *ret, struct strv *lacking, struct error *err);

/* The cause and the fix of a failed call, for the user. The caller frees it. */
char *nvml_explain(const struct nvml *nvml, int code);
