/* strv.h - a growing list of owned strings, NULL-terminated as execve() wants. Starts as { 0 }. */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"

struct strv {
    char **items; /* NULL while the list is empty */
    size_t count;
};

#define AUTO_STRV AUTO(strv_free)

void strv_add(struct strv *list, const char *text);
/* Adds `text` itself, not a copy. */
void strv_add_owned(struct strv *list, char *text);
/* Up to a NULL. */
void strv_add_all(struct strv *list, const char *const *texts);
bool strv_has(const struct strv *list, const char *text);
void strv_free(struct strv *list);
