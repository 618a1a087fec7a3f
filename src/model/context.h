/* context.h - what a command inherits from the shell that it is typed into. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "base/json/json.h"

struct context {
    struct strv env;
    mode_t umask;
    int nice;
    sigset_t ignored, blocked;
    struct rlimit limits[RLIM_NLIMITS];
    bool has_limit[RLIM_NLIMITS];
};

/* "nofile" for RLIMIT_NOFILE; NULL for one that tessel does not know. */
const char *context_limit_name(int resource);

json_t *context_to_json(const struct context *context);
/* *ret is the caller's to free even on failure. */
int context_from_json(const json_t *json, struct context *ret, struct error *err);
void context_free(struct context *context);

/* Against shell patterns, up to a NULL. */
bool name_matches_any(const char *name, const char *const *patterns);
/* Whether a "NAME=value" describes the host's files outside `cwd`, and would hide an image's. */
bool variable_is_about_the_host(const char *variable, const char *cwd);
