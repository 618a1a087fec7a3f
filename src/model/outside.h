/* outside.h - a stretch of time in which one person used one card without tessel. */
#pragma once

#include <sys/types.h>

#include "model/card.h"
#include "model/quotas.h"

struct outside_stretch {
    int64_t uid; /* -1 if it cannot be put down to anybody */
    char user[256];
    char project[PROJECT_MAX_BYTES + 1];
    char card[CARD_UUID_SIZE], model[CARD_NAME_SIZE];
    int64_t fraction; /* of WHOLE_CARD, that counts against the user; may be 0 */
    int64_t started_at, ended_at;
    bool going_on; /* then `ended_at` is when it was last seen */
    /* One of its processes. The name is empty if the daemon cannot see it. */
    pid_t pid;
    char process[16];
};

struct outside_stretches {
    struct outside_stretch *items;
    size_t count;
};
