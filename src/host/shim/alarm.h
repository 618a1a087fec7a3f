/* alarm.h - only SIGKILL ends a shim, so `pkill tessel` and a shutdown lose no outcome.
 *
 * SIGSTOP holds it until a second after it was due to wake, so no limit lapses: the kernel itself
 * then sends it SIGCONT. */
#pragma once

#include <stdbool.h>

void alarm_resist_signals(void);

/* Before a sleep of this long, which the alarm then does not disturb. */
void alarm_put_off(int sleep_ms);
