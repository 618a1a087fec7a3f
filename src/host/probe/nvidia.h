/* nvidia.h - finding and watching NVIDIA's cards. For tessel-probe only: it can hang or crash in
 * the driver. */
#pragma once

#include <stdint.h>

/* nvidia.c */

/* Sends each card or problem to `fd` as it is found (see findings.h). A machine without the
 * driver's library has neither. `skipped` lists, up to a NULL, the indexes of cards not to touch.
 */
void nvidia_discover(int fd, char *const *skipped);

/* watch.c: `tessel-probe watch UUID INDEX`: samples one card each second, until its stdin closes.
 *
 * It exits after lasting trouble with the driver, since a fresh process may fare better. */

/* Writes reports to `fd`: see report.h. */
_Noreturn void watch_card(int fd, const char *uuid, uint32_t index);
