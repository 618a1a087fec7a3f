/* cdi.h - podman makes a card's device nodes the container user's, whatever the host's modes say.
 */
#pragma once

#include "host/container/keeper.h"

/* Appends podman's options to hide each node in any CDI file that the owner cannot open outside. */
int cdi_list_masks(const struct keeper *keeper, struct strv *out, struct error *err);
