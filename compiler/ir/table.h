/* A hash table in an arena, from byte strings to pointers or numbers. */
#ifndef TVMB_COMPILER_IR_TABLE_H
#define TVMB_COMPILER_IR_TABLE_H

#include "compiler/ir/arena.h"

/* Starts as {0}. */
typedef struct table {
    uint32_t *hashes; /* of each slot's key; 0 where it is free */
    struct table_entry **entries;
    size_t count;
    size_t capacity;
} table;

typedef union table_value {
    void *pointer;
    int64_t number;
} table_value;

/* The key's value, which is zero if the key is absent. */
table_value table_get(const table *map, const void *key, size_t size);
/* The place of the key's value, made zero if the key is new. The key is copied. */
table_value *table_put(arena *memory, table *map, const void *key, size_t size);

#endif
