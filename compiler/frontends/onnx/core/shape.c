/* The ONNX operators that read a shape, or rearrange elements into another. */
#include "compiler/frontends/onnx/branch.h"
#include "compiler/frontends/onnx/core/axes.h"

static int clamp_axis(int64_t axis, int rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int)axis + rank;
    return axis > rank ? rank : (int)axis;
}

static void lower_shape(ir_builder *b, onnx_call *call)
{
    const ir_value *x = onnx_input(call, 0);
    int start = clamp_axis(onnx_int(call, "start", 0), x->rank);
    int end = clamp_axis(onnx_int(call, "end", x->rank), x->rank);
    dim_list shape = ir_shape_of(x);
    onnx_set_output(call, 0,
                    ir_from_dims(b, TVMB_I64, shape.at + start, end > start ? end - start : 0));
}

static void lower_size(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_from_dim(b, TVMB_I64, ir_element_count(b, onnx_input(call, 0))));
}

/* ---- Reshape ---- */

/* Whether an entry may be one of Reshape's codes, 0 and -1, on purpose: a number, a choice, or a
 * value read from data. Arithmetic on sizes is taken to mean a size, which keeps shapes provable.
 */
static bool may_be_code(const ir_builder *b, dim entry)
{
    if (dim_is_constant(entry))
        return true;
    dim_kind kind = dim_expression_of(b->dims, entry)->kind;
    return kind == DIM_KIND_SELECT ||
           (kind == DIM_KIND_SYMBOL && dim_range_of(b->dims, entry).low < 0);
}

/* Resolves an entry's 0, which copies the size of the input's axis. */
static dim copy_if_zero(ir_builder *b, dim entry, const ir_value *x, int axis)
{
    dim is_zero = dim_equal(b->dims, entry, 0);
    if (axis >= x->rank) {
        if (entry == 0)
            ir_fail(b, TVMB_INVALID_MODEL, "size %d is 0, but the input has no such axis", axis);
        return entry;
    }
    if (may_be_code(b, entry))
        return dim_select(b->dims, is_zero, x->shape[axis], entry);
    ir_require(b, RELATION_AT_MOST, is_zero, dim_equal(b->dims, x->shape[axis], 0),
               "size %d was computed as 0, which ONNX reads as \"keep this axis\"", axis);
    return entry;
}

static void lower_reshape(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    dim_list shape = onnx_dim_list(b, onnx_input(call, 1), DIM_ANY_INTEGER);
    bool zero_copies = !onnx_int(call, "allowzero", 0);

    dim is_inferred[TVMB_MAX_RANK];
    dim inferred_count = 0;
    dim others = 1;
    for (int axis = 0; axis < shape.count; axis++) {
        dim entry = shape.at[axis];
        bool is_code = may_be_code(b, entry);
        ir_require(b, RELATION_AT_MOST, is_code ? -1 : 0, entry, "size %d is negative", axis);
        is_inferred[axis] = is_code ? dim_equal(b->dims, entry, -1) : 0;
        inferred_count = dim_add(b->dims, inferred_count, is_inferred[axis]);
        if (zero_copies)
            shape.at[axis] = copy_if_zero(b, entry, x, axis);
        others = dim_multiply(b->dims, others,
                              dim_select(b->dims, is_inferred[axis], 1, shape.at[axis]));
    }
    ir_require(b, RELATION_AT_MOST, inferred_count, 1, "more than one size is -1");

    dim inferred = dim_floor_divide(b->dims, ir_element_count(b, x), others);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = dim_select(b->dims, is_inferred[axis], inferred, shape.at[axis]);
    onnx_set_output(call, 0, ir_reshape(b, x, shape));
}

static void lower_flatten(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int64_t given = onnx_int(call, "axis", 1);
    int axis = given == x->rank ? x->rank : onnx_axis(b, given, x->rank);
    dim_list shape = ir_shape_of(x);
    dim rows = dim_product(b->dims, shape.at, axis);
    dim columns = dim_product(b->dims, shape.at + axis, x->rank - axis);
    onnx_set_output(call, 0, ir_reshape(b, x, LIST(rows, columns)));
}

/* ---- Axes of size 1 ---- */

/* What is left of the input, and the axis to look at next. */
typedef struct squeezing {
    ir_value *x;
    int axis;
} squeezing;

static void squeeze_from(ir_builder *b, onnx_call *call, ir_value *x, int axis);

static void squeeze_or_keep(ir_builder *b, onnx_call *call, bool is_one, void *state)
{
    const squeezing *at = state;
    if (is_one)
        squeeze_from(b, call, ir_squeeze(b, at->x, LIST(at->axis)), at->axis);
    else
        squeeze_from(b, call, at->x, at->axis + 1);
}

/* With no axes given, each size that may be 1 decides the result's rank. */
static void squeeze_from(ir_builder *b, onnx_call *call, ir_value *x, int axis)
{
    if (axis == x->rank) {
        onnx_set_output(call, 0, x);
        return;
    }
    ir_value *is_one = ir_from_dim(b, TVMB_BOOL, dim_equal(b->dims, x->shape[axis], 1));
    onnx_fork(b, call, &(onnx_ways){is_one, false, squeeze_or_keep, &(squeezing){x, axis}});
}

static void lower_squeeze(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    dim_list axes = onnx_read_axis_set(b, onnx_moved_ints(call, "axes", 1, 13), x->rank);
    if (axes.count == 0) {
        squeeze_from(b, call, x, 0);
        return;
    }
    for (int axis = 0; axis < x->rank; axis++) {
        dim size = dim_select(b->dims, onnx_names_axis(b, &axes, axis), x->shape[axis], 1);
        ir_require(b, RELATION_EQUAL, size, 1, "axis %d must have size 1", axis);
    }
    onnx_set_output(call, 0, ir_reshape(b, x, onnx_shape_without(b, x, &axes)));
}

static void lower_unsqueeze(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *given = call->opset >= 13 ? onnx_input(call, 1) : onnx_ints_as_tensor(call, "axes");
    if (!given)
        ir_fail(b, TVMB_INVALID_MODEL, "attribute \"axes\" is missing");
    int rank = x->rank + onnx_length(b, given);
    dim_list axes = onnx_read_axes(b, given, rank, 0);

    dim_list shape = {0};
    dim next = 0;
    for (int axis = 0; axis < rank; axis++) {
        dim is_new = onnx_names_axis(b, &axes, axis);
        dim size = 1;
        for (int old = 0; old < x->rank; old++)
            size = dim_select(b->dims, dim_equal(b->dims, next, old), x->shape[old], size);
        ir_list_push(b, &shape, dim_select(b->dims, is_new, 1, size));
        next = dim_add(b->dims, next, dim_subtract(b->dims, 1, is_new));
    }
    onnx_set_output(call, 0, ir_reshape(b, x, shape));
}

/* ---- Moving and repeating elements ---- */

static void lower_transpose(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int_list order = onnx_int_list(call, "perm");
    if (order.count == 0) {
        for (int axis = x->rank - 1; axis >= 0; axis--)
            ir_list_push(b, &order, axis);
    }
    onnx_set_output(call, 0, ir_transpose(b, x, order));
}

static void lower_expand(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    dim_list shape = onnx_dim_list(b, onnx_input(call, 1), DIM_ANY_SIZE);
    onnx_set_output(call, 0, ir_broadcast_to(b, x, ir_broadcast_shapes(b, ir_shape_of(x), shape)));
}

static void lower_tile(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    dim_list repeats = onnx_dim_list(b, onnx_input(call, 1), DIM_ANY_SIZE);
    if (repeats.count != x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "%d repeats are given for rank %d", (int)repeats.count,
                x->rank);
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (repeats.at[axis] == 1)
            continue;
        x = ir_unsqueeze(b, x, LIST(axis));
        dim_list shape = ir_shape_of(x);
        shape.at[axis] = repeats.at[axis];
        x = ir_flatten(b, ir_broadcast(b, x, shape), axis, axis + 2);
    }
    onnx_set_output(call, 0, x);
}

static void lower_concat(ir_builder *b, onnx_call *call)
{
    int axis = onnx_axis(b, onnx_required_int(call, "axis"), onnx_input(call, 0)->rank);
    for (int i = 1; i < call->input_count; i++)
        onnx_input(call, i);
    onnx_set_output(call, 0, ir_concat(b, call->inputs, call->input_count, axis));
}

static dim block_size(ir_builder *b, const onnx_call *call)
{
    int64_t size = onnx_required_int(call, "blocksize");
    if (size < 1 || size > INT32_MAX)
        ir_fail(b, TVMB_INVALID_MODEL, "the block size must be positive");
    return size;
}

/* Whether the channel is the outermost part of the depth axis, or else the innermost. */
static bool is_channel_major(const onnx_call *call)
{
    static const char *const modes[] = {"DCR", "CRD", NULL};
    return onnx_choice(call, "mode", modes) == 1;
}

static void lower_depth_to_space(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input_of_rank(call, 0, 4);
    dim block = block_size(b, call);
    dim channels = dim_floor_divide(b->dims, x->shape[1], block * block);
    if (is_channel_major(call))
        x = ir_transpose(b, ir_unflatten(b, x, 1, LIST(channels, block, block)),
                         LIST(0, 1, 4, 2, 5, 3));
    else
        x = ir_transpose(b, ir_unflatten(b, x, 1, LIST(block, block, channels)),
                         LIST(0, 3, 4, 1, 5, 2));
    dim height = dim_multiply(b->dims, x->shape[2], block);
    dim width = dim_multiply(b->dims, x->shape[4], block);
    onnx_set_output(call, 0, ir_reshape(b, x, LIST(x->shape[0], channels, height, width)));
}

static void lower_space_to_depth(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input_of_rank(call, 0, 4);
    dim block = block_size(b, call);
    dim height = dim_floor_divide(b->dims, x->shape[2], block);
    dim width = dim_floor_divide(b->dims, x->shape[3], block);
    x = ir_reshape(b, x, LIST(x->shape[0], x->shape[1], height, block, width, block));
    x = ir_transpose(b, x,
                     is_channel_major(call) ? LIST(0, 1, 3, 5, 2, 4) : LIST(0, 3, 5, 1, 2, 4));
    onnx_set_output(call, 0, ir_flatten(b, x, 1, 4));
}

const onnx_operator onnx_shape_operators[] = {
    {"Concat", 4, lower_concat},
    {"DepthToSpace", 1, lower_depth_to_space},
    {"Expand", 8, lower_expand},
    {"Flatten", 1, lower_flatten},
    {"Reshape", 5, lower_reshape},
    {"Shape", 1, lower_shape},
    {"Size", 1, lower_size},
    {"SpaceToDepth", 1, lower_space_to_depth},
    {"Squeeze", 1, lower_squeeze},
    {"Tile", 6, lower_tile},
    {"Transpose", 1, lower_transpose},
    {"Unsqueeze", 1, lower_unsqueeze},
    {0},
};
