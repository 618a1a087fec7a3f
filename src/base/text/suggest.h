/* suggest.h - "did you mean": the valid word nearest to a mistyped one.
 *
 *     struct suggestion near = { .typed = word };
 *     for (each valid name) suggestion_consider(&near, name);
 *     if (suggestion_is_close(&near)) ... near.best ... */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *best; /* the nearest so far, however far; points into the caller's words */
    size_t cost;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);

/* Whether `best` is near enough to be what was meant. */
bool suggestion_is_close(const struct suggestion *suggestion);
