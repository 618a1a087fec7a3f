/* nvidia.h - find NVIDIA's cards. For tessel-probe only: it can hang or crash in the driver. */
#pragma once

/* Sends each card or problem to `fd` as it is found (see findings.h). A machine without the
 * driver's library has neither. `skipped` lists, up to a NULL, the indexes of cards not to touch.
 */
void nvidia_discover(int fd, char *const *skipped);
