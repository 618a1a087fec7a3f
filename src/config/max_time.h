/* max_time.h - how long a job may run, by the rules of the machine, its owner, its project and its
 * partition. */
#pragma once

#include "config/config.h"

struct max_time {
    int64_t ms;     /* 0 for no limit */
    char text[800]; /* "a job may run for 4h in the project course (projects.course.max_time)" */
};

/* The tightest of those rules. With a NULL `partition`, no partition's counts: the scheduler keeps
 * such a job out of those that its limit is too long for. */
struct max_time max_time_find(const struct config *config, const struct machine *machine,
                              const struct user_standing *owner, const char *project,
                              const char *partition);
