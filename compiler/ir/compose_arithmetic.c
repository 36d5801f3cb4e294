/* The arithmetic of compose.h: products of any rank, reduced to the matmul op, and softmax. */
#include "compiler/ir/compose.h"

#include <math.h>

ir_value *ir_add(ir_builder *b, ir_value *left, ir_value *right)
{
    return ir_binary(b, FN_ADD, left, right);
}

ir_value *ir_subtract(ir_builder *b, ir_value *left, ir_value *right)
{
    return ir_binary(b, FN_SUBTRACT, left, right);
}

ir_value *ir_multiply(ir_builder *b, ir_value *left, ir_value *right)
{
    return ir_binary(b, FN_MULTIPLY, left, right);
}

ir_value *ir_divide(ir_builder *b, ir_value *left, ir_value *right)
{
    return ir_binary(b, FN_DIVIDE, left, right);
}

ir_value *ir_clamp(ir_builder *b, ir_value *x, double low, double high)
{
    return ir_binary_number(b, FN_MINIMUM, ir_binary_number(b, FN_MAXIMUM, x, low), high);
}

ir_value *ir_widen(ir_builder *b, ir_value *x)
{
    return ir_cast(b, x, x->dtype == TVMB_F64 ? TVMB_F64 : TVMB_F32);
}

ir_value *ir_as_real(ir_builder *b, ir_value *x)
{
    return dtype_is_float(x->dtype) ? ir_widen(b, x) : ir_cast(b, x, TVMB_F64);
}

ir_value *ir_scale(ir_builder *b, ir_value *x, double factor)
{
    return factor == 1 ? x : ir_binary_number(b, FN_MULTIPLY, x, factor);
}

ir_value *ir_binary_number(ir_builder *b, function_id function, ir_value *x, double number)
{
    return ir_binary(b, function, x, ir_number(b, x->dtype, number));
}

ir_value *ir_binary_dim(ir_builder *b, function_id function, ir_value *x, dim number)
{
    return ir_binary(b, function, x, ir_from_dim(b, x->dtype, number));
}

ir_value *ir_total_order_key(ir_builder *b, ir_value *x)
{
    if (!dtype_is_float(x->dtype))
        return x;
    tvmb_dtype dtype = x->dtype == TVMB_F64 ? TVMB_I64 : x->dtype == TVMB_F32 ? TVMB_I32 : TVMB_I16;
    ir_value *bits = ir_bitcast(b, x, dtype);
    ir_value *magnitude_bits = ir_number(b, dtype, INFINITY); /* which saturates */
    ir_value *reversed = ir_binary(b, FN_XOR, bits, magnitude_bits);
    return ir_select(b, ir_binary_number(b, FN_LESS, bits, 0), reversed, bits);
}

static bool is_one_matrix(const ir_value *x)
{
    for (int axis = 0; axis < x->rank - 2; axis++) {
        if (x->shape[axis] != 1)
            return false;
    }
    return true;
}

ir_value *ir_matmul(ir_builder *b, ir_value *left, ir_value *right)
{
    if (left->rank == 0 || right->rank == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "a matrix product cannot take a scalar");
    if (right->rank == 1) {
        ir_value *product = ir_matmul(b, left, ir_unsqueeze(b, right, LIST(1)));
        return ir_squeeze(b, product, LIST(product->rank - 1));
    }
    if (left->rank == 1) {
        ir_value *product = ir_matmul(b, ir_unsqueeze(b, left, LIST(0)), right);
        return ir_squeeze(b, product, LIST(product->rank - 2));
    }

    /* A right operand of rank 2 can be packed. */
    left = ir_raise_rank(b, left, right->rank);
    if (!is_one_matrix(right))
        right = ir_raise_rank(b, right, left->rank);
    else if (right->rank > 2)
        right = ir_squeeze(b, right, ir_axes_up_to(right->rank - 2));
    return ir_emit(b, OP_MATMUL, &(matmul_attributes){0}, VALUES(left, right));
}

static int_list join(ir_builder *b, int_list head, int_list tail)
{
    for (int i = 0; i < tail.count; i++)
        ir_list_push(b, &head, tail.at[i]);
    return head;
}

/* The axes of x that are neither batch axes nor contracted. */
static int_list free_axes(ir_builder *b, const ir_value *x, int_list batch, int_list contracted)
{
    int_list taken = join(b, batch, contracted);
    ir_require_axes(b, taken, x->rank);
    int_list axes = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (!ir_list_contains(&taken, axis))
            ir_list_push(b, &axes, axis);
    }
    return axes;
}

static void require_pairs(ir_builder *b, const ir_value *left, int_list left_axes,
                          const ir_value *right, int_list right_axes, const char *role)
{
    if (left_axes.count != right_axes.count)
        ir_fail(b, TVMB_INVALID_MODEL, "the operands differ in their number of %s axes", role);
    for (int i = 0; i < left_axes.count; i++)
        ir_require(b, RELATION_EQUAL, left->shape[left_axes.at[i]], right->shape[right_axes.at[i]],
                   "the %s axes differ in size", role);
}

ir_value *ir_dot(ir_builder *b, ir_value *left, ir_value *right, const dot_numbers *numbers)
{
    int_list rows = free_axes(b, left, numbers->left_batch, numbers->left_contracted);
    int_list columns = free_axes(b, right, numbers->right_batch, numbers->right_contracted);
    require_pairs(b, left, numbers->left_batch, right, numbers->right_batch, "batch");
    require_pairs(b, left, numbers->left_contracted, right, numbers->right_contracted,
                  "contracted");

    int_list left_order = join(b, join(b, numbers->left_batch, rows), numbers->left_contracted);
    int_list right_order =
        join(b, join(b, numbers->right_batch, numbers->right_contracted), columns);
    left = ir_transpose(b, left, left_order);
    right = ir_transpose(b, right, right_order);

    int batch_end = (int)numbers->left_batch.count;
    int rows_end = batch_end + (int)rows.count;
    int columns_start = right->rank - (int)columns.count;
    dim_list shape = {0};
    ir_push_sizes(b, &shape, left, 0, rows_end);
    ir_push_sizes(b, &shape, right, columns_start, right->rank);

    left = ir_flatten(b, left, rows_end, left->rank);
    if (batch_end > 0)
        left = ir_flatten(b, left, batch_end, rows_end);
    right = ir_flatten(b, right, columns_start, right->rank);
    right = ir_flatten(b, right, batch_end, columns_start);
    return ir_reshape(b, ir_matmul(b, left, right), shape);
}

ir_value *ir_softmax(ir_builder *b, ir_value *x, int axis, bool logarithm)
{
    int last = x->rank - 1;
    softmax_attributes softmax = {.logarithm = logarithm};
    x = ir_move_axis(b, x, axis, last);
    return ir_move_axis(b, ir_emit(b, OP_SOFTMAX, &softmax, VALUES(x)), last, axis);
}
