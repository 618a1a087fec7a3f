#include "daemon/services/outside/outside_use.h"

const struct service outside_use_service = { .name = "outside_use" };
