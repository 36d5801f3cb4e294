/* Keeps weights that a model widens before it multiplies by them as narrow as they came: 16-bit
 * floats that it casts, and codes that it dequantises as (codes - zero) * scale. Folding would
 * otherwise make f32 of them. */
#include "compiler/ir/fold.h"
#include "compiler/ir/strides.h"
#include "compiler/passes/codes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantise.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/weights.h"
#include "kernels/base/element.h"

#include <string.h>

enum {
    BUDGET = 128, /* nodes looked at for one matrix, which keeps the time linear */
    GROWTH = 16,  /* no part of the work is more than so many times as large as the matrix */
};

/* Floats have only the first. */
enum {
    CODES,
    ZEROS,
    SCALES,
    PARTS
};

/* ---- Finding the parts, each in the shape of the weights ---- */

static bool split_product(ir_builder *b, const ir_value *value, ir_value *parts[PARTS])
{
    const ir_node *product = made_by_function(value, FN_MULTIPLY);
    for (int side = 0; product && side < 2; side++) {
        const ir_value *centred = product->inputs[side];
        const ir_node *difference = made_by_function(centred, FN_SUBTRACT);
        ir_value *codes = widened_codes(difference ? difference->inputs[0] : centred);
        if (!codes)
            continue;
        parts[CODES] = codes;
        parts[ZEROS] = difference ? difference->inputs[1] : ir_number(b, TVMB_F32, 0);
        parts[SCALES] = product->inputs[1 - side];
        for (int i = 0; i < PARTS; i++)
            parts[i] = ir_broadcast_to(b, parts[i], ir_shape_of(value));
        return true;
    }
    return false;
}

static bool find_parts(ir_builder *b, const ir_value *value, ir_value *parts[PARTS], int *budget)
{
    const ir_node *node = value->node;
    if (!node || --*budget < 0 || (value->dtype != TVMB_F32 && !dtype_is_half(value->dtype)))
        return false;
    /* The last rounding of a half-precision model's dequantised weights is left out. */
    if (ir_function_of(node) == FN_CAST && node->inputs[0]->dtype == TVMB_F32)
        return find_parts(b, node->inputs[0], parts, budget) && parts[SCALES];
    if (ir_function_of(node) == FN_CAST && dtype_is_half(node->inputs[0]->dtype)) {
        if (!find_parts(b, node->inputs[0], parts, budget))
            memcpy(parts, (ir_value *[PARTS]){[CODES] = node->inputs[0]}, PARTS * sizeof *parts);
        return value->dtype == TVMB_F32;
    }
    if (!ir_is_view(node->op))
        return split_product(b, value, parts);
    if (!find_parts(b, node->inputs[0], parts, budget))
        return false;
    for (int i = 0; i < PARTS && parts[i]; i++)
        parts[i] = rebuild(b, node, &parts[i]);
    return true;
}

/* ---- Working them out, in memory that lasts only until the matrix is packed ---- */

typedef struct coding {
    ir_builder *b;
    ir_builder scratch;
    const ir_value *weights;
    ir_value *parts[PARTS];
    int budget;
    tvmb_view packed;
} coding;

/* Copies only for a reshape that strides cannot express. */
static void take_view(coding *job, const ir_node *node, tvmb_view *view)
{
    tensor_type type = ir_type_of(node->inputs[0]);
    ir_strides strides = {0};
    memcpy(strides.at, view->strides, sizeof strides.at);
    const ir_value *made = node->outputs[0];
    tvmb_view result = view_dense(NULL, made->dtype, made->rank, made->shape);
    if (strides_of_view(job->b->dims, node->op, node->attributes, &type, &strides)) {
        result.data = element_address(view->dtype, view->data, strides.offset);
        memcpy(result.strides, strides.at, sizeof strides.at);
    } else {
        result.data = arena_allocate(job->scratch.memory, (size_t)view_element_count(view),
                                     tvmb_dtype_size(view->dtype));
        tvmb_view copy = view_dense(result.data, view->dtype, view->rank, view->shape);
        view_copy(&copy, view);
    }
    *view = result;
}

static bool evaluate(coding *job, const ir_value *value, tvmb_view *result)
{
    const ir_node *node = value->node;
    if (value->data) {
        *result = ir_constant_view(value);
        return value->layout == TVMB_LAYOUT_STRIDED;
    }
    if (!node || --job->budget < 0 || node->output_count != 1 || ir_has_effects(node) ||
        (!ir_is_view(node->op) && !ir_calls_kernel(node->op)) ||
        ir_static_count(value) / GROWTH > ir_static_count(job->weights))
        return false;
    tensor_type type = ir_type_of(value);
    ir_application applied = application_of(node, &type);
    if (!fold_can_run(&applied))
        return false;
    tvmb_view *inputs = ARENA_NEW(job->scratch.memory, tvmb_view, (size_t)node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        if (!evaluate(job, node->inputs[i], &inputs[i]))
            return false;
    }
    if (ir_is_view(node->op)) {
        *result = inputs[0];
        take_view(job, node, result);
        return true;
    }
    return fold_run(&job->scratch, &applied, inputs, result);
}

static void pack_parts(void *argument)
{
    coding *job = argument;
    tvmb_view views[PARTS] = {0};
    for (int i = 0; i < PARTS && job->parts[i]; i++) {
        if (!evaluate(job, job->parts[i], &views[i]))
            return;
    }
    if (job->parts[SCALES])
        job->packed = pack_codes(job->scratch.memory,
                                 &(coded_weights){views[CODES], views[ZEROS], views[SCALES]});
    else
        job->packed = quantise(job->scratch.memory, &views[CODES], half_format(views[CODES].dtype));
}

static void free_arena(void *memory)
{
    arena_free(memory);
}

static void keep_weights(ir_builder *b, ir_node *node, arena *scratch)
{
    const ir_value *weights = node->inputs[1];
    coding job = {b, *b, weights, .budget = BUDGET};
    /* A convolution gains more from Winograd's method than from codes. */
    if (!find_parts(b, weights, job.parts, &job.budget) ||
        (node->op == OP_CONV && job.parts[SCALES]))
        return;
    for (int i = 0; i < PARTS && job.parts[i]; i++)
        job.parts[i] = ir_flatten(b, job.parts[i], 0, weights->rank - 1);
    job.scratch.memory = scratch;
    arena_check(b->memory, arena_protect(scratch, pack_parts, &job));
    if (job.packed.data) {
        size_t size = (size_t)view_stored_size(&job.packed);
        node->inputs[1] = packed_like(b, weights, job.packed.layout,
                                      arena_copy(b->memory, job.packed.data, size));
    }
    arena_free(scratch);
}

static ir_value *keep(ir_builder *b, ir_node *node, void *scratch)
{
    if (has_narrow_kernel(node) && is_worth_narrowing(node->inputs[1]))
        keep_weights(b, node, scratch);

    /* Rows can be widened after they are looked up. */
    ir_value *rows = node->op == OP_GATHER ? operand_of(node->inputs[0], FN_CAST) : NULL;
    if (!rows || !rows->data || !dtype_is_half(rows->dtype) || node->inputs[0]->dtype != TVMB_F32)
        return NULL;
    return ir_cast(b, rebuild(b, node, (ir_value *[]){rows, node->inputs[1]}), TVMB_F32);
}

void undo_widening(ir_module *module)
{
    arena *scratch = ARENA_NEW(&module->memory, arena, 1);
    arena_defer(&module->memory, free_arena, scratch);
    rewrite(module, keep, scratch);
}
