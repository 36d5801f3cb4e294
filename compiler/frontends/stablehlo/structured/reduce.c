/* reduce and map. A reducer that no kernel has is applied to whole rows at a time. */
#include "compiler/frontends/stablehlo/structured/search.h"
#include "compiler/ir/counted_loop.h"

/* Up to this many rows are taken in order, so that a reducer which is not associative does what its
 * author is likely to expect. That is under a millisecond of trips. More rows are halved first. */
enum {
    MAX_ROWS_IN_ORDER = 256
};

static ir_value *has_many_rows(ir_builder *b, ir_values rows)
{
    return ir_from_dim(b, TVMB_BOOL, dim_less(b->dims, MAX_ROWS_IN_ORDER, rows.at[0]->shape[0]));
}

static ir_values slice_rows(ir_builder *b, ir_values rows, dim start, dim count, dim step)
{
    ir_values slices = ir_values_copy(b, rows);
    for (size_t i = 0; i < rows.count; i++)
        slices.at[i] = ir_slice(b, rows.at[i], 0, start, count, step);
    return slices;
}

/* Only neighbours are combined, so the reducer need not be commutative. */
static void halve(ir_builder *b, ir_trip *trip, void *reducer)
{
    dim count = trip->carried.at[0]->shape[0];
    dim pairs = dim_floor_divide(b->dims, count, 2);
    ir_values even = slice_rows(b, trip->carried, 0, pairs, 2);
    ir_values odd = slice_rows(b, trip->carried, 1, pairs, 2);
    ir_values combined = hlo_combine(b, reducer, even, odd);
    dim paired = dim_multiply(b->dims, 2, pairs);
    trip->next = slice_rows(b, trip->carried, paired, dim_modulo(b->dims, count, 2), 1);
    for (size_t i = 0; i < combined.count; i++)
        trip->next.at[i] = ir_concat(b, VALUES(combined.at[i], trip->next.at[i]), 0);
    trip->condition = has_many_rows(b, trip->next);
}

static void fold_row(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    const hlo_reduction *rows = state;
    ir_values row = ir_values_copy(b, rows->inputs);
    for (size_t i = 0; i < row.count; i++)
        row.at[i] = ir_trip_element(b, row.at[i], 0, index);
    trip->next = hlo_combine(b, &rows->reducer, trip->carried, row);
}

/* The axes in the set, ascending, and then the others. */
static int_list axes_first(int_list axes, int rank)
{
    int_list order = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (int axis = 0; axis < rank; axis++) {
            if (ir_list_contains(&axes, axis) == (pass == 0))
                order.at[order.count++] = axis;
        }
    }
    return order;
}

static ir_values reduce_by_region(ir_builder *b, hlo_reduction rows, int_list axes)
{
    int_list order = axes_first(axes, rows.inputs.at[0]->rank);
    for (size_t i = 0; i < rows.inputs.count; i++)
        rows.inputs.at[i] =
            ir_flatten(b, ir_transpose(b, rows.inputs.at[i], order), 0, (int)axes.count);
    dim_list shape = {0};
    ir_push_sizes(b, &shape, rows.inputs.at[0], 1, rows.inputs.at[0]->rank);

    if (dim_at_most(b->dims, rows.inputs.at[0]->shape[0], MAX_ROWS_IN_ORDER) != 1)
        rows.inputs = ir_while(b, has_many_rows(b, rows.inputs), rows.inputs, halve, &rows.reducer);
    ir_values initial = hlo_initial_totals(b, &rows, shape);
    return ir_for(b, rows.inputs.at[0]->shape[0], initial, fold_row, &rows);
}

static void lower_reduce(ir_builder *b, hlo_call *call)
{
    hlo_reduction reduction = hlo_read_reduction(call, 0);
    int_list axes = hlo_axes(call, "dimensions", reduction.inputs.at[0]->rank);
    dim length = 1;
    for (int i = 0; i < axes.count; i++)
        length = dim_multiply(b->dims, length, reduction.inputs.at[0]->shape[axes.at[i]]);

    const reduce_kind *kinds = hlo_kernel_kinds(b, &reduction, length);
    if (!kinds) {
        ir_values found = {0};
        if (axes.count == 1)
            found = hlo_try_search(b, &reduction, (int)axes.at[0]);
        hlo_set_results(call, found.count ? found : reduce_by_region(b, reduction, axes));
        return;
    }
    for (int i = 0; i < call->result_count; i++) {
        ir_value *totals = ir_reduce(b, kinds[i], reduction.inputs.at[i], axes);
        totals = hlo_include_initial(b, kinds[i], reduction.initial.at[i], totals);
        hlo_set_result(call, i, ir_squeeze(b, totals, axes));
    }
}

static void lower_map(ir_builder *b, hlo_call *call)
{
    ir_values inputs = hlo_operands_alike(call, 0, call->operand_count);
    hlo_lambda lambda = hlo_read_lambda(call, 0, call->operand_count, 1);
    hlo_set_results(call, hlo_apply(b, &lambda, inputs));
}

const hlo_operator hlo_reduce_operators[] = {
    {"stablehlo.reduce", lower_reduce},
    {"stablehlo.map", lower_map},
    {0},
};
