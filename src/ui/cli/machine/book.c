/* Making, listing and removing bookings. */
#include "ui/cli/cli.h"

int cmd_book(const struct args *args, struct error *err)
{
    return error_set(err, ENOSYS, "%s", args->command->name);
}
