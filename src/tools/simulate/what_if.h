/* what_if.h - each project's waits, for the same past jobs under two configurations. */
#pragma once

#include "tools/simulate/request.h"

/* Prints them. */
int what_if(const struct request *request, struct error *err);
