#include "daemon/services/budgets.h"

const struct service budgets_service = { .name = "budgets" };
