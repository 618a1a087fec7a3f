/* cards.h - machine.gpus, applied to the cards that were discovered. */
#pragma once

#include "config/config.h"

/* Fills in the machine's cards and gpu_problem: real cards in the order discovered, then stand-ins.
 * On failure the machine is still the caller's to free. */
int cards_build(const struct config *config, const struct hardware *hardware,
                struct machine *machine, struct error *err);

/* How many cards this UUID, or start of one, could mean. If just one, *ret is that card. */
size_t cards_find(const struct hardware *hardware, const char *uuid, const struct card **ret);
