#include "host/probe/nvidia.h"

#include <stdio.h>
#include <string.h>

#include "base/os/file.h"
#include "host/probe/findings.h"
#include "host/probe/links.h"
#include "host/probe/nvml.h"

/* Returns an NVML code, and leaves the property as it was unless that is success. */
typedef int property_reader(const struct nvml *nvml, struct nvml_device *device, struct card *card);

static int read_name(const struct nvml *nvml, struct nvml_device *device, struct card *card)
{
    char name[CARD_NAME_SIZE] = "";
    int code = nvml->get_name(device, name, sizeof name);
    if (code == NVML_SUCCESS)
        snprintf(card->name, sizeof card->name, "%s", name);
    return code;
}

static int read_capability(const struct nvml *nvml, struct nvml_device *device, struct card *card)
{
    int major = 0, minor = 0;
    int code = NVML_TRY(nvml->get_capability, device, &major, &minor);
    if (code == NVML_SUCCESS) {
        card->capability_major = major;
        card->capability_minor = minor;
    }
    return code;
}

static int read_memory(const struct nvml *nvml, struct nvml_device *device, struct card *card)
{
    struct nvml_memory memory = { 0 };
    int code = NVML_TRY(nvml->get_memory, device, &memory);
    if (code == NVML_SUCCESS)
        card->mem = (int64_t)memory.total;
    return code;
}

static int read_minor(const struct nvml *nvml, struct nvml_device *device, struct card *card)
{
    uint32_t minor = 0;
    int code = NVML_TRY(nvml->get_minor, device, &minor);
    if (code == NVML_SUCCESS)
        card->minor = (int)minor;
    return code;
}

static int read_pci(const struct nvml *nvml, struct nvml_device *device, struct card *card)
{
    struct nvml_pci pci = { 0 };
    int code = NVML_TRY(nvml->get_pci, device, &pci);
    if (code == NVML_SUCCESS)
        nvml_pci_address(&pci, card->pci);
    return code;
}

/* A property that the card or the driver does not have stays unknown. Any other failure means that
 * the card is not fit for jobs. */
static int read_properties(const struct nvml *nvml, struct nvml_device *device, struct card *card)
{
    static property_reader *const readers[] = {
        read_name, read_capability, read_minor, read_pci, read_memory,
    };
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        int code = readers[i](nvml, device, card);
        if (code != NVML_SUCCESS && code != NVML_NOT_SUPPORTED && code != NVML_FUNCTION_NOT_FOUND)
            return code;
    }
    return NVML_SUCCESS;
}

static void read_numa_node(struct card *card)
{
    AUTO_FREE char *path = xasprintf("/sys/bus/pci/devices/%s/numa_node", card->pci);
    AUTO_STRBUF struct strbuf text = { 0 };
    if (*card->pci && file_read(path, 32, &text) == 0 && text.length)
        card->numa = (int)strtol(text.data, NULL, 10);
}

static int read_instance(const struct nvml *nvml, struct nvml_instance instance, struct card *card)
{
    uint32_t gpu_instance = 0, compute_instance = 0;
    memcpy(card->parent, card->uuid, sizeof card->parent);
    card->mig_index = (int)instance.index;
    int code = nvml->get_uuid(instance.device, card->uuid, sizeof card->uuid);
    code = code ?: read_name(nvml, instance.device, card);
    code = code ?: read_memory(nvml, instance.device, card);
    code = code ?: NVML_TRY(nvml->get_gpu_instance, instance.device, &gpu_instance);
    code = code ?: NVML_TRY(nvml->get_compute_instance, instance.device, &compute_instance);
    card->gpu_instance = (int)gpu_instance;
    card->compute_instance = (int)compute_instance;
    return code;
}

static void send_card_or_problem(int fd, const struct nvml *nvml, const struct card *card, int code)
{
    if (code == NVML_GPU_LOST || code == NVML_RESET_REQUIRED)
        findings_send_lost(fd, card->index);
    AUTO_FREE char *problem = code == NVML_SUCCESS ? NULL : nvml_explain(nvml, code);
    if (problem)
        findings_send_card_problem(fd, card->index, problem);
    else
        findings_send_card(fd, card);
}

/* A card in MIG mode runs nothing itself. Returns whether it is in that mode. */
static bool discover_instances(int fd, const struct nvml *nvml, struct nvml_device *device,
                               const struct card *whole)
{
    AUTO_FREE struct nvml_instance *instances = NULL;
    size_t count = 0;
    if (!nvml_list_instances(nvml, device, &instances, &count))
        return false;
    if (!count)
        findings_send_card_problem(fd, whole->index,
                                   "MIG is on, with no instances; make some with `nvidia-smi mig "
                                   "-cgi PROFILE -C`, then restart tessel's daemon");
    for (size_t i = 0; i < count; i++) {
        struct card card = *whole;
        send_card_or_problem(fd, nvml, &card, read_instance(nvml, instances[i], &card));
    }
    return true;
}

/* Fills in *ret if it is a whole card, fit for jobs. */
static void discover_card(int fd, const struct nvml *nvml, int index, struct linked_card *ret)
{
    findings_send_reading(fd, index);
    struct card card = { .index = index, .name = "unknown", .minor = -1, .numa = -1 };
    struct nvml_device *device = NULL;
    int code = nvml->get_device((uint32_t)index, &device);
    code = code ?: nvml->get_uuid(device, card.uuid, sizeof card.uuid);
    code = code ?: read_properties(nvml, device, &card);
    read_numa_node(&card);
    /* In MIG mode, some drivers deny the whole card's memory to all but root. */
    if (*card.uuid && (code == NVML_SUCCESS || code == NVML_NO_PERMISSION) &&
        discover_instances(fd, nvml, device, &card))
        return;
    send_card_or_problem(fd, nvml, &card, code);
    ret->device = code == NVML_SUCCESS ? device : NULL;
    memcpy(ret->pci, card.pci, sizeof ret->pci);
}

static bool is_listed(char *const *numbers, uint32_t index)
{
    while (*numbers && strtoul(*numbers, NULL, 10) != index)
        numbers++;
    return *numbers;
}

static int discover_cards(int fd, const struct nvml *nvml, char *const *skipped)
{
    findings_send_step(fd, "opening the NVIDIA driver");
    int code = nvml->init();
    if (code != NVML_SUCCESS)
        return code;
    uint32_t count = 0;
    code = nvml->get_count(&count);
    count = code == NVML_SUCCESS ? MIN(count, CARDS_MAX) : 0;
    AUTO_FREE struct linked_card *cards = xcalloc(count, sizeof *cards);
    for (uint32_t i = 0; i < count; i++)
        if (!is_listed(skipped, i))
            discover_card(fd, nvml, (int)i, &cards[i]);
    links_discover(fd, nvml, cards, count);
    findings_send_step(fd, "closing the NVIDIA driver");
    nvml->shutdown();
    return code;
}

static void send_lacking(int fd, const struct strv *lacking)
{
    AUTO_STRBUF struct strbuf names = { 0 };
    for (size_t i = 0; i < lacking->count; i++) {
        strbuf_separate(&names, ", ");
        strbuf_puts(&names, lacking->items[i]);
    }
    AUTO_FREE char *problem =
        xasprintf("the NVIDIA library lacks %s, so some facts about the cards are unknown; "
                  "upgrade the driver, then restart tessel's daemon",
                  strbuf_text(&names));
    findings_send_problem(fd, problem);
}

void nvidia_discover(int fd, char *const *skipped)
{
    findings_send_step(fd, "loading the NVIDIA library");
    struct nvml nvml;
    struct error err;
    AUTO_STRV struct strv lacking = { 0 };
    if (nvml_load(&nvml, &lacking, &err) < 0) {
        if (err.code != ENOENT)
            findings_send_problem(fd, err.text);
        return;
    }
    if (lacking.count)
        send_lacking(fd, &lacking);
    int code = discover_cards(fd, &nvml, skipped);
    if (code != NVML_SUCCESS) {
        AUTO_FREE char *problem = nvml_explain(&nvml, code);
        findings_send_problem(fd, problem);
    }
}
