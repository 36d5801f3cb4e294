/* Building and typing operations on lists of tensors. */
#include "compiler/ir/compose.h"
#include "compiler/ir/control.h"
#include "compiler/ir/node.h"

static void require_list(ir_builder *b, const ir_value *list)
{
    if (!list->is_list)
        ir_fail(b, TVMB_INVALID_MODEL, "expected a list, not %s", ir_type_string(b->module, list));
}

static ir_value *add_positioned(ir_builder *b, int op, dim position, ir_value *const *inputs,
                                int count, const tensor_type *type)
{
    ir_node *node = ir_add_node(b, op, &(position_attributes){position}, inputs, count, 1);
    return ir_set_output(b, node, 0, type, op != IR_LIST_GET);
}

ir_value *ir_list_empty(ir_builder *b, tvmb_dtype dtype)
{
    ir_check_type(b, &(tensor_type){dtype});
    ir_node *node = ir_add_node(b, IR_LIST_EMPTY, &(list_empty_attributes){dtype}, NULL, 0, 1);
    return ir_set_output(b, node, 0, &(tensor_type){dtype, RANK_UNKNOWN}, true);
}

dim ir_list_length(ir_builder *b, ir_value *list)
{
    require_list(b, list);
    if (list->rank == RANK_UNKNOWN) /* nothing has been put in it */
        return 0;
    int64_t added = 0;
    for (; ir_made_by(list, IR_LIST_INSERT) || ir_made_by(list, IR_LIST_ERASE);
         list = list->node->inputs[0])
        added += list->node->op == IR_LIST_INSERT ? 1 : -1;
    if (ir_made_by(list, IR_LIST_EMPTY))
        return added;

    dim length = dim_fresh(b->dims, "length", DIM_ANY_SIZE);
    ir_add_node(b, IR_LIST_LENGTH, &(read_attributes){length}, &list, 1, 0);
    return dim_add(b->dims, length, added);
}

/* The item, if insertions at fixed places tell which it is; else NULL. */
static ir_value *known_item(const ir_value *list, dim position)
{
    for (; dim_is_constant(position) && ir_made_by(list, IR_LIST_INSERT);
         list = list->node->inputs[0]) {
        dim inserted = ((const position_attributes *)list->node->attributes)->position;
        if (!dim_is_constant(inserted))
            return NULL;
        if (inserted == position)
            return list->node->inputs[1];
        position -= inserted < position;
    }
    return NULL;
}

ir_value *ir_list_get(ir_builder *b, ir_value *list, dim position)
{
    require_list(b, list);
    if (list->rank == RANK_UNKNOWN)
        ir_fail(b, TVMB_INVALID_MODEL, "an item is taken from a list that is always empty");
    ir_value *item = known_item(list, position);
    if (item)
        return item;

    tensor_type type = ir_type_of(list);
    item = add_positioned(b, IR_LIST_GET, position, &list, 1, &type);
    ir_bind_varying_axes(b, item);
    return item;
}

ir_value *ir_list_insert(ir_builder *b, ir_value *list, dim position, ir_value *item)
{
    require_list(b, list);
    bool first = list->rank == RANK_UNKNOWN;
    if (item->is_list || (!first && (item->dtype != list->dtype || item->rank != list->rank)))
        ir_fail(b, TVMB_UNSUPPORTED, "%s cannot take %s: a list's items share a dtype and a rank",
                ir_type_string(b->module, list), ir_type_string(b->module, item));

    tensor_type type = ir_type_of(item);
    for (int axis = 0; axis < list->rank; axis++) {
        if (list->shape[axis] != item->shape[axis])
            type.shape[axis] = DIM_VARIES;
    }
    return add_positioned(b, IR_LIST_INSERT, position, VALUES(list, item), &type);
}

ir_value *ir_list_erase(ir_builder *b, ir_value *list, dim position)
{
    require_list(b, list);
    tensor_type type = ir_type_of(list);
    return add_positioned(b, IR_LIST_ERASE, position, &list, 1, &type);
}

/* ---- Joining the items ---- */

typedef struct joining {
    ir_value *list;
    ir_value *length;
    int axis;
    bool new_axis;
} joining;

static ir_value *part_at(ir_builder *b, const joining *job, dim position)
{
    ir_value *item = ir_list_get(b, job->list, position);
    return job->new_axis ? ir_unsqueeze(b, item, LIST(job->axis)) : item;
}

static void append_part(ir_builder *b, ir_trip *trip, void *state)
{
    const joining *job = state;
    ir_value *position = trip->carried.at[0];
    ir_value *part = part_at(b, job, ir_to_dim(b, position, 0, DIM_ANY_INTEGER));
    ir_value *joined = ir_concat(b, VALUES(trip->carried.at[1], part), job->axis);
    position = ir_binary_number(b, FN_ADD, position, 1);
    trip->condition = ir_binary(b, FN_LESS, position, job->length);
    ARRAY_PUSH(b->memory, trip->next, position);
    ARRAY_PUSH(b->memory, trip->next, joined);
}

ir_value *ir_list_concat(ir_builder *b, ir_value *list, int axis, bool new_axis)
{
    joining job = {.list = list, .axis = axis, .new_axis = new_axis};
    dim length = ir_list_length(b, list);
    ir_require(b, RELATION_AT_MOST, 1, length, "there is nothing in the list to join");
    if (dim_is_constant(length)) {
        ir_value **parts = ARENA_NEW(b->memory, ir_value *, length);
        for (int64_t i = 0; i < length; i++)
            parts[i] = part_at(b, &job, i);
        return ir_concat(b, parts, (int)length, axis);
    }

    job.length = ir_from_dim(b, TVMB_I64, length);
    ir_value *first[2];
    first[0] = ir_integer(b, TVMB_I64, 1);
    first[1] = part_at(b, &job, 0);
    ir_value *more = ir_binary(b, FN_LESS, first[0], job.length);
    return ir_while(b, more, (ir_values){first, 2, 2}, append_part, &job).at[1];
}
