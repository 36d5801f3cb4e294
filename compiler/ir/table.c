/* Open addressing with linear probing, kept at most half full. The hashes lie apart from the
 * entries, so that probing and growing stay in the cache when a table is large. */
#include "compiler/ir/table.h"

#include "kernels/base/hash.h"

#include <string.h>

typedef struct table_entry {
    table_value value;
    size_t size;
    char key[];
} table_entry;

static uint32_t hash_of(const void *key, size_t size)
{
    return (uint32_t)XXH64(key, size, 0) | 1U << 31;
}

static bool has_key(const table_entry *entry, const void *key, size_t size)
{
    return entry->size == size && (!size || memcmp(entry->key, key, size) == 0);
}

/* The key's slot, or the free one where it belongs. */
static size_t find(const table *map, const void *key, size_t size, uint32_t hash)
{
    size_t mask = map->capacity - 1;
    size_t slot = hash & mask;
    while (map->hashes[slot] &&
           (map->hashes[slot] != hash || !has_key(map->entries[slot], key, size)))
        slot = (slot + 1) & mask;
    return slot;
}

static void grow(arena *memory, table *map)
{
    table larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 8};
    larger.hashes = ARENA_NEW(memory, uint32_t, larger.capacity);
    larger.entries = ARENA_NEW(memory, table_entry *, larger.capacity);
    size_t mask = larger.capacity - 1;
    for (size_t i = 0; i < map->capacity; i++) {
        if (!map->hashes[i])
            continue;
        size_t slot = map->hashes[i] & mask;
        while (larger.hashes[slot])
            slot = (slot + 1) & mask;
        larger.hashes[slot] = map->hashes[i];
        larger.entries[slot] = map->entries[i];
    }
    *map = larger;
}

table_value table_get(const table *map, const void *key, size_t size)
{
    if (!map->count)
        return (table_value){.number = 0};
    size_t slot = find(map, key, size, hash_of(key, size));
    return map->hashes[slot] ? map->entries[slot]->value : (table_value){.number = 0};
}

table_value *table_put(arena *memory, table *map, const void *key, size_t size)
{
    if (2 * (map->count + 1) > map->capacity)
        grow(memory, map);

    uint32_t hash = hash_of(key, size);
    size_t slot = find(map, key, size, hash);
    if (!map->hashes[slot]) {
        table_entry *entry = arena_allocate(memory, sizeof *entry + size, 1);
        entry->size = size;
        if (size)
            memcpy(entry->key, key, size);
        map->hashes[slot] = hash;
        map->entries[slot] = entry;
        map->count++;
    }
    return &map->entries[slot]->value;
}
