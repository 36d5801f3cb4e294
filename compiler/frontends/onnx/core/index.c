/* The ONNX operators that read or write at positions held in a tensor. */
#include "compiler/frontends/onnx/lowering.h"

static int axis_of_data(ir_builder *b, const onnx_call *call)
{
    return onnx_axis(b, onnx_int(call, "axis", 0), onnx_input(call, 0)->rank);
}

static void lower_gather(ir_builder *b, onnx_call *call)
{
    int axis = axis_of_data(b, call);
    onnx_set_output(call, 0,
                    ir_take(b, onnx_input(call, 0), onnx_input(call, 1), axis, BOUNDS_FAIL));
}

static void lower_gather_elements(ir_builder *b, onnx_call *call)
{
    int axis = axis_of_data(b, call);
    onnx_set_output(call, 0,
                    ir_take_along(b, onnx_input(call, 0), onnx_input(call, 1), axis, BOUNDS_FAIL));
}

static void lower_gather_nd(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int batch_rank = onnx_axis(b, onnx_int(call, "batch_dims", 0), x->rank);
    onnx_set_output(call, 0, ir_take_nd(b, x, onnx_input(call, 1), batch_rank, BOUNDS_FAIL));
}

/* ---- Scatter ---- */

enum {
    BY_ELEMENTS,
    BY_SLICES,
};

static ir_value *put(ir_builder *b, const onnx_call *call, ir_value *x, ir_value *values,
                     function_id combine)
{
    ir_update update = {onnx_input(call, 1), values, combine, BOUNDS_FAIL};
    return call->variant == BY_SLICES ? ir_put_nd(b, x, &update)
                                      : ir_put_along(b, x, &update, axis_of_data(b, call));
}

/* The elements of x that `put` would write. */
static ir_value *take_targets(ir_builder *b, const onnx_call *call, ir_value *x)
{
    ir_value *indices = onnx_input(call, 1);
    return call->variant == BY_SLICES
               ? ir_take_nd(b, x, indices, 0, BOUNDS_FAIL)
               : ir_take_along(b, x, indices, axis_of_data(b, call), BOUNDS_FAIL);
}

static ir_value *scatter_mean(ir_builder *b, const onnx_call *call, ir_value *x, ir_value *values)
{
    tvmb_dtype dtype = dtype_is_float(x->dtype) ? TVMB_F64
                       : x->dtype == TVMB_U64   ? TVMB_U64
                                                : TVMB_I64;
    ir_value *counts = put(b, call, ir_full(b, dtype, ir_shape_of(x), 1),
                           ir_full(b, dtype, ir_shape_of(values), 1), FN_ADD);
    x = ir_cast(b, x, dtype);
    values = ir_cast(b, values, dtype);
    if (dtype == TVMB_F64)
        return ir_divide(b, put(b, call, x, values, FN_ADD), counts);

    /* The sum may overflow, but those of the quotients and of the remainders cannot. */
    ir_value *shares = take_targets(b, call, counts);
    ir_value *quotients = put(b, call, ir_binary(b, FN_FLOOR_DIVIDE, x, counts),
                              ir_binary(b, FN_FLOOR_DIVIDE, values, shares), FN_ADD);
    ir_value *remainders = put(b, call, ir_binary(b, FN_MODULO, x, counts),
                               ir_binary(b, FN_MODULO, values, shares), FN_ADD);
    return ir_add(b, quotients, ir_divide(b, remainders, counts));
}

static void lower_scatter(ir_builder *b, onnx_call *call)
{
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    static const function_id on_numbers[] = {FN_COUNT, FN_ADD, FN_MULTIPLY, FN_MAXIMUM, FN_MINIMUM};
    static const function_id on_bools[] = {FN_COUNT, FN_OR, FN_AND, FN_OR, FN_AND};
    ir_value *x = onnx_input(call, 0);
    ir_value *values = onnx_input(call, 2);
    size_t reduction = (size_t)onnx_choice(call, "reduction", names);
    const function_id *combiners = x->dtype == TVMB_BOOL ? on_bools : on_numbers;
    ir_value *y = reduction < COUNT_OF(on_numbers) ? put(b, call, x, values, combiners[reduction])
                                                   : scatter_mean(b, call, x, values);
    onnx_set_output(call, 0, ir_cast(b, y, x->dtype));
}

/* ---- Positions that differ from one member of a batch to the next ---- */

/* For indices [batch, steps, 1] or [steps, batch, 1], whose slices keep the operand's axes. */
static slice_numbers steps_per_batch(ir_builder *b, int rank, int batch_axis, int step_axis)
{
    slice_numbers numbers = {.collapsed_axes = LIST(step_axis),
                             .operand_batch_axes = LIST(batch_axis),
                             .index_batch_axes = LIST(batch_axis),
                             .indexed_axes = LIST(step_axis),
                             .bounds = BOUNDS_FAIL};
    for (int axis = 0; axis < rank; axis++) {
        if (axis != batch_axis && axis != step_axis)
            ir_list_push(b, &numbers.window_axes, axis);
    }
    return numbers;
}

static void lower_tensor_scatter(ir_builder *b, onnx_call *call)
{
    static const char *const modes[] = {"linear", "circular", NULL};
    ir_value *cache = onnx_input(call, 0);
    ir_value *update = onnx_input_of_rank(call, 1, cache->rank);
    int axis = onnx_axis(b, onnx_int(call, "axis", -2), cache->rank);
    if (axis == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "the sequence axis cannot be the batch axis");
    for (int other = 0; other < cache->rank; other++)
        ir_require(b, other == axis ? RELATION_AT_MOST : RELATION_EQUAL, update->shape[other],
                   cache->shape[other], "the update does not fit the cache on axis %d", other);

    ir_value *starts = onnx_optional_input(call, 2)
                           ? onnx_input_of_rank(call, 2, 1)
                           : ir_full(b, TVMB_I64, LIST(cache->shape[0]), 0);
    ir_value *positions = ir_add(b, ir_vector_along(b, starts, 0, 3),
                                 ir_iota_along(b, TVMB_I64, update->shape[axis], 1, 3));
    if (onnx_choice(call, "mode", modes))
        positions = ir_binary_dim(b, FN_MODULO, positions, cache->shape[axis]);
    scatter_attributes scatter = {steps_per_batch(b, cache->rank, 0, axis)};
    onnx_set_output(call, 0, ir_emit(b, OP_SCATTER, &scatter, VALUES(cache, positions, update)));
}

static void lower_reverse_sequence(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int batch_axis = onnx_axis(b, onnx_int(call, "batch_axis", 1), 2);
    int step_axis = onnx_axis(b, onnx_int(call, "time_axis", 0), 2);
    if (x->rank < 2 || batch_axis == step_axis)
        ir_fail(b, TVMB_INVALID_MODEL, "the input must have a batch axis and a time axis");

    ir_value *lengths = ir_vector_along(b, onnx_input_of_rank(call, 1, 1), batch_axis, 3);
    ir_value *steps = ir_iota_along(b, TVMB_I64, x->shape[step_axis], step_axis, 3);
    ir_value *mirrored = ir_subtract(b, ir_binary_number(b, FN_SUBTRACT, lengths, 1), steps);
    ir_value *positions = ir_select(b, ir_binary(b, FN_LESS, steps, lengths), mirrored, steps);
    gather_attributes gather = {steps_per_batch(b, x->rank, batch_axis, step_axis)};
    ir_push_sizes(b, &gather.window_sizes, x, 2, x->rank);
    onnx_set_output(call, 0, ir_emit(b, OP_GATHER, &gather, VALUES(x, positions)));
}

const onnx_operator onnx_index_operators[] = {
    {"Gather", 1, lower_gather},
    {"GatherElements", 11, lower_gather_elements},
    {"GatherND", 11, lower_gather_nd, .limits = "indices whose last axis has no fixed size"},
    {"ReverseSequence", 10, lower_reverse_sequence},
    {"Scatter", 9, lower_scatter, BY_ELEMENTS},
    {"ScatterElements", 11, lower_scatter, BY_ELEMENTS},
    {"ScatterND", 11, lower_scatter, BY_SLICES, "indices whose last axis has no fixed size"},
    {"TensorScatter", 24, lower_tensor_scatter},
    {0},
};
