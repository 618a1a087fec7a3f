#include "daemon/services/hooks/hooks.h"

const struct service hooks_service = { .name = "hooks" };
