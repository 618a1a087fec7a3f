/* digest.h - a 64-bit hash of several values. For caches and guesses, where a collision would
 * cost no more than a worse choice. */
#pragma once

#include <stddef.h>

#include "base/random.h"

static inline uint64_t digest_add(uint64_t digest, int64_t value)
{
    digest ^= (uint64_t)value;
    return random_next(&digest);
}

static inline uint64_t digest_bytes(uint64_t digest, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = digest_add(digest, (unsigned char)bytes[i]);
    return digest;
}
