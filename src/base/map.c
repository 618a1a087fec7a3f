#include "base/map.h"

/* Ids come in a row, so as their own hash they spread evenly and keep memory access in order. */
static unsigned hash_key(const void *key, size_t size)
{
    uint64_t id;
    unsigned hash;
    if (size == sizeof id) {
        memcpy(&id, key, sizeof id);
        return (unsigned)(id ^ id >> 32);
    }
    HASH_VALUE(key, (unsigned)size, hash);
    return hash;
}

void map_add(struct map *map, void *item, const void *key, size_t key_size)
{
    struct map_entry *entry = item;
    unsigned hash = hash_key(key, key_size);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->head, key, (unsigned)key_size, hash, entry);
}

void map_remove(struct map *map, void *item)
{
    struct map_entry *entry = item;
    HASH_DELETE(hh, map->head, entry);
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
    struct map_entry *entry;
    unsigned hash = hash_key(key, key_size);
    HASH_FIND_BYHASHVALUE(hh, map->head, key, (unsigned)key_size, hash, entry);
    return entry;
}

size_t map_count(const struct map *map)
{
    return HASH_COUNT(map->head);
}
