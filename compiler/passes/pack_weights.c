/* Stores the constant weights of products and convolutions in the layout that their kernels read,
 * so that loading a model moves no weight. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/weights.h"
#include "kernels/base/view.h"

#include <string.h>

static ir_value *in_panels(ir_builder *b, table *packed, const ir_value *weights)
{
    int64_t key[1 + TVMB_MAX_RANK] = {(intptr_t)weights->data};
    memcpy(key + 1, weights->shape, (size_t)weights->rank * sizeof(dim));
    table_value *known = table_put(b->memory, packed, key, sizeof key);
    tvmb_view source = ir_constant_view(weights);
    if (!known->pointer) {
        int64_t size;
        if (!layout_byte_size(TVMB_LAYOUT_PANELS, source.dtype, source.rank, source.shape, &size))
            ir_fail(b, TVMB_UNSUPPORTED, "the weights are too large to pack");
        tvmb_view panels = source;
        panels.layout = TVMB_LAYOUT_PANELS;
        panels.data = known->pointer = arena_allocate(b->memory, (size_t)size, 1);
        view_copy(&panels, &source);
    }
    return packed_like(b, weights, TVMB_LAYOUT_PANELS, known->pointer);
}

static ir_value *pack(ir_builder *b, ir_node *node, void *packed)
{
    for (int i = 0; node->op != OP_GATHER && i < node->input_count; i++) {
        const ir_value *weights = node->inputs[i];
        if (node->info->packed_inputs >> i & 1 && weights->data && weights->dtype == TVMB_F32 &&
            weights->layout == TVMB_LAYOUT_STRIDED && ir_static_count(weights) > 0 &&
            (node->op != OP_MATMUL || weights->rank == 2))
            node->inputs[i] = in_panels(b, packed, weights);
    }
    return NULL;
}

void pack_weights(ir_module *module)
{
    rewrite(module, pack, &(table){0});
}
