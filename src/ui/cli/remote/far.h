/* far.h - the end of -H that ssh starts on the other machine. */
#pragma once

#include "base/json/json.h"

/* Reads a request from stdin, and forks. Only the child returns, with the request, and with
 * descriptors that lead to the user's. The parent carries those, and exits when the child has. */
json_t *far_serve(void);
