/* The strides that each view op gives. */
#include "compiler/ir/strides.h"

/* Lays axes `first` to `end` - 1 out in row-major order, the last with stride `unit`. */
static void lay_out(dim_table *dims, const dim *shape, int first, int end, dim unit, dim *strides)
{
    for (int axis = end - 1; axis >= first; axis--) {
        strides[axis] = unit;
        unit = dim_multiply(dims, unit, shape[axis]);
    }
}

ir_strides strides_dense(dim_table *dims, const tensor_type *type)
{
    ir_strides strides = {0};
    lay_out(dims, type->shape, 0, type->rank, 1, strides.at);
    return strides;
}

/* Axes that step through memory as one. */
typedef struct run {
    dim size;
    dim stride;
} run;

/* Finds the longest runs, innermost first, and counts them. */
static int find_runs(dim_table *dims, const tensor_type *type, const ir_strides *strides, run *runs)
{
    int count = 0;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (type->shape[axis] == 1)
            continue;
        run *inner = count ? &runs[count - 1] : NULL;
        if (inner && strides->at[axis] == dim_multiply(dims, inner->stride, inner->size))
            inner->size = dim_multiply(dims, inner->size, type->shape[axis]);
        else
            runs[count++] = (run){type->shape[axis], strides->at[axis]};
    }
    return count;
}

bool strides_are_dense(dim_table *dims, const tensor_type *type, const ir_strides *strides)
{
    run runs[TVMB_MAX_RANK];
    int count = find_runs(dims, type, strides, runs);
    return count == 0 || (count == 1 && runs[0].stride == 1);
}

/* Each run must split into whole axes of the new shape. The outermost needs no proof: the reshape
 * is checked to keep the number of elements. */
static bool reshape(dim_table *dims, const dim_list *shape, const tensor_type *operand,
                    ir_strides *strides)
{
    run runs[TVMB_MAX_RANK] = {{1, 1}};
    int count = find_runs(dims, operand, strides, runs);
    ir_strides result = {strides->offset};
    int end = (int)shape->count;
    for (int i = 0; i + 1 < count; i++) {
        int first = end;
        dim size = 1;
        while (first > 0 && size != runs[i].size)
            size = dim_multiply(dims, size, shape->at[--first]);
        if (size != runs[i].size)
            return false;
        lay_out(dims, shape->at, first, end, runs[i].stride, result.at);
        end = first;
    }
    lay_out(dims, shape->at, 0, end, runs[count ? count - 1 : 0].stride, result.at);
    *strides = result;
    return true;
}

static ir_strides broadcast(dim_table *dims, const dim_list *shape, const tensor_type *operand,
                            const ir_strides *strides)
{
    ir_strides result = {strides->offset};
    int added = (int)shape->count - operand->rank;
    for (int axis = 0; axis < operand->rank; axis++) {
        dim size = operand->shape[axis];
        dim repeats = size == shape->at[added + axis] ? 0 : dim_equal(dims, size, 1);
        result.at[added + axis] = dim_select(dims, repeats, 0, strides->at[axis]);
    }
    return result;
}

static ir_strides transpose(const int_list *order, const ir_strides *strides)
{
    ir_strides result = {strides->offset};
    for (int axis = 0; axis < order->count; axis++)
        result.at[axis] = strides->at[order->at[axis]];
    return result;
}

static ir_strides slice(dim_table *dims, const slice_attributes *cut, const ir_strides *strides)
{
    ir_strides result = {strides->offset};
    for (int axis = 0; axis < cut->starts.count; axis++) {
        dim skipped = dim_multiply(dims, cut->starts.at[axis], strides->at[axis]);
        result.offset = dim_add(dims, result.offset, skipped);
        if (cut->sizes.at[axis] != 1)
            result.at[axis] = dim_multiply(dims, cut->steps.at[axis], strides->at[axis]);
    }
    return result;
}

bool strides_of_view(dim_table *dims, int op, const void *attributes, const tensor_type *operand,
                     ir_strides *strides)
{
    if (op == IR_RESHAPE)
        return reshape(dims, &((const shape_attributes *)attributes)->shape, operand, strides);
    if (op == IR_BROADCAST)
        *strides =
            broadcast(dims, &((const shape_attributes *)attributes)->shape, operand, strides);
    else if (op == IR_TRANSPOSE)
        *strides = transpose(&((const transpose_attributes *)attributes)->order, strides);
    else
        *strides = slice(dims, attributes, strides);
    return true;
}
