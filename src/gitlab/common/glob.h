/* glob.h - patterns of paths: * ? [...] {a,b} within a name, and ** across names. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text/strv.h"

enum { GLOB_NAMES_MAX = 62, GLOBS_MAX = 10000 };

/* A pattern without braces, split at its slashes. */
struct glob {
    struct strv names;
};

struct globs {
    struct glob *items;
    size_t count;
};

/* Appends a pattern for each choice that the braces give. */
int globs_add(struct globs *globs, const char *pattern, struct error *err);
void globs_free(struct globs *globs);

enum glob_fit {
    GLOB_NO,
    GLOB_BELOW, /* something beneath that folder could match */
    GLOB_YES,
};

/* Returns the best match of any of the patterns. */
enum glob_fit globs_fit(const struct globs *globs, const char *path);
