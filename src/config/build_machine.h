/* build_machine.h - the steps by which config_build_machine() turns the configuration and the
 * discovered hardware into a machine.  */
#pragma once

#include "config/config.h"

/* cards.c: machine.gpus, applied to the cards that were discovered. */

/* Fills in the machine's cards and gpu_problem: real cards in the order discovered, then stand-ins.
 * On failure the machine is still the caller's to free. */
int cards_build(const struct config *config, const struct hardware *hardware,
                struct machine *machine, struct error *err);

/* How many cards this UUID, or start of one, could mean. If just one, *ret is that card. */
size_t cards_find(const struct hardware *hardware, const char *uuid, const struct card **ret);

/* partitions.c: how much each partition gets, and what is left for "default". */

/* A share of the machine, on its way to becoming a node. Owns nothing. */
struct slice {
    const char *name; /* NULL for the whole pool */
    int64_t cpu_milli, mem;
    size_t first_card, n_cards;
};

/* `slices` is zeroed, with room for one more than there are partitions; *ret_count are used, and
 * their CPUs add up to the pool's. With no partitions, the one slice is the pool. Reorders the
 * machine's cards. Names point into `config`. */
int partitions_cut(const struct config *config, const struct slice *pool, struct machine *machine,
                   struct slice *slices, size_t *ret_count, struct error *err);

/* quota_tree.c: the departments and projects as written, turned into the machine's quotas. */

/* The machine must have its nodes, cards and counted resources. */
int quota_tree_build(const struct config *config, struct machine *machine, struct error *err);
