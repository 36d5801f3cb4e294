/* reduce_window, which is also how JAX writes pooling and running totals, and select_and_scatter.
 */
#include "compiler/frontends/stablehlo/structured/reduction.h"
#include "compiler/frontends/stablehlo/structured/scatter.h"
#include "compiler/frontends/stablehlo/structured/window.h"

/* The operands that follow the initial values in the dynamic form. */
enum {
    SIZE,
    STRIDES,
    INPUT_DILATIONS,
    DILATIONS,
    PADDING,
    WINDOW_OPERAND_COUNT
};

static hlo_window read_window(const hlo_call *call, int rank)
{
    hlo_window window = {
        .size = hlo_int_list_of(call, "window_dimensions", rank, 0),
        .strides = hlo_int_list_of(call, "window_strides", rank, 1),
        .dilations = hlo_int_list_of(call, "window_dilations", rank, 1),
        .input_dilations = hlo_int_list_of(call, "base_dilations", rank, 1),
        .padding = hlo_read_padding(call, rank),
    };
    for (int axis = 0; axis < rank; axis++)
        ir_require(call->b, RELATION_AT_MOST, 1, window.size.at[axis], "the window is empty");
    hlo_check_window(call->b, &window);
    return window;
}

static hlo_window read_dynamic_window(const hlo_call *call, int rank)
{
    int first = call->operand_count - WINDOW_OPERAND_COUNT;
    hlo_window window;
    window.size = hlo_dim_list(call, first + SIZE, DIM_ANY_SIZE, rank);
    window.strides = hlo_dim_list(call, first + STRIDES, DIM_ANY_SIZE, rank);
    window.input_dilations = hlo_dim_list(call, first + INPUT_DILATIONS, DIM_ANY_SIZE, rank);
    window.dilations = hlo_dim_list(call, first + DILATIONS, DIM_ANY_SIZE, rank);
    window.padding = hlo_read_dynamic_padding(call, first + PADDING, rank);
    hlo_check_window(call->b, &window);
    return window;
}

/* ---- Kernels ---- */

static bool is_padded(const hlo_window *window, int axis)
{
    return window->padding.low.at[axis] != 0 || window->padding.high.at[axis] != 0 ||
           window->input_dilations.at[axis] != 1;
}

/* The axes along which a window is anything but each element on its own. */
static int_list sliding_axes(const hlo_window *window)
{
    int_list axes = {0};
    for (int axis = 0; axis < window->size.count; axis++) {
        if (window->size.at[axis] != 1 || window->strides.at[axis] != 1 || is_padded(window, axis))
            axes.at[axes.count++] = axis;
    }
    return axes;
}

static bool spans_axis(const hlo_window *window, const ir_value *x, int64_t axis)
{
    return window->size.at[axis] == x->shape[axis] && window->dilations.at[axis] == 1 &&
           window->input_dilations.at[axis] == 1;
}

/* A window as long as its axis, which starts on the first element or ends on the last. */
static ir_value *try_cumulate(ir_builder *b, reduce_kind kind, ir_value *x,
                              const hlo_window *window)
{
    int_list axes = sliding_axes(window);
    int64_t axis = axes.at[0];
    if (axes.count != 1 || !spans_axis(window, x, axis) || window->strides.at[axis] != 1)
        return NULL;
    dim low = window->padding.low.at[axis];
    dim high = window->padding.high.at[axis];
    if ((low != 0 && high != 0) ||
        dim_add(b->dims, dim_add(b->dims, low, high), 1) != x->shape[axis])
        return NULL;
    cumulate_attributes cumulate = {.kind = kind, .axis = axis, .reverse = high != 0};
    return ir_emit(b, OP_CUMULATE, &cumulate, VALUES(x));
}

static ir_value *try_reduce(ir_builder *b, reduce_kind kind, ir_value *x, const hlo_window *window)
{
    int_list axes = sliding_axes(window);
    for (int i = 0; i < axes.count; i++) {
        if (!spans_axis(window, x, axes.at[i]) || is_padded(window, (int)axes.at[i]))
            return NULL;
    }
    return ir_reduce(b, kind, x, axes);
}

/* Of the axes that do not slide, the last serves as the channels and the rest as the batch. */
static int_list pooling_order(const int_list *sliding, int rank, int *batch_rank)
{
    int_list order = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (!ir_list_contains(sliding, axis))
            order.at[order.count++] = axis;
    }
    *batch_rank = order.count > 0 ? (int)order.count - 1 : 0;
    int64_t channels = order.at[*batch_rank];
    for (int i = 0; i < sliding->count; i++)
        order.at[*batch_rank + i] = sliding->at[i];
    if (order.count > 0)
        order.at[rank - 1] = channels;
    order.count = rank;
    return order;
}

static ir_value *pool(ir_builder *b, reduce_kind kind, ir_value *x, const hlo_window *window)
{
    int_list axes = sliding_axes(window);
    pool_attributes pool = {.kind = kind, .window.may_be_empty = true};
    for (int i = 0; i < axes.count; i++) {
        ir_list_push(b, &pool.size, window->size.at[axes.at[i]]);
        ir_list_push(b, &pool.window.strides, window->strides.at[axes.at[i]]);
        ir_list_push(b, &pool.window.dilations, window->dilations.at[axes.at[i]]);
        ir_list_push(b, &pool.window.pad_low, window->padding.low.at[axes.at[i]]);
        ir_list_push(b, &pool.window.pad_high, window->padding.high.at[axes.at[i]]);
    }

    int batch_rank;
    int_list order = pooling_order(&axes, x->rank, &batch_rank);
    x = ir_transpose(b, x, order);
    dim_list shape = ir_shape_of(x);
    x = ir_flatten(b, x, batch_rank + (int)axes.count, x->rank);
    x = ir_emit(b, OP_POOL, &pool, VALUES(ir_flatten(b, x, 0, batch_rank)));
    for (int i = 0; i < axes.count; i++)
        shape.at[batch_rank + i] = x->shape[1 + i];
    return ir_transpose(b, ir_reshape(b, x, shape), ir_inverse_order(&order));
}

static bool is_fixed(const hlo_window *window)
{
    for (int axis = 0; axis < window->size.count; axis++) {
        if (window->size.at[axis] < 1 || window->size.at[axis] > INT32_MAX ||
            !dim_is_constant(window->strides.at[axis]) ||
            !dim_is_constant(window->dilations.at[axis]))
            return false;
    }
    return true;
}

/* Whether the window's padding is of the kind that a pool adds itself. */
static bool only_surrounds(ir_builder *b, const hlo_window *window)
{
    for (int axis = 0; axis < window->size.count; axis++) {
        dim least = dim_min(b->dims, window->padding.low.at[axis], window->padding.high.at[axis]);
        if (window->input_dilations.at[axis] != 1 || dim_less(b->dims, least, 0) != 0)
            return false;
    }
    return true;
}

/* The totals without the initial value, or NULL. StableHLO pads with that value where kernels pad
 * with nothing, which is the same unless counting it twice changes the total. */
static ir_value *try_kernels(ir_builder *b, reduce_kind kind, ir_value *x, ir_value *initial,
                             hlo_window window)
{
    bool pads_nothing = kind == REDUCE_MAX || kind == REDUCE_MIN || hlo_is_identity(kind, initial);
    ir_value *totals = try_reduce(b, kind, x, &window);
    if (!totals && pads_nothing)
        totals = try_cumulate(b, kind, x, &window);
    if (totals || !is_fixed(&window) || x->rank + 2 > TVMB_MAX_RANK)
        return totals;
    if (pads_nothing && only_surrounds(b, &window))
        return pool(b, kind, x, &window);

    x = hlo_window_input(b, &window, x, initial);
    for (int axis = 0; axis < x->rank; axis++) {
        window.input_dilations.at[axis] = 1;
        window.padding.low.at[axis] = 0;
        window.padding.high.at[axis] = 0;
    }
    return sliding_axes(&window).count ? pool(b, kind, x, &window) : x;
}

/* ---- The ops ---- */

static ir_values combine_taps(ir_builder *b, ir_values totals, ir_values taps, const void *reducer)
{
    return hlo_combine(b, reducer, totals, taps);
}

/* The variant says whether the window is given by operands. */
static void lower_reduce_window(ir_builder *b, hlo_call *call)
{
    hlo_reduction reduction = hlo_read_reduction(call, call->variant ? WINDOW_OPERAND_COUNT : 0);
    int rank = reduction.inputs.at[0]->rank;
    hlo_window window = call->variant ? read_dynamic_window(call, rank) : read_window(call, rank);
    const reduce_kind *kinds =
        hlo_kernel_kinds(b, &reduction, dim_product(b->dims, window.size.at, rank));

    ir_values results = {0};
    for (int i = 0; kinds && i < call->result_count; i++) {
        ir_value *initial = reduction.initial.at[i];
        ir_value *totals = try_kernels(b, kinds[i], reduction.inputs.at[i], initial, window);
        if (!totals)
            break;
        totals = hlo_include_initial(b, kinds[i], initial, totals);
        ARRAY_PUSH(b->memory, results, totals);
    }
    if (results.count < reduction.inputs.count)
        results =
            hlo_fold_windows(b, &(hlo_window_fold){&window, reduction.inputs, reduction.initial,
                                                   combine_taps, &reduction.reducer});
    hlo_set_results(call, results);
}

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
    hlo_window window = read_window(call, x->rank);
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

const hlo_operator hlo_reduce_window_operators[] = {
    {"stablehlo.reduce_window", lower_reduce_window, false},
    {"@stablehlo.dynamic_reduce_window", lower_reduce_window, true},
    {"stablehlo.select_and_scatter", lower_select_and_scatter},
    {0},
};
