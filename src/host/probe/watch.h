/* watch.h - `tessel-probe watch UUID INDEX`: samples one card each second, until its stdin closes.
 *
 * It exits after lasting trouble with the driver, since a fresh process may fare better. */
#pragma once

#include <stdint.h>

/* Writes reports to `fd`: see report.h. */
_Noreturn void watch_card(int fd, const char *uuid, uint32_t index);
