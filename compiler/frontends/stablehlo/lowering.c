/* What a lowering may ask of its operation: operands, results and attributes, each checked. */
#include "compiler/frontends/stablehlo/frame.h"

#include <string.h>

enum {
    MAX_LIST = 1 << 16 /* integers in an attribute or a shape, where a splat could stand for any */
};

/* ---- Operands and results ---- */

ir_value *hlo_operand(const hlo_call *call, int index)
{
    if (index < 0 || index >= call->operand_count)
        ir_fail(call->b, TVMB_INVALID_MODEL, "it has %d operands, which is too few",
                call->operand_count);
    return call->operands[index];
}

ir_value *hlo_operand_of_rank(const hlo_call *call, int index, int rank)
{
    ir_value *x = hlo_operand(call, index);
    if (x->rank != rank)
        ir_fail(call->b, TVMB_INVALID_MODEL, "operand %d is %s, but must have %d axes", index,
                ir_type_string(call->b->module, x), rank);
    return x;
}

void hlo_require_operands(const hlo_call *call, int count)
{
    if (call->operand_count != count)
        ir_fail(call->b, TVMB_INVALID_MODEL, "it takes %d operands, not %d", count,
                call->operand_count);
}

ir_values hlo_operands(const hlo_call *call)
{
    return (ir_values){call->operands, (size_t)call->operand_count, (size_t)call->operand_count};
}

static void require_result(const hlo_call *call, int index)
{
    if (index < 0 || index >= call->result_count)
        ir_fail(call->b, TVMB_INVALID_MODEL, "it has %d results, which is too few",
                call->result_count);
}

tvmb_dtype hlo_result_dtype(const hlo_call *call, int index)
{
    require_result(call, index);
    return call->operation->results.at[index].type->dtype;
}

const hlo_type *hlo_result_type(const hlo_call *call, int index)
{
    require_result(call, index);
    const hlo_type *type = call->operation->results.at[index].type;
    if (type->rank == RANK_UNKNOWN)
        ir_fail(call->b, TVMB_UNSUPPORTED, "the type of its result must give a rank");
    return type;
}

void hlo_set_result(hlo_call *call, int index, ir_value *value)
{
    require_result(call, index);
    call->results[index] = value;
}

void hlo_set_results(hlo_call *call, ir_values values)
{
    for (size_t i = 0; i < values.count; i++)
        hlo_set_result(call, (int)i, values.at[i]);
}

const dim *hlo_dims(const hlo_call *call, int index, dim_range range, int *count)
{
    ir_builder *b = call->b;
    ir_value *x = hlo_operand(call, index);
    int64_t length = ir_static_count(x);
    if (length < 0 || length > MAX_LIST || dtype_is_float(x->dtype))
        ir_fail(b, TVMB_INVALID_MODEL, "operand %d must be a few integers, not %s", index,
                ir_type_string(b->module, x));
    if (x->dtype == TVMB_U64)
        x = ir_binary(b, FN_MINIMUM, x, ir_integer(b, TVMB_U64, INT64_MAX));
    dim *elements = ARENA_NEW(b->memory, dim, length);
    for (int64_t i = 0; i < length; i++)
        elements[i] = ir_to_dim(b, x, i, range);
    *count = (int)length;
    return elements;
}

dim_list hlo_dim_list(const hlo_call *call, int index, dim_range range, int count)
{
    int found;
    const dim *elements = hlo_dims(call, index, range, &found);
    if (found != count)
        ir_fail(call->b, TVMB_INVALID_MODEL, "operand %d must have %d elements, not %d", index,
                count, found);
    dim_list list = {0};
    for (int i = 0; i < count; i++)
        ir_list_push(call->b, &list, elements[i]);
    return list;
}

ir_value *hlo_with_shape(ir_builder *b, ir_value *x, dim_list shape)
{
    if (x->rank != shape.count)
        ir_fail(b, TVMB_INVALID_MODEL, "%s must have %d axes", ir_type_string(b->module, x),
                (int)shape.count);
    bool is_same = true;
    for (int axis = 0; axis < x->rank; axis++) {
        if (x->shape[axis] == shape.at[axis])
            continue;
        is_same = false;
        ir_require(b, RELATION_EQUAL, shape.at[axis], x->shape[axis],
                   "the shapes disagree on axis %d", axis);
    }
    return is_same ? x : ir_reshape(b, x, shape);
}

/* ---- Attributes ---- */

const hlo_attribute *hlo_find(const hlo_operation *operation, const char *name)
{
    static const char *const dictionaries[] = {"mhlo.backend_config", "backend_config",
                                               "mhlo.attributes", "composite_attributes"};
    const hlo_attribute *found = hlo_find_in(&operation->attributes, name);
    for (size_t i = 0; !found && i < COUNT_OF(dictionaries); i++) {
        const hlo_attribute *dictionary = hlo_find_in(&operation->attributes, dictionaries[i]);
        found = dictionary ? hlo_find_in(&dictionary->items, name) : NULL;
    }
    return found;
}

static _Noreturn void refuse(const hlo_call *call, const char *name, const char *expected)
{
    ir_fail(call->b, TVMB_INVALID_MODEL, "it needs the attribute %s, which must be %s", name,
            expected);
}

int64_t hlo_required_int(const hlo_call *call, const char *name)
{
    const hlo_attribute *attribute = hlo_find(call->operation, name);
    if (!attribute || attribute->kind != HLO_INTEGER)
        refuse(call, name, "an integer");
    return attribute->integer;
}

int64_t hlo_int(const hlo_call *call, const char *name, int64_t fallback)
{
    return hlo_find(call->operation, name) ? hlo_required_int(call, name) : fallback;
}

int hlo_axis(const hlo_call *call, const char *name, int rank)
{
    int64_t axis = hlo_required_int(call, name);
    if (axis < 0 || axis >= rank)
        ir_fail(call->b, TVMB_INVALID_MODEL, "%s is %lld, but there are %d axes", name,
                (long long)axis, rank);
    return (int)axis;
}

double hlo_float(const hlo_call *call, const char *name, double fallback)
{
    const hlo_attribute *attribute = hlo_find(call->operation, name);
    if (attribute && attribute->kind != HLO_FLOAT)
        refuse(call, name, "a float");
    return attribute ? attribute->number : fallback;
}

const char *hlo_word(const hlo_call *call, const char *name, const char *fallback)
{
    const hlo_attribute *attribute = hlo_find(call->operation, name);
    if (attribute ? attribute->kind != HLO_WORD : !fallback)
        refuse(call, name, "a name or a string");
    return attribute ? attribute->word : fallback;
}

int hlo_choice(const hlo_call *call, const char *name, const char *const *choices)
{
    const char *word = hlo_word(call, name, choices[0]);
    for (int i = 0; choices[i]; i++) {
        if (strcmp(word, choices[i]) == 0)
            return i;
    }
    ir_fail(call->b, TVMB_INVALID_MODEL, "%s cannot be %s", name, word);
}

typedef ARRAY(int64_t) integers;

static bool add_integer(arena *memory, integers *into, int64_t value)
{
    ARRAY_PUSH(memory, *into, value);
    return into->count <= MAX_LIST && value >= -OP_MAX_SIZE && value <= OP_MAX_SIZE;
}

static bool gather_tensor(arena *memory, const hlo_tensor *tensor, integers *into)
{
    const hlo_type *type = tensor->type;
    bool is_valid = tensor->data && !dtype_is_float(type->dtype);
    int64_t count = 1;
    for (int axis = 0; is_valid && axis < type->rank; axis++)
        count *= type->shape[axis];
    for (int64_t i = 0; is_valid && i < count; i++)
        is_valid = add_integer(memory, into,
                               scalar_load(type->dtype, tensor->data, tensor->is_splat ? 0 : i).i);
    return is_valid;
}

/* Of a list, or of a list of lists. */
static bool gather_list(arena *memory, const hlo_attribute *list, int depth, integers *into)
{
    bool is_valid = list->kind == HLO_LIST && depth < 2;
    for (size_t i = 0; is_valid && i < list->items.count; i++) {
        const hlo_attribute *item = &list->items.at[i];
        is_valid = item->kind == HLO_INTEGER ? add_integer(memory, into, item->integer)
                                             : gather_list(memory, item, depth + 1, into);
    }
    return is_valid;
}

const int64_t *hlo_ints(const hlo_call *call, const char *name, int *count)
{
    const hlo_attribute *attribute = hlo_find(call->operation, name);
    arena *memory = call->b->memory;
    integers all = {0};
    if (attribute &&
        !(attribute->kind == HLO_TENSOR ? gather_tensor(memory, attribute->tensor, &all)
                                        : gather_list(memory, attribute, 0, &all)))
        refuse(call, name, "a list of integers that could be sizes");
    *count = (int)all.count;
    return all.at;
}

int_list hlo_int_list(const hlo_call *call, const char *name)
{
    int count;
    const int64_t *all = hlo_ints(call, name, &count);
    int_list list = {0};
    for (int i = 0; i < count; i++)
        ir_list_push(call->b, &list, all[i]);
    return list;
}

int_list hlo_axes(const hlo_call *call, const char *name, int rank)
{
    if (!hlo_find(call->operation, name))
        refuse(call, name, "a list of axes");
    int_list axes = hlo_int_list(call, name);
    ir_require_axes(call->b, axes, rank);
    return axes;
}

int_list hlo_int_list_of(const hlo_call *call, const char *name, int count, int64_t fallback)
{
    int_list list = hlo_int_list(call, name);
    if (list.count && list.count != count)
        ir_fail(call->b, TVMB_INVALID_MODEL, "%s must have %d elements, not %d", name, count,
                (int)list.count);
    while (list.count < count)
        ir_list_push(call->b, &list, fallback);
    return list;
}
