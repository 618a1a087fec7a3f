#include "ui/cli/machine/handover.h"

#include <unistd.h>

#include "base/os/paths.h"

int hand_over(const char *const *argv, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (program_find(argv[0], &program, err) < 0)
        return error_result(err);
    execv(program, (char *const *)argv);
    return error_set(err, EIO, "cannot run %s: %m", program);
}
