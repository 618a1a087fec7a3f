/* route.h - decides where a command runs: by -H, TESSEL_HOST, and ids such as gpu2:42. */
#pragma once

#include "ui/cli/cli.h"

/* Runs it here or elsewhere, and returns as a command does. It may change *args. */
int route_command(struct args *args, struct error *err);

/* For main(), before anything else. If ssh has started this process as the far end of -H, this
 * returns in a child, with the words after `tessel` that were sent. Otherwise it gives `words`. */
char **route_receive(char **words);
