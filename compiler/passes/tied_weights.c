/* Has an embedding table that is also the weights of a product, transposed, read from the product's
 * panels. The file stores equal bytes once, so the table then costs nothing. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/weights.h"
#include "kernels/base/integer.h"
#include "kernels/base/view.h"

/* A row read from panels takes a cache line for each element, so a small table is left alone. */
enum {
    LEAST_ELEMENTS = 1 << 16,
    LEAST_WIDTH = 16, /* a row must be well over the two integers that locate it */
};

static bool is_large_table(const ir_value *value)
{
    return value->data && value->dtype == TVMB_F32 && value->layout == TVMB_LAYOUT_STRIDED &&
           value->shape[0] <= INT32_MAX && value->shape[1] >= LEAST_WIDTH &&
           ir_static_count(value) >= LEAST_ELEMENTS;
}

static bool packs_transpose_of(const ir_value *packed, const ir_value *embedding)
{
    int64_t rows = embedding->shape[0];
    int64_t width = embedding->shape[1];
    if (packed->layout != TVMB_LAYOUT_PANELS || packed->rank != 2 || packed->shape[0] != width ||
        packed->shape[1] != rows)
        return false;
    const uint32_t *bits = embedding->data;
    for (int64_t row = 0; row < rows; row++) {
        const uint32_t *column = (const uint32_t *)packed->data +
                                 row / PANEL_WIDTH * width * PANEL_WIDTH + row % PANEL_WIDTH;
        for (int64_t i = 0; i < width; i++) {
            if (column[i * PANEL_WIDTH] != bits[row * width + i])
                return false;
        }
    }
    return true;
}

static const ir_value *find_panels(const ir_region *region, const ir_value *embedding)
{
    IR_FOR_EACH_NODE (node, region) {
        if (node->op == OP_MATMUL && packs_transpose_of(node->inputs[1], embedding))
            return node->inputs[1];
        for (int i = 0; i < 2 && node->regions[i]; i++) {
            const ir_value *found = find_panels(node->regions[i], embedding);
            if (found)
                return found;
        }
    }
    return NULL;
}

/* The panel of each row, and its place within that. */
static ir_value *row_places(ir_builder *b, int64_t rows)
{
    int32_t *places = ARENA_NEW(b->memory, int32_t, 2 * (size_t)rows);
    for (int64_t row = 0; row < rows; row++) {
        places[2 * row] = (int32_t)(row / PANEL_WIDTH);
        places[2 * row + 1] = (int32_t)(row % PANEL_WIDTH);
    }
    return ir_constant(b, TVMB_I32, LIST(rows, 2), places);
}

static ir_value *read_from_panels(ir_builder *b, ir_node *node, void *unused)
{
    (void)unused;
    if (!gathers_whole_rows(node) || !is_large_table(node->inputs[0]))
        return NULL;
    const ir_value *embedding = node->inputs[0];
    const ir_value *packed = NULL;
    for (size_t i = 0; !packed && i < b->module->functions.count; i++)
        packed = find_panels(b->module->functions.at[i]->body, embedding);
    if (!packed)
        return NULL;

    /* Looking the places up, where arithmetic would do, treats a stray index just as before. */
    gather_attributes gather = *(const gather_attributes *)node->attributes;
    gather.window_sizes = LIST(2);
    ir_value *places =
        ir_emit(b, OP_GATHER, &gather, VALUES(row_places(b, embedding->shape[0]), node->inputs[1]));

    dim_list shape =
        LIST(int_ceil_divide(embedding->shape[0], PANEL_WIDTH), embedding->shape[1], PANEL_WIDTH);
    gather.numbers.indexed_axes = gather.numbers.collapsed_axes = LIST(0, 2);
    gather.window_sizes = LIST(embedding->shape[1]);
    return ir_emit(b, OP_GATHER, &gather,
                   VALUES(ir_constant(b, TVMB_F32, shape, packed->data), places));
}

void share_tied_weights(ir_module *module)
{
    rewrite(module, read_from_panels, NULL);
}
