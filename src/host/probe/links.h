/* links.h - how well each pair of cards is connected. For tessel-probe only. */
#pragma once

#include "host/probe/nvml.h"
#include "model/card.h"

struct linked_card {
    struct nvml_device *device; /* NULL to leave it out */
    char pci[CARD_PCI_SIZE];
};

/* `cards` is by index. Sends each one's distances to `fd` (see findings.h). */
void links_discover(int fd, const struct nvml *nvml, const struct linked_card *cards, size_t count);
