/* request.h - the words that `tessel simulate` passes on, checked: --NAME=VALUE, and flags. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "tools/simulate/policy.h"

/* Either `config` or `swf` is set, or `nodes` and `pods` are; the policy suits them. It points into
 * argv. */
struct request {
    const char *swf, *nodes, *pods, *config;
    int64_t since; /* with `config`, for past jobs */
    enum policy policy;
    int64_t seed;
    bool json;
};

/* `argv` starts after the program's name. Any failure is bad usage. */
int request_parse(char **argv, struct request *ret, struct error *err);

const char *policy_name(enum policy policy);
