#include "host/probe/links.h"

#include <string.h>

#include "host/probe/findings.h"

/* Fills the card's row: how many NVLinks lead to each card, and last to a switch. */
static void count_links(const struct nvml *nvml, const struct linked_card *cards, size_t count,
                        size_t from, int *row)
{
    for (uint32_t link = 0; link < NVML_LINKS; link++) {
        int on = 0;
        struct nvml_pci peer = { 0 };
        char address[CARD_PCI_SIZE] = "";
        if (NVML_TRY(nvml->get_link_state, cards[from].device, link, &on) != NVML_SUCCESS || !on)
            continue;
        if (NVML_TRY(nvml->get_link_peer, cards[from].device, link, &peer) == NVML_SUCCESS)
            nvml_pci_address(&peer, address);
        size_t to = 0;
        while (to < count && !(*address && strcmp(cards[to].pci, address) == 0))
            to++;
        row[to]++;
    }
}

static int distance(const struct nvml *nvml, struct nvml_device *a, struct nvml_device *b,
                    int links)
{
    int level;
    if (links)
        return MAX(0, NVML_LINKS - links);
    if (!b || a == b || NVML_TRY(nvml->get_common_ancestor, a, b, &level) != NVML_SUCCESS)
        return DISTANCE_UNKNOWN;
    return DISTANCE_PCI + level;
}

void links_discover(int fd, const struct nvml *nvml, const struct linked_card *cards, size_t count)
{
    if (count < 3) /* there is nothing to choose */
        return;
    findings_send_step(fd, "reading how the cards are connected");
    size_t width = count + 1;
    AUTO_FREE int *links = xcalloc(count * width, sizeof *links);
    AUTO_FREE int *distances = xcalloc(count, sizeof *distances);
    for (size_t a = 0; a < count; a++)
        if (cards[a].device)
            count_links(nvml, cards, count, a, links + a * width);
    for (size_t a = 0; a < count; a++) {
        for (size_t b = 0; cards[a].device && b < count; b++) {
            int by_switch = MIN(links[a * width + count], links[b * width + count]);
            distances[b] =
                distance(nvml, cards[a].device, cards[b].device, links[a * width + b] + by_switch);
        }
        if (cards[a].device)
            findings_send_distances(fd, (int)a, distances, count);
    }
}
