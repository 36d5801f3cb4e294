/* Stores the weights of products, convolutions and embeddings in fewer bits: those that the options
 * ask for, or the 16 that a half-precision model came with.
 *
 * An embedding table is stored transposed, as a product would have it. So one that is tied to a
 * product comes to the same bytes, which the file holds once. */
#include "compiler/passes/passes.h"
#include "compiler/passes/quantise.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/weights.h"

#include <string.h>

typedef struct narrowing {
    tvmb_weights wanted;
    ARRAY(const ir_value *) tables;
    ARRAY(const ir_value *) last_weights; /* of each function's last product */
    table made;                           /* views, by their source and layout */
} narrowing;

/* All leading axes make rows. */
static tvmb_view as_matrix(const ir_value *weights)
{
    int64_t columns = weights->shape[weights->rank - 1];
    int64_t shape[] = {ir_static_count(weights) / columns, columns};
    tvmb_view matrix = view_dense((void *)weights->data, weights->dtype, 2, shape);
    matrix.layout = weights->layout;
    return matrix;
}

/* Codes are never rounded again. */
static bool can_narrow(const ir_value *weights)
{
    bool is_halves = layout_is_narrow(weights->layout) &&
                     !narrow_is_integer(narrow_format_of(weights->layout).element);
    return weights->data && (weights->layout == TVMB_LAYOUT_STRIDED || is_halves) &&
           is_worth_narrowing(weights);
}

static bool multiplies_weights(const ir_node *node)
{
    return has_narrow_kernel(node) && can_narrow(node->inputs[1]);
}

static bool reads_table(const ir_node *node)
{
    return gathers_whole_rows(node) && node->inputs[0]->layout == TVMB_LAYOUT_STRIDED &&
           can_narrow(node->inputs[0]);
}

static void survey(arena *memory, narrowing *job, const ir_region *region, const ir_value **last)
{
    IR_FOR_EACH_NODE (node, region) {
        if (reads_table(node))
            ARRAY_PUSH(memory, job->tables, node->inputs[0]);
        if (node->op == OP_MATMUL && multiplies_weights(node))
            *last = node->inputs[1];
        for (int i = 0; i < 2 && node->regions[i]; i++)
            survey(memory, job, node->regions[i], last);
    }
}

static bool fits_table(const ir_value *weights, const ir_value *embedding)
{
    return weights->shape[0] == embedding->shape[1] && weights->shape[1] == embedding->shape[0];
}

/* An output head is a function's last product, if that scores the rows of a table. */
static bool is_head(const narrowing *job, const ir_value *weights)
{
    bool scores_rows = false;
    for (size_t i = 0; weights->rank == 2 && i < job->tables.count; i++)
        scores_rows |= fits_table(weights, job->tables.at[i]);
    tvmb_view view = ir_constant_view(weights);
    size_t size = (size_t)view_stored_size(&view);
    for (size_t i = 0; scores_rows && i < job->last_weights.count; i++) {
        const ir_value *last = job->last_weights.at[i];
        if (last->dtype == weights->dtype && last->layout == weights->layout &&
            ir_same_shape(last, weights) &&
            (last->data == weights->data || memcmp(last->data, weights->data, size) == 0))
            return true;
    }
    return false;
}

static bool may_be_tied(const narrowing *job, const ir_value *embedding)
{
    for (size_t i = 0; i < job->last_weights.count; i++) {
        if (fits_table(job->last_weights.at[i], embedding))
            return true;
    }
    return false;
}

/* A group's header then costs int8 half a bit a weight, and int4 one. */
static narrow_format format_for(tvmb_weights wanted, tvmb_dtype dtype, bool needs_8_bits)
{
    if (wanted == TVMB_WEIGHTS_INT4 && !needs_8_bits)
        return (narrow_format){NARROW_INT4, SCALING_SHORT, 32};
    if (wanted == TVMB_WEIGHTS_INT4 || wanted == TVMB_WEIGHTS_INT8)
        return (narrow_format){NARROW_INT8, SCALING_SYMMETRIC, 64};
    /* Going from one 16-bit float to the other would lose accuracy and save nothing. */
    return half_format(dtype_is_half(dtype)         ? dtype
                       : wanted == TVMB_WEIGHTS_F16 ? TVMB_F16
                                                    : TVMB_BF16);
}

static tvmb_view as_strided(arena *memory, const tvmb_view *matrix)
{
    if (matrix->layout == TVMB_LAYOUT_STRIDED)
        return *matrix;
    tvmb_dtype stored = narrow_dtype(narrow_format_of(matrix->layout).element);
    void *data = arena_allocate(memory, (size_t)view_element_count(matrix), sizeof(uint16_t));
    tvmb_view unpacked = view_dense(data, stored, matrix->rank, matrix->shape);
    narrow_unpack(&unpacked, matrix);
    return unpacked;
}

/* Has no data if the matrix stays as it is. */
static tvmb_view narrowed(ir_builder *b, narrowing *job, tvmb_view matrix, bool needs_8_bits)
{
    narrow_format format = format_for(job->wanted, matrix.dtype, needs_8_bits);
    if ((job->wanted == TVMB_WEIGHTS_AS_GIVEN && !dtype_is_half(matrix.dtype)) ||
        (layout_is_narrow(matrix.layout) && !narrow_is_integer(format.element)))
        return (tvmb_view){0};
    int64_t key[] = {(intptr_t)matrix.data, matrix.dtype,      matrix.shape[0],
                     matrix.shape[1],       matrix.strides[0], narrow_layout(format)};
    table_value *known = table_put(b->memory, &job->made, key, sizeof key);
    if (!known->pointer) {
        matrix = as_strided(b->memory, &matrix);
        tvmb_view made = quantise(b->memory, &matrix, format);
        known->pointer = arena_copy(b->memory, &made, sizeof made);
    }
    return *(const tvmb_view *)known->pointer;
}

static ir_value *gather_columns(ir_builder *b, narrowing *job, const ir_node *node)
{
    const ir_value *embedding = node->inputs[0];
    if (job->wanted == TVMB_WEIGHTS_AS_GIVEN && !may_be_tied(job, embedding))
        return NULL;
    tvmb_view transposed = {(void *)embedding->data, embedding->dtype, .rank = 2,
                            .shape = {embedding->shape[1], embedding->shape[0]},
                            .strides = {1, embedding->shape[1]}};
    tvmb_view made = narrowed(b, job, transposed, true);
    if (!made.data)
        return NULL;
    gather_attributes gather = *(const gather_attributes *)node->attributes;
    gather.numbers.indexed_axes = gather.numbers.collapsed_axes = LIST(1);
    ir_value type = {embedding->dtype, made.rank, made.shape};
    return ir_emit(b, OP_GATHER, &gather,
                   VALUES(packed_like(b, &type, made.layout, made.data), node->inputs[1]));
}

static ir_value *narrow(ir_builder *b, ir_node *node, void *state)
{
    narrowing *job = state;
    if (reads_table(node))
        return gather_columns(b, job, node);
    if (!multiplies_weights(node))
        return NULL;
    const ir_value *weights = node->inputs[1];
    bool needs_8_bits = job->wanted == TVMB_WEIGHTS_INT4 && is_head(job, weights);
    tvmb_view made = narrowed(b, job, as_matrix(weights), needs_8_bits);
    if (made.data)
        node->inputs[1] = packed_like(b, weights, made.layout, made.data);
    return NULL;
}

void narrow_weights(ir_module *module)
{
    narrowing job = {module->options->weights};
    for (size_t i = 0; i < module->functions.count; i++) {
        const ir_value *last = NULL;
        survey(&module->memory, &job, module->functions.at[i]->body, &last);
        if (last)
            ARRAY_PUSH(&module->memory, job.last_weights, last);
    }
    rewrite(module, narrow, &job);
}
