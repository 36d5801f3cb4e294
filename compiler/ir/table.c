/* Open addressing with linear probing, kept at most half full. */
#include "compiler/ir/table.h"

#include "kernels/base/hash.h"

#include <string.h>

struct table_entry {
    const void *key; /* NULL where free */
    size_t size;
    uint64_t hash;
    table_value value;
};

/* The key's entry, or the free one where it belongs. */
static struct table_entry *find(const table *map, const void *key, size_t size, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct table_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key)
            return entry;
        if (entry->hash == hash && entry->size == size && (!size || !memcmp(entry->key, key, size)))
            return entry;
    }
}

static void grow(arena *memory, table *map)
{
    table larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    larger.entries = ARENA_NEW(memory, struct table_entry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const struct table_entry *entry = &map->entries[i];
        if (entry->key)
            *find(&larger, entry->key, entry->size, entry->hash) = *entry;
    }
    *map = larger;
}

table_value table_get(const table *map, const void *key, size_t size)
{
    if (!map->count)
        return (table_value){.number = 0};
    return find(map, key, size, XXH64(key, size, 0))->value;
}

table_value *table_put(arena *memory, table *map, const void *key, size_t size)
{
    if (2 * (map->count + 1) > map->capacity)
        grow(memory, map);

    uint64_t hash = XXH64(key, size, 0);
    struct table_entry *entry = find(map, key, size, hash);
    if (!entry->key) {
        *entry = (struct table_entry){arena_copy(memory, key, size), size, hash};
        map->count++;
    }
    return &entry->value;
}
