/* Reading a reduction, and recognising the reducers that kernels have. */
#include "compiler/frontends/stablehlo/structured/reduction.h"

#include "kernels/cpu/fold.h"

/* XLA takes about this many elements in order, and more as a tree. */
enum {
    MAX_SHORT_LENGTH = 32
};

hlo_reduction hlo_read_reduction(const hlo_call *call, int extra_count)
{
    ir_builder *b = call->b;
    int count = call->result_count;
    if (call->operand_count != 2 * count + extra_count)
        ir_fail(b, TVMB_INVALID_MODEL, "%d results need %d operands, not %d", count,
                2 * count + extra_count, call->operand_count);
    ir_values inputs = hlo_operands_alike(call, 0, count);
    hlo_operand_of_rank(call, count, 0);
    hlo_reduction reduction = {hlo_read_reducer(call, 0, count)};
    reduction.inputs = hlo_promote(b, &reduction.reducer, inputs);
    reduction.initial = hlo_promote(b, &reduction.reducer, hlo_operands_alike(call, count, count));
    return reduction;
}

ir_values hlo_initial_totals(ir_builder *b, const hlo_reduction *reduction, dim_list shape)
{
    ir_values totals = ir_values_copy(b, reduction->initial);
    for (size_t i = 0; i < totals.count; i++)
        totals.at[i] = ir_broadcast_to(b, totals.at[i], shape);
    return totals;
}

/* The function, if a result is just that of its own two arguments; else FN_COUNT. */
static function_id function_of_pair(const hlo_lambda *reducer, size_t result)
{
    const ir_node *node = reducer->results.at[result]->node;
    if (!node || node->input_count != 2)
        return FN_COUNT;
    const ir_value *left = reducer->arguments.at[result];
    const ir_value *right = reducer->arguments.at[reducer->results.count + result];
    int side = node->inputs[0] == right;
    bool takes_both = node->inputs[side] == left && node->inputs[1 - side] == right;
    return takes_both ? ir_function_of(node) : FN_COUNT;
}

static bool find_kind(function_id function, tvmb_dtype dtype, reduce_kind *kind)
{
    /* clang-format off */
    switch (function) {
    case FN_ADD:      *kind = REDUCE_SUM;     return true;
    case FN_MULTIPLY: *kind = REDUCE_PRODUCT; return true;
    case FN_MAXIMUM:  *kind = REDUCE_MAX;     return true;
    case FN_MINIMUM:  *kind = REDUCE_MIN;     return true;
    case FN_OR:       *kind = REDUCE_MAX;     return dtype == TVMB_BOOL;
    case FN_AND:      *kind = REDUCE_MIN;     return dtype == TVMB_BOOL;
    default:          return false;
    }
    /* clang-format on */
}

bool hlo_is_short(ir_builder *b, dim length)
{
    return dim_at_most(b->dims, length, MAX_SHORT_LENGTH) == 1;
}

/* Kernels keep a total of 16-bit floats in more bits, where a reducer rounds it at every step. A
 * short one is left to the reducer, so that it is the same in any implementation. */
const reduce_kind *hlo_kernel_kinds(ir_builder *b, const hlo_reduction *reduction, dim length)
{
    reduce_kind *kinds = ARENA_NEW(b->memory, reduce_kind, reduction->inputs.count);
    for (size_t i = 0; i < reduction->inputs.count; i++) {
        tvmb_dtype dtype = reduction->inputs.at[i]->dtype;
        if (!find_kind(function_of_pair(&reduction->reducer, i), dtype, &kinds[i]))
            return NULL;
        bool rounds = kinds[i] == REDUCE_SUM || kinds[i] == REDUCE_PRODUCT;
        if (rounds && hlo_is_short(b, length) && (dtype == TVMB_F16 || dtype == TVMB_BF16))
            return NULL;
    }
    return kinds;
}

bool hlo_is_identity(reduce_kind kind, const ir_value *initial)
{
    scalar element;
    scalar identity = fold_identity(kind, initial->dtype);
    return ir_is_splat(initial, &element) &&
           (dtype_is_float(initial->dtype) ? element.f == identity.f : element.i == identity.i);
}

ir_value *hlo_include_initial(ir_builder *b, reduce_kind kind, ir_value *initial, ir_value *totals)
{
    static const function_id functions[] = {[REDUCE_SUM] = FN_ADD,
                                            [REDUCE_PRODUCT] = FN_MULTIPLY,
                                            [REDUCE_MAX] = FN_MAXIMUM,
                                            [REDUCE_MIN] = FN_MINIMUM};
    return hlo_is_identity(kind, initial) ? totals : ir_binary(b, functions[kind], initial, totals);
}
