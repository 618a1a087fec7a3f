/* handover.h - replaces this process with another of tessel's programs. */
#pragma once

#include "base/error.h"

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* argv[0] names the program. Returns only on failure. */
int hand_over(const char *const *argv, struct error *err);
