/* Lists of tensors. A list keeps its capacity when it is emptied. */
#ifndef TVMB_VM_LIST_H
#define TVMB_VM_LIST_H

#include "vm/value.h"

/* Starts as {0}. */
typedef struct tensor_list {
    tensor_value *items;
    int64_t length;
    int64_t capacity;
    unsigned needed_in; /* as for storage */
} tensor_list;

void list_clear(tensor_list *list, memory_pool *pool);
/* Also gives up the capacity. */
void list_free(tensor_list *list, memory_pool *pool);
bool list_is_unneeded(const tensor_list *list, const memory_pool *pool);
/* Gives an empty list resident room for `length` items. */
TVMB_MUST_USE tvmb_status list_prepare(tensor_list *list, int64_t length, memory_pool *pool);

TVMB_MUST_USE tvmb_status list_copy(tensor_list *to, const tensor_list *from, memory_pool *pool);
TVMB_MUST_USE tvmb_status list_get(const tensor_list *list, int64_t position, tensor_value *item,
                                   memory_pool *pool);
TVMB_MUST_USE tvmb_status list_insert(tensor_list *list, int64_t position, const tensor_value *item,
                                      memory_pool *pool);
TVMB_MUST_USE tvmb_status list_erase(tensor_list *list, int64_t position, memory_pool *pool);

#endif
