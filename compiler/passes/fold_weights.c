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
enum {
    /* Results up to this size are folded however they grow: masks and tables of positions. */
    ALWAYS_BYTES = 1 << 20,
    /* But no more than this of them in all, so that a small model stays a small file. */
    SPARE_BYTES = 16 << 20,
    /* What is left undone is done on every call. Any model may move this many bytes, and take as
     * many steps of arithmetic. */
    SPARE_WORK = 1 << 27,
    /* For each byte of weights: enough to unpack, scale and transpose codes, */
    MOVES_PER_BYTE = 128,
    /* and to take 4,096 constant rows, such as a bound prompt's, through every layer. */
    FLOPS_PER_BYTE = 2048,
};

/* What is left of it. */
typedef struct budget {
    int64_t growth;
    op_cost work;
} budget;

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

static ir_value *fold_node(ir_builder *b, ir_node *node, void *state)
{
    if (node->output_count != 1 || node->op == IR_BROADCAST || node->outputs[0]->is_list)
        return NULL;
    int64_t operand_bytes = 0;
    int64_t freed = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]->data)
            return NULL;
        operand_bytes += size_of(node->inputs[i]);
        freed += node->inputs[i]->uses == 1 ? size_of(node->inputs[i]) : 0;
    }
    budget *left = state;
    int64_t size = size_of(node->outputs[0]);
    if (size > int_max(GROWTH * operand_bytes, ALWAYS_BYTES) || size - freed > left->growth)
        return NULL;
    tensor_type type = ir_type_of(node->outputs[0]);
    ir_application applied = application_of(node, &type);
    op_cost cost = fold_cost(&applied);
    if (cost.flops > left->work.flops || cost.bytes > left->work.bytes)
        return NULL;
    left->growth -= size - freed;
    left->work.flops -= cost.flops;
    left->work.bytes -= cost.bytes;
    return folded(b, node->outputs[0]);
}

void fold_weights(ir_module *module)
{
    int64_t model_bytes = 0;
    for (size_t i = 0; i < module->functions.count; i++)
        model_bytes += constant_bytes(module->functions.at[i]->body);
    budget left = {SPARE_BYTES + GROWTH * model_bytes,
                   {.flops = SPARE_WORK + FLOPS_PER_BYTE * (double)model_bytes,
                    .bytes = SPARE_WORK + MOVES_PER_BYTE * (double)model_bytes}};
    rewrite(module, fold_node, &left);
}
