/* request.h - parses and checks the options that `tessel simulate` passes on as --NAME=VALUE. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* What --policy can name: the daemon's own settings, or a baseline. */
enum policy {
    POLICY_DEFAULT,
    /* For a log of jobs. */
    POLICY_FCFS,
    POLICY_EASY,
    POLICY_GREEDY,
    /* For packing. */
    POLICY_FIRST_FIT,
    POLICY_BEST_FIT,
    POLICY_FGD,
    POLICY_COUNT,
};

/* Either `config` or `swf` is set, or `nodes` and `pods` are; the policy suits them. It points into
 * argv. */
struct request {
    const char *swf, *nodes, *pods, *config;
    int64_t since; /* with `config`, for past jobs */
    enum policy policy;
    int64_t seed;
    bool no_limits, as_gpus; /* with `swf` */
    bool json;
};

/* `argv` starts after the program's name. Any failure is bad usage. */
int request_parse(char **argv, struct request *ret, struct error *err);

const char *policy_name(enum policy policy);
