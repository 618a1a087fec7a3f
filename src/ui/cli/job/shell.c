/* Jobs with a terminal of their own. */
#include "ui/cli/cli.h"

int cmd_shell(const struct args *args, struct error *err)
{
    return error_set(err, ENOSYS, "%s", args->command->name);
}

int cmd_attach(const struct args *args, struct error *err)
{
    return error_set(err, ENOSYS, "%s", args->command->name);
}
