/* A stand-in for libnvidia-ml.so.1, as strict as the real one about initialisation, handles and
 * buffers. It shares no declaration with tessel's binding, so that a mistake there shows.
 *
 * Copy it to a folder, put that in LD_LIBRARY_PATH, and write fake-nvml.conf beside it: see
 * nvml_conf.h. A crash is SIGABRT. Building with WITHOUT_PCI, WITHOUT_UUID or WITHOUT_PROCESSES
 * leaves that function out. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "nvml_conf.h"

enum {
    SUCCESS = 0,
    UNINITIALISED = 1,
    BAD_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    BUFFER_TOO_SMALL = 7,
    TIMEOUT = 10
};
enum { XID_EVENT = 0x8, LINKS = 18 };

struct pci {
    char legacy[16];
    uint32_t domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct memory {
    uint64_t total, free, used;
};

struct process_entry {
    uint32_t pid;
    uint64_t mem;
    uint32_t gpu_instance, compute_instance;
};

struct sample {
    uint32_t pid;
    uint64_t time_us;
    uint32_t sm, mem, encoder, decoder;
};

struct event {
    const struct device *device;
    uint64_t type, data;
    uint32_t gpu_instance, compute_instance;
};

struct event_set {
    int card, seen; /* how many Xids had been written */
};

/* Which card a handle is, and which of its instances or -1. */
struct place {
    int card, instance;
};

static struct conf conf;
static int n_inits; /* less the shutdowns */

static int suffer(int effect)
{
    if (effect == HANG)
        for (;;)
            pause();
    if (effect == CRASH) {
        prctl(PR_SET_DUMPABLE, 0); /* leave no core file */
        abort();
    }
    return effect;
}

static int apply_faults(const char *function, int index)
{
    for (const struct fault *fault = conf.faults; fault < conf.faults + conf.n_faults; fault++)
        if ((strcmp(fault->function, function) == 0 || strcmp(fault->function, "all") == 0) &&
            (fault->index == ALL || fault->index == index))
            return suffer(fault->effect);
    return SUCCESS;
}

static int check_call(const char *function, int index, bool arguments_valid)
{
    if (!n_inits)
        return UNINITIALISED;
    conf_read(&conf);
    return arguments_valid ? apply_faults(function, index) : BAD_ARGUMENT;
}

/* Card -1 for a handle that this library never gave out. */
static struct place place_of(const struct device *device)
{
    for (int card = 0; card < conf.n_cards; card++)
        for (int instance = -1; instance < INSTANCES_MAX; instance++)
            if (device ==
                (instance < 0 ? &conf.cards[card].whole : &conf.cards[card].instances[instance]))
                return (struct place){ card, instance };
    return (struct place){ -1, -1 };
}

static const struct card *card_of(const struct device *device)
{
    return &conf.cards[place_of(device).card];
}

static int check_any(const char *function, const struct device *device, bool outputs_given)
{
    int index = place_of(device).card;
    return check_call(function, index, index >= 0 && outputs_given);
}

static int check_whole(const char *function, const struct device *device, bool outputs_given)
{
    return check_any(function, device, outputs_given && place_of(device).instance < 0);
}

static int check_without_mig(const char *function, const struct device *device, bool outputs_given)
{
    return check_any(function, device, outputs_given)
               ?: card_of(device)->mig ? NOT_SUPPORTED
                                       : SUCCESS;
}

static int give_text(const char *text, char *buffer, uint32_t size)
{
    if (strlen(text) >= size)
        return BUFFER_TOO_SMALL;
    /* The whole buffer, so that a caller who overstates its size is caught. */
    strncpy(buffer, text, size);
    return SUCCESS;
}

int nvmlInit_v2(void)
{
    conf_read(&conf);
    int code = apply_faults(__func__, ALL);
    n_inits += code == SUCCESS;
    return code;
}

int nvmlShutdown(void)
{
    int code = check_call(__func__, ALL, true);
    n_inits -= code == SUCCESS;
    return code;
}

const char *nvmlErrorString(int code)
{
    return code == SUCCESS ? "success" : "stand-in failure";
}

int nvmlDeviceGetCount_v2(uint32_t *count)
{
    int code = check_call(__func__, ALL, count != NULL);
    if (code == SUCCESS)
        *count = (uint32_t)conf.n_cards;
    return code;
}

int nvmlDeviceGetHandleByIndex_v2(uint32_t index, struct device **device)
{
    int code = check_call(__func__, (int)index, device && index < (uint32_t)conf.n_cards);
    if (code == SUCCESS)
        *device = &conf.cards[index].whole;
    return code;
}

#ifndef WITHOUT_UUID
int nvmlDeviceGetUUID(const struct device *device, char *buffer, uint32_t size)
{
    int code = check_any(__func__, device, buffer != NULL), instance = place_of(device).instance;
    if (code != SUCCESS)
        return code;
    char uuid[96];
    snprintf(uuid, sizeof uuid, "%s-fa4e%04x-%04x-4000-8000-0123456789ab",
             instance < 0 ? "GPU" : "MIG", card_of(device)->serial, instance + 1);
    return give_text(uuid, buffer, size);
}
#endif

int nvmlDeviceGetName(const struct device *device, char *buffer, uint32_t size)
{
    return check_any(__func__, device, buffer != NULL) ?: give_text(device->name, buffer, size);
}

int nvmlDeviceGetCudaComputeCapability(const struct device *device, int *major, int *minor)
{
    int code = check_whole(__func__, device, major && minor);
    if (code == SUCCESS) {
        *major = card_of(device)->major;
        *minor = card_of(device)->minor;
    }
    return code;
}

static bool runs_on(const struct process *process, const struct device *device)
{
    return process->card == place_of(device).card && process->instance == place_of(device).instance;
}

int nvmlDeviceGetMemoryInfo(const struct device *device, struct memory *memory)
{
    int code = check_any(__func__, device, memory != NULL);
    if (code != SUCCESS)
        return code;
    uint64_t total = (uint64_t)device->mib << 20, used = total / 64; /* the driver's own */
    for (int i = 0; i < conf.n_processes; i++)
        used += runs_on(&conf.processes[i], device) ? (uint64_t)conf.processes[i].mib << 20 : 0;
    *memory = (struct memory){ .total = total, .free = total - used, .used = used };
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(const struct device *device, uint32_t *minor)
{
    int code = check_whole(__func__, device, minor != NULL);
    if (code == SUCCESS)
        *minor = (uint32_t)((place_of(device).card + 1) % conf.n_cards);
    return code;
}

static void write_pci(unsigned bus, unsigned slot, struct pci *pci)
{
    *pci = (struct pci){ .bus = bus, .device = slot, .device_id = 0x10DE };
    snprintf(pci->legacy, sizeof pci->legacy, "0000:%02X:%02X.0", (uint8_t)bus, (uint8_t)slot);
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:%02X.0", bus, slot);
}

#ifndef WITHOUT_PCI
int nvmlDeviceGetPciInfo_v3(const struct device *device, struct pci *pci)
{
    int code = check_whole(__func__, device, pci != NULL);
    if (code == SUCCESS)
        write_pci(card_of(device)->bus, card_of(device)->slot, pci);
    return code;
}
#endif

int nvmlDeviceGetUtilizationRates(const struct device *device, uint32_t rates[2])
{
    int code = check_without_mig(__func__, device, rates != NULL);
    if (code == SUCCESS) {
        rates[0] = card_of(device)->busy;
        rates[1] = 1;
    }
    return code;
}

static int list_processes(const struct device *device, bool computes, uint32_t *count,
                          struct process_entry *list)
{
    static int grown;
    uint32_t room = list ? *count : 0;
    grown = grown < conf.growing ? grown + 1 : 0;
    *count = grown ? room + 1 : 0;
    for (const struct process *it = conf.processes;
         !grown && it < conf.processes + conf.n_processes; it++)
        if (it->computes == computes && runs_on(it, device) && (*count)++ < room)
            list[*count - 1] =
                (struct process_entry){ it->pid, (uint64_t)it->mib << 20, UINT32_MAX, UINT32_MAX };
    return *count > room ? BUFFER_TOO_SMALL : SUCCESS;
}

#ifndef WITHOUT_PROCESSES
int nvmlDeviceGetComputeRunningProcesses_v2(const struct device *device, uint32_t *count,
                                            struct process_entry *list)
{
    return check_any(__func__, device, count != NULL) ?: list_processes(device, true, count, list);
}
#endif

int nvmlDeviceGetGraphicsRunningProcesses_v2(const struct device *device, uint32_t *count,
                                             struct process_entry *list)
{
    return check_any(__func__, device, count != NULL) ?: list_processes(device, false, count, list);
}

int nvmlDeviceGetProcessUtilization(const struct device *device, struct sample *list,
                                    uint32_t *count, uint64_t since_us)
{
    int code = check_without_mig(__func__, device, count != NULL);
    if (code != SUCCESS)
        return code;
    uint32_t room = list ? *count : 0;
    *count = 0;
    for (const struct process *it = conf.processes; it < conf.processes + conf.n_processes; it++)
        if (it->percent && runs_on(it, device) && (*count)++ < room)
            list[*count - 1] =
                (struct sample){ .pid = it->pid, .time_us = since_us + 1, .sm = it->percent };
    return !*count ? NOT_FOUND : *count > room ? BUFFER_TOO_SMALL : SUCCESS;
}

int nvmlDeviceGetMigMode(const struct device *device, uint32_t *current, uint32_t *pending)
{
    int code = check_whole(__func__, device, current && pending)
                   ?: card_of(device)->mig ? SUCCESS
                                           : NOT_SUPPORTED;
    if (code == SUCCESS)
        *current = *pending = 1;
    return code;
}

int nvmlDeviceGetMaxMigDeviceCount(const struct device *device, uint32_t *count)
{
    int code = check_whole(__func__, device, count != NULL);
    if (code == SUCCESS)
        *count = card_of(device)->mig ? INSTANCES_MAX : 0;
    return code;
}

int nvmlDeviceGetMigDeviceHandleByIndex(const struct device *device, uint32_t index,
                                        const struct device **instance)
{
    int code = check_whole(__func__, device, instance && index < INSTANCES_MAX)
                   ?: card_of(device)->instances[index].exists ? SUCCESS
                                                               : NOT_FOUND;
    if (code == SUCCESS)
        *instance = &card_of(device)->instances[index];
    return code;
}

int nvmlDeviceGetGpuInstanceId(const struct device *device, uint32_t *id)
{
    int code = check_any(__func__, device, id && place_of(device).instance >= 0);
    if (code == SUCCESS)
        *id = (uint32_t)place_of(device).instance + 1;
    return code;
}

int nvmlDeviceGetComputeInstanceId(const struct device *device, uint32_t *id)
{
    int code = check_any(__func__, device, id && place_of(device).instance >= 0);
    if (code == SUCCESS)
        *id = 0;
    return code;
}

/* False if the card has no such link. */
static bool find_peer(int card, uint32_t link, int *ret)
{
    for (const struct pair *it = conf.links; it < conf.links + conf.n_links; it++) {
        if (it->a != card && it->b != card)
            continue;
        *ret = it->a == card ? it->b : it->a;
        if (link < (uint32_t)it->figure)
            return true;
        link -= (uint32_t)it->figure;
    }
    return false;
}

int nvmlDeviceGetNvLinkState(const struct device *device, uint32_t link, int *on)
{
    int peer, code = check_whole(__func__, device, on && link < LINKS);
    if (code == SUCCESS && !find_peer(place_of(device).card, link, &peer))
        return NOT_SUPPORTED;
    if (code == SUCCESS)
        *on = 1;
    return code;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const struct device *device, uint32_t link, struct pci *pci)
{
    int peer = SWITCH, code = check_whole(__func__, device, pci && link < LINKS);
    if (code == SUCCESS && !find_peer(place_of(device).card, link, &peer))
        return NOT_SUPPORTED;
    if (code == SUCCESS)
        write_pci(peer == SWITCH ? 0xFF : conf.cards[peer].bus,
                  peer == SWITCH ? 0 : conf.cards[peer].slot, pci);
    return code;
}

int nvmlDeviceGetTopologyCommonAncestor(const struct device *first, const struct device *second,
                                        int *level)
{
    int a = place_of(first).card, b = place_of(second).card;
    int code = check_whole(__func__, first, level && b >= 0);
    if (code == SUCCESS)
        *level = 50;
    for (const struct pair *it = conf.nears; code == SUCCESS && it < conf.nears + conf.n_nears;
         it++)
        if ((it->a == a && it->b == b) || (it->a == b && it->b == a))
            *level = it->figure;
    return code;
}

int nvmlEventSetCreate(struct event_set **set)
{
    static struct event_set only = { .card = -1 };
    int code = check_call(__func__, ALL, set != NULL);
    if (code == SUCCESS)
        *set = &only;
    return code;
}

/* Like a card with no ECC. */
int nvmlDeviceRegisterEvents(const struct device *device, uint64_t mask, struct event_set *set)
{
    int code = check_whole(__func__, device, set != NULL)
                   ?: mask == XID_EVENT ? SUCCESS
                                        : NOT_SUPPORTED;
    if (code == SUCCESS)
        *set = (struct event_set){ place_of(device).card, conf.n_xids };
    return code;
}

int nvmlEventSetWait_v2(struct event_set *set, struct event *event, uint32_t ms)
{
    int code = check_call(__func__, set ? set->card : ALL, set && event);
    while (code == SUCCESS && set->seen < conf.n_xids) {
        const struct pair *xid = &conf.xids[set->seen++];
        if (xid->a != set->card)
            continue;
        *event = (struct event){ &conf.cards[xid->a].whole, XID_EVENT, (uint64_t)xid->figure,
                                 xid->b < 0 ? UINT32_MAX : (uint32_t)xid->b + 1, UINT32_MAX };
        return SUCCESS;
    }
    usleep(ms * 1000);
    return code ?: TIMEOUT;
}
