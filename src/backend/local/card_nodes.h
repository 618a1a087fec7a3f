/* card_nodes.h - which device nodes belong to which cards. */
#pragma once

#include "host/cgroup/cgroup.h"
#include "model/grant.h"
#include "model/machine.h"

/* A node may be listed for several cards: MIG instances share their card's. */
struct card_node {
    char uuid[CARD_UUID_SIZE]; /* empty for a node that no known card has */
    struct device device;      /* its minor is -1 if unknown */
};

struct card_nodes {
    struct card_node *items;
    size_t count;
};

/* `root` goes before every path: "" for the real machine. The caller frees the items of each. */
struct card_nodes card_nodes_list(const char *root, const struct hardware *hardware,
                                  const struct machine *machine);
struct devices card_nodes_forbidden(const struct card_nodes *nodes, const struct grant *grant);
