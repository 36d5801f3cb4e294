/* Weights in the graph: which of them can be stored narrow, and making and joining packed ones. */
#include "compiler/passes/weights.h"

#include "compiler/passes/quantise.h"

#include <string.h>

/* Smaller matrices save nothing, and are often exact tables rather than learnt weights. */
enum {
    LEAST_ROWS = 16,
    LEAST_COLUMNS = 16,
    LEAST_ELEMENTS = 1024,
};

bool gathers_whole_rows(const ir_node *node)
{
    if (node->op != OP_GATHER || node->inputs[0]->rank != 2)
        return false;
    const gather_attributes *gather = node->attributes;
    const slice_numbers *numbers = &gather->numbers;
    return numbers->bounds != BOUNDS_SKIP && numbers->indexed_axes.count == 1 &&
           numbers->indexed_axes.at[0] == 0 && numbers->collapsed_axes.count == 1 &&
           numbers->collapsed_axes.at[0] == 0 && numbers->window_axes.count == 1 &&
           numbers->window_axes.at[0] == node->outputs[0]->rank - 1 &&
           gather->window_sizes.at[0] == node->inputs[0]->shape[1];
}

bool is_worth_narrowing(const ir_value *weights)
{
    int64_t count = ir_static_count(weights);
    if (weights->rank < 2 || count < LEAST_ELEMENTS ||
        (weights->dtype != TVMB_F32 && !dtype_is_half(weights->dtype)))
        return false;
    int64_t columns = weights->shape[weights->rank - 1];
    return columns >= LEAST_COLUMNS && count / columns >= LEAST_ROWS;
}

bool has_narrow_kernel(const ir_node *node)
{
    if (node->op == OP_CONV)
        return ((const conv_attributes *)node->attributes)->groups == 1;
    return node->op == OP_MATMUL && node->inputs[1]->rank == 2;
}

ir_value *packed_like(ir_builder *b, const ir_value *type, tvmb_layout layout, const void *data)
{
    ir_value *constant = ir_constant(b, type->dtype, ir_shape_of(type), data);
    constant->layout = layout;
    return constant;
}

bool can_join_narrow(const ir_value *weights)
{
    if (!layout_is_narrow(weights->layout) || weights->rank != 2 || weights->shape[1] % PANEL_WIDTH)
        return false;
    tvmb_view view = ir_constant_view(weights);
    narrow_matrix matrix = narrow_matrix_of(&view);
    for (int64_t row = 0; matrix.row_scales && row < matrix.rows; row++) {
        if (matrix.row_scales[row] != 1 || matrix.row_offsets[row] != 0)
            return false;
    }
    return true;
}

ir_value *join_narrow(ir_builder *b, ir_value *const *parts, size_t count)
{
    tvmb_view whole = ir_constant_view(parts[0]);
    for (size_t i = 1; i < count; i++)
        whole.shape[1] += parts[i]->shape[1];
    whole = allocate_narrow(b->memory, &whole, narrow_format_of(whole.layout));
    uint8_t *to = narrow_matrix_of(&whole).panels;
    for (size_t i = 0; i < count; i++) {
        tvmb_view view = ir_constant_view(parts[i]);
        narrow_matrix part = narrow_matrix_of(&view);
        size_t size = (size_t)(part.columns / PANEL_WIDTH * part.panel_size);
        to = (uint8_t *)memcpy(to, part.panels, size) + size;
    }
    ir_value type = {parts[0]->dtype, whole.rank, whole.shape};
    return packed_like(b, &type, whole.layout, whole.data);
}
