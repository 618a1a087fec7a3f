#include "backend/local/card_nodes.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "host/cgroup/files.h"

/* The two minors above the cards' are the driver's own, which every job needs. */
enum { NVIDIA_MAJOR = 195, CARD_MINOR_MAX = 253 };

static bool same_device(struct device a, struct device b)
{
    return a.major == b.major && a.minor == b.minor;
}

static void add_node(struct card_nodes *nodes, const char *uuid, struct device device)
{
    struct card_node node = { .device = device };
    snprintf(node.uuid, sizeof node.uuid, "%s", uuid);
    APPEND(nodes->items, nodes->count) = node;
}

static void add_if_unclaimed(struct card_nodes *nodes, const char *uuid, int minor)
{
    struct device device = { NVIDIA_MAJOR, minor };
    for (size_t i = 0; i < nodes->count; i++)
        if (same_device(nodes->items[i].device, device))
            return;
    if (minor <= CARD_MINOR_MAX)
        add_node(nodes, uuid, device);
}

static int find_caps_major(const char *root)
{
    AUTO_FREE char *devices = cgroup_read(root, "proc/devices");
    const char *at = strstr(devices, " nvidia-caps\n");
    while (at && at > devices && at[-1] != '\n')
        at--;
    return at ? (int)strtol(at, NULL, 10) : -1;
}

/* An instance is opened through two more nodes: its GPU instance's, and its compute instance's. */
static void add_instance_nodes(const char *root, struct card_nodes *nodes, const struct card *card)
{
    int major = find_caps_major(root);
    AUTO_FREE char *minors = cgroup_read(root, "proc/driver/nvidia-caps/mig-minors");
    AUTO_FREE char *outer = xasprintf("gpu%d/gi%d/access", card->minor, card->gpu_instance);
    AUTO_FREE char *inner = xasprintf("gpu%d/gi%d/ci%d/access", card->minor, card->gpu_instance,
                                      card->compute_instance);
    const int64_t found[] = { cgroup_find_number(minors, outer),
                              cgroup_find_number(minors, inner) };
    for (size_t i = 0; i < COUNT_OF(found); i++)
        if (major >= 0 && found[i] >= 0)
            add_node(nodes, card->uuid, (struct device){ major, (int)found[i] });
}

/* Cards that the configuration leaves out, or that discovery missed, are no job's either. A
 * stand-in has the minor of its number, unless a real card does. */
struct card_nodes card_nodes_list(const char *root, const struct hardware *hardware,
                                  const struct machine *machine)
{
    struct card_nodes nodes = { 0 };
    for (const struct card *card = hardware->cards; card != hardware->cards + hardware->n_cards;
         card++) {
        add_node(&nodes, card->uuid, (struct device){ NVIDIA_MAJOR, card->minor });
        if (*card->parent)
            add_instance_nodes(root, &nodes, card);
    }
    for (size_t i = 0; i < machine->n_cards; i++)
        if (machine->cards[i].stand_in)
            add_if_unclaimed(&nodes, machine->cards[i].uuid, machine->cards[i].index);
    AUTO_FREE char *pattern = xasprintf("%s/dev/nvidia[0-9]*", root);
    glob_t found = { 0 };
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat info;
        if (stat(found.gl_pathv[i], &info) == 0 && major(info.st_rdev) == NVIDIA_MAJOR)
            add_if_unclaimed(&nodes, "", (int)minor(info.st_rdev));
    }
    globfree(&found);
    return nodes;
}

static bool holds_card(const struct grant *grant, const char *uuid)
{
    for (size_t i = 0; i < grant->n_cards; i++)
        if (strcmp(grant->cards[i].uuid, uuid) == 0)
            return true;
    return false;
}

/* A card whose minor is unknown may be any node that no other card claims. */
static bool may_open(const struct card_nodes *nodes, const struct grant *grant,
                     const struct card_node *node)
{
    for (const struct card_node *own = nodes->items; own != nodes->items + nodes->count; own++)
        if ((same_device(own->device, node->device) || (own->device.minor < 0 && !*node->uuid)) &&
            holds_card(grant, own->uuid))
            return true;
    return false;
}

struct devices card_nodes_forbidden(const struct card_nodes *nodes, const struct grant *grant)
{
    struct devices devices = { 0 };
    for (const struct card_node *node = nodes->items; node != nodes->items + nodes->count; node++)
        if (node->device.minor >= 0 && !may_open(nodes, grant, node))
            APPEND(devices.items, devices.count) = node->device;
    return devices;
}
