/* unknown_key.h - what to write in place of a key that a mapping does not have. */
#pragma once

#include "config/setting.h"

/* Appends the fix: the nearest key of `mapping`, and the other sections beneath `root` where `key`
 * is valid, if any. */
void unknown_key_advise(const struct setting *root, const struct setting *mapping, const char *key,
                        struct strbuf *out);
