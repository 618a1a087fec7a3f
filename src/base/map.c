#include "base/map.h"

void map_add(struct map *map, void *item, const void *key, size_t key_size)
{
    struct map_entry *entry = item;
    HASH_ADD_KEYPTR(hh, map->head, key, (unsigned)key_size, entry);
}

void map_remove(struct map *map, void *item)
{
    struct map_entry *entry = item;
    HASH_DELETE(hh, map->head, entry);
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
    struct map_entry *entry;
    HASH_FIND(hh, map->head, key, (unsigned)key_size, entry);
    return entry;
}

size_t map_count(const struct map *map)
{
    return HASH_COUNT(map->head);
}
