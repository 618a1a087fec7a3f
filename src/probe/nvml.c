#include "probe/nvml.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libnvidia-ml.so.1"

/* The suffixes matter: a name without its own resolves too, but to an older ABI. */
static const struct symbol {
    const char *name;
    size_t offset;
    enum { REQUIRED, OPTIONAL } need;
} symbols[] = {
    { "nvmlInit_v2", offsetof(struct nvml, init), REQUIRED },
    { "nvmlShutdown", offsetof(struct nvml, shutdown), REQUIRED },
    { "nvmlErrorString", offsetof(struct nvml, error_string), REQUIRED },
    { "nvmlDeviceGetCount_v2", offsetof(struct nvml, get_count), REQUIRED },
    { "nvmlDeviceGetHandleByIndex_v2", offsetof(struct nvml, get_device), REQUIRED },
    { "nvmlDeviceGetUUID", offsetof(struct nvml, get_uuid), REQUIRED },
    { "nvmlDeviceGetName", offsetof(struct nvml, get_name), REQUIRED },
    { "nvmlDeviceGetCudaComputeCapability", offsetof(struct nvml, get_capability), OPTIONAL },
    { "nvmlDeviceGetMemoryInfo", offsetof(struct nvml, get_memory), OPTIONAL },
    { "nvmlDeviceGetMinorNumber", offsetof(struct nvml, get_minor), OPTIONAL },
    { "nvmlDeviceGetPciInfo_v3", offsetof(struct nvml, get_pci), OPTIONAL },
};

static const struct explanation {
    enum nvml_code code;
    const char *cause, *fix;
} explanations[] = {
    { NVML_NO_PERMISSION, "the NVIDIA driver denies access",
      "let this user, and its cgroup or container, open /dev/nvidia*" },
    { NVML_DRIVER_NOT_LOADED, "the NVIDIA driver is not loaded",
      "load it with `modprobe nvidia` or reinstall it" },
    { NVML_GPU_LOST, "the NVIDIA driver has lost contact with the hardware",
      "look for Xid errors in `dmesg` and reboot" },
    { NVML_RESET_REQUIRED, "the NVIDIA driver asks for a reset", "run `nvidia-smi --gpu-reset`" },
    { NVML_VERSION_MISMATCH,
      "the NVIDIA library and kernel module differ in version, as after a driver upgrade",
      "reboot or reload the module" },
};

/* Only dlerror()'s text tells a library that is absent from one that is broken. */
static int explain_load_failure(const char *reason, struct error *err)
{
    if (strstr(reason, LIBRARY) && strstr(reason, strerror(ENOENT)))
        return error_set(err, ENOENT, LIBRARY " is not installed");
    return error_set(err, ELIBBAD,
                     "cannot load the NVIDIA library (%s); reinstall the driver, then restart "
                     "tessel's daemon",
                     reason);
}

int nvml_load(struct nvml *ret, struct strv *lacking, struct error *err)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return explain_load_failure(dlerror(), err);

    struct nvml nvml = { 0 };
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        const struct symbol *symbol = &symbols[i];
        void *function = dlsym(library, symbol->name);
        if (!function && symbol->need == REQUIRED)
            return error_set(err, ELIBBAD,
                             "the NVIDIA library lacks %s, so no card can be found; upgrade the "
                             "driver, then restart tessel's daemon",
                             symbol->name);
        if (!function)
            strv_add(lacking, symbol->name);
        memcpy((char *)&nvml + symbol->offset, &function, sizeof function);
    }
    *ret = nvml;
    return 0;
}

char *nvml_explain(const struct nvml *nvml, int code)
{
    for (size_t i = 0; i < COUNT_OF(explanations); i++)
        if ((int)explanations[i].code == code)
            return xasprintf("%s (NVML error %d); %s, then restart tessel's daemon",
                             explanations[i].cause, code, explanations[i].fix);
    return xasprintf("the NVIDIA driver reports \"%s\" (NVML error %d); get `nvidia-smi` to work, "
                     "then restart tessel's daemon",
                     nvml->error_string(code), code);
}
