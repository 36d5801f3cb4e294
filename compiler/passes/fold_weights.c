/* Folds what the builder found too large to fold at once: transposed, cast and scaled weights. */
#include "compiler/ir/fold.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "kernels/base/integer.h"

/* A result may be this many times its operands, as bytes made f64 are. Anything that grows more,
 * such as a large broadcast, is cheaper to make at run time than to store and read. */
enum {
    GROWTH = 8
};
/* Results up to this size are folded however they grow: masks and tables of positions. */
enum {
    ALWAYS_BYTES = 1 << 20
};

static int64_t size_of(const ir_value *value)
{
    return ir_static_count(value) * (int64_t)tvmb_dtype_size(value->dtype);
}

static int64_t constant_bytes(const ir_region *region)
{
    int64_t total = 0;
    IR_FOR_EACH_NODE (node, region) {
        if (node->op == IR_CONSTANT)
            total += size_of(node->outputs[0]);
        for (int i = 0; i < 2 && node->regions[i]; i++)
            total += constant_bytes(node->regions[i]);
    }
    return total;
}

static ir_value *fold_node(ir_builder *b, ir_node *node, void *model_bytes)
{
    if (node->output_count != 1 || node->op == IR_BROADCAST)
        return NULL;
    int64_t operand_bytes = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]->data)
            return NULL;
        operand_bytes += size_of(node->inputs[i]);
    }
    /* Measuring against the whole model too stops growth that repeats. */
    int64_t limit = GROWTH * int_min(operand_bytes, *(const int64_t *)model_bytes);
    return size_of(node->outputs[0]) <= int_max(limit, ALWAYS_BYTES) ? folded(b, node->outputs[0])
                                                                     : NULL;
}

void fold_weights(ir_module *module)
{
    int64_t model_bytes = 0;
    for (size_t i = 0; i < module->functions.count; i++)
        model_bytes += constant_bytes(module->functions.at[i]->body);
    rewrite(module, fold_node, &model_bytes);
}
