#include "base/os/crash.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

void crash_point(const char *point)
{
    static const char *wanted;
    if (!wanted)
        wanted = getenv("TESSEL_CRASH_AT") ?: "";
    if (strcmp(wanted, point) == 0)
        raise(SIGKILL);
}
