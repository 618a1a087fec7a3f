/* sample.h - reading a card's use and health. For tessel-probe only: any call can hang or crash. */
#pragma once

#include "host/probe/nvml.h"
#include "host/probe/report.h"

/* The card, or one of its MIG instances. */
struct sampled_part {
    struct nvml_device *device;
    char uuid[CARD_UUID_SIZE];
    uint32_t gpu_instance;
    struct finding finding; /* from events, which come only once */
};

struct sampler {
    struct nvml nvml;
    struct nvml_device *device;
    void *events; /* NULL if the driver has none */
    struct finding finding;
    struct sampled_part *parts;
    size_t n_parts;
};

/* Tries the card at `index` first. False, and why in its finding, if it cannot be sampled. */
bool sampler_open(struct sampler *sampler, const char *uuid, uint32_t index);
struct report sampler_read(struct sampler *sampler);
