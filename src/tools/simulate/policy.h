/* policy.h - what --policy can name: the daemon's own settings, or a baseline. */
#pragma once

enum policy {
    POLICY_DEFAULT,
    /* For a log of jobs. */
    POLICY_FCFS,
    POLICY_EASY,
    /* For packing. */
    POLICY_FIRST_FIT,
    POLICY_BEST_FIT,
    POLICY_FGD,
    POLICY_COUNT,
};
