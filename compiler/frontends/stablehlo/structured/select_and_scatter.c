/* select_and_scatter, the gradient of pooling: a loop over the taps finds the position that each
 * window selects, and the source is scattered to those. */
#include "compiler/frontends/stablehlo/structured/scatter.h"
#include "compiler/frontends/stablehlo/structured/window.h"

/* Both are an element and its row-major position, which is negative where there is none. */
static ir_values select_tap(ir_builder *b, ir_values chosen, ir_values tap, const void *predicate)
{
    ir_value *stays =
        hlo_apply(b, predicate, ir_values_of(b, VALUES(chosen.at[0], tap.at[0]))).at[0];
    ir_value *has_one = ir_unary(b, FN_NOT, ir_binary_number(b, FN_LESS, chosen.at[1], 0));
    stays = ir_binary(b, FN_AND, stays, has_one);
    stays = ir_binary(b, FN_OR, stays, ir_binary_number(b, FN_LESS, tap.at[1], 0));
    ir_value *element = ir_select(b, stays, chosen.at[0], tap.at[0]);
    return ir_values_of(b, VALUES(element, ir_select(b, stays, chosen.at[1], tap.at[1])));
}

static void lower_select_and_scatter(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    hlo_window window = hlo_read_window(call, x->rank);
    hlo_lambda predicate = hlo_read_predicate(call, 0, 2);
    hlo_lambda reducer = hlo_read_reducer(call, 1, 1);
    dim count = ir_element_count(b, x);

    ir_value *positions = ir_reshape(b, ir_iota(b, TVMB_I64, count), ir_shape_of(x));
    hlo_window_fold selection = {&window, ir_values_of(b, VALUES(x, positions)), .fold = select_tap,
                                 .state = &predicate};
    selection.fills =
        ir_values_of(b, VALUES(ir_number(b, x->dtype, 0), ir_integer(b, TVMB_I64, -1)));
    ir_value *chosen = hlo_fold_windows(b, &selection).at[1];

    ir_value *source =
        hlo_with_shape(b, hlo_operand_of_rank(call, 1, x->rank), ir_shape_of(chosen));
    ir_value *initial = ir_broadcast_to(b, hlo_operand_of_rank(call, 2, 0), LIST(count));
    hlo_scatter scatter = {
        .reducer = &reducer,
        .numbers = {.collapsed_axes = LIST(0), .indexed_axes = LIST(0), .bounds = BOUNDS_SKIP},
        .inputs = ir_values_of(b, &initial, 1),
        .updates = ir_values_of(b, &source, 1),
    };
    scatter.indices = ir_unsqueeze(b, chosen, LIST(x->rank));
    hlo_set_result(call, 0, ir_reshape(b, hlo_emit_scatter(b, scatter).at[0], ir_shape_of(x)));
}

const hlo_operator hlo_select_and_scatter_operators[] = {
    {"stablehlo.select_and_scatter", lower_select_and_scatter},
    {0},
};
