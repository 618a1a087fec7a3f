/* fits.h - the first-fit and best-fit baselines. Both put a share on the tightest card that has
 * room, and need no context. They expect cards of unknown memory, all alike within a node. */
#pragma once

#include "model/sched_settings.h"

placement_fn place_first_fit, place_best_fit;
