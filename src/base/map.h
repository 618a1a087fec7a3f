/* map.h - a hash table of structs, by uthash, which iterates in order of insertion.
 *
 * A struct joins by having a `struct map_entry` as its first member. The map owns neither the
 * struct nor its key, which must stay put while it is in the map. Starts as { 0 }. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <uthash.h>

struct map_entry {
    UT_hash_handle hh;
};

struct map {
    struct map_entry *head;
};

void map_add(struct map *map, void *item, const void *key, size_t key_size);
void map_remove(struct map *map, void *item);
void *map_find(const struct map *map, const void *key, size_t key_size);
size_t map_count(const struct map *map);

static inline void *map_find_id(const struct map *map, int64_t id)
{
    return map_find(map, &id, sizeof id);
}

static inline void *map_first(const struct map *map)
{
    return map->head;
}

static inline void *map_next(const void *item)
{
    return item ? ((const struct map_entry *)item)->hh.next : NULL;
}

/* The body may remove and free `item`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): its arguments are a type and a name */
#define MAP_FOREACH(type, item, map)                                                               \
    for (type *item = map_first(map), *item##_next = map_next(item); item;                         \
         item = item##_next, item##_next = map_next(item))
/* NOLINTEND(bugprone-macro-parentheses) */
