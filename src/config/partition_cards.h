/* partition_cards.h - which partition each card belongs to. */
#pragma once

#include "config/config.h"
#include "config/slice.h"

/* Orders the machine's cards by partition, and gives each slice its run of them. `slices` has one
 * for each partition and a last one for the cards that none takes. Within a run, order is kept. */
int partition_cards(const struct config *config, struct machine *machine, struct slice *slices,
                    struct error *err);
