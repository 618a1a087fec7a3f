#include "cli/tesseld.h"

#include <unistd.h>

#include "base/paths.h"

int tesseld_exec(const char *mode, const char *config, const char *last, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (program_find("tesseld", &program, err) < 0)
        return error_result(err);
    execl(program, "tesseld", mode, config, last, (char *)NULL);
    return error_set(err, EIO, "cannot run %s: %m", program);
}
