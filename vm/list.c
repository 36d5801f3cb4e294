/* Lists are arrays of values, whose memory counts against the VM's limit. */
#include "vm/list.h"

#include "kernels/base/integer.h"
#include "kernels/base/machine.h"
#include "kernels/base/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 4,
    ITEM_SIZE = sizeof(tensor_value),
};

static tvmb_status enlarge(tensor_list *list, int64_t capacity, memory_pool *pool)
{
    int64_t added = (capacity - list->capacity) * ITEM_SIZE;
    TRY(pool_charge(pool, added));
    tensor_value *items = realloc(list->items, (size_t)capacity * ITEM_SIZE);
    if (!items) {
        pool_refund(pool, added);
        return status_out_of_memory();
    }
    list->items = items;
    list->capacity = capacity;
    return NULL;
}

static tvmb_status make_room(tensor_list *list, int64_t length, memory_pool *pool)
{
    if (is_good_use(length, list->capacity))
        list->needed_in = pool_period(pool);
    if (length <= list->capacity)
        return NULL;
    return enlarge(list, int_max(length, int_max(2 * list->capacity, FIRST_CAPACITY)), pool);
}

/* `end` is the first position that is refused. */
static tvmb_status check_position(const tensor_list *list, int64_t position, int64_t end)
{
    if (position >= 0 && position < end)
        return NULL;
    return status_error(TVMB_INVALID_ARGUMENT,
                        "position %" PRId64 " is outside a list of length %" PRId64, position,
                        list->length);
}

static void fill_slot(tensor_value *slot, const tensor_value *item, memory_pool *pool)
{
    slot->block = NULL;
    value_share(slot, item, pool);
}

void list_clear(tensor_list *list, memory_pool *pool)
{
    while (list->length)
        value_release(&list->items[--list->length], pool);
}

void list_free(tensor_list *list, memory_pool *pool)
{
    list_clear(list, pool);
    pool_refund(pool, list->capacity * ITEM_SIZE);
    if (list->capacity * ITEM_SIZE >= LARGE_BLOCK)
        machine_drop_pages(list->items, (size_t)list->capacity * ITEM_SIZE);
    free(list->items);
    *list = (tensor_list){0};
}

bool list_is_unneeded(const tensor_list *list, const memory_pool *pool)
{
    return pool_is_unneeded(pool, list->capacity * ITEM_SIZE, list->needed_in);
}

tvmb_status list_prepare(tensor_list *list, int64_t length, memory_pool *pool)
{
    if (length > list->capacity)
        TRY(enlarge(list, length, pool));
    machine_write_pages(list->items, (size_t)length * ITEM_SIZE);
    return NULL;
}

tvmb_status list_copy(tensor_list *to, const tensor_list *from, memory_pool *pool)
{
    if (to == from)
        return NULL;
    list_clear(to, pool);
    TRY(make_room(to, from->length, pool));
    for (; to->length < from->length; to->length++)
        fill_slot(&to->items[to->length], &from->items[to->length], pool);
    return NULL;
}

tvmb_status list_get(const tensor_list *list, int64_t position, tensor_value *item,
                     memory_pool *pool)
{
    TRY(check_position(list, position, list->length));
    value_share(item, &list->items[position], pool);
    return NULL;
}

tvmb_status list_insert(tensor_list *list, int64_t position, const tensor_value *item,
                        memory_pool *pool)
{
    TRY(check_position(list, position, list->length + 1));
    TRY(make_room(list, list->length + 1, pool));
    tensor_value *slot = &list->items[position];
    memmove(slot + 1, slot, (size_t)(list->length - position) * ITEM_SIZE);
    list->length++;
    fill_slot(slot, item, pool);
    return NULL;
}

tvmb_status list_erase(tensor_list *list, int64_t position, memory_pool *pool)
{
    TRY(check_position(list, position, list->length));
    tensor_value *slot = &list->items[position];
    value_release(slot, pool);
    list->length--;
    memmove(slot, slot + 1, (size_t)(list->length - position) * ITEM_SIZE);
    return NULL;
}
