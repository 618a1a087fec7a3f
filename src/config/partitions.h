/* partitions.h - how much of the pool each partition gets, and what is left for "default". */
#pragma once

#include "config/config.h"
#include "config/slice.h"

/* `slices` is zeroed, with room for one more than there are partitions; *ret_count are used, and
 * their CPUs add up to the pool's. With no partitions, the one slice is the pool. Reorders the
 * machine's cards. Names point into `config`. */
int partitions_cut(const struct config *config, const struct slice *pool, struct machine *machine,
                   struct slice *slices, size_t *ret_count, struct error *err);
