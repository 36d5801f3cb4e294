/* reduce_window, which is also how JAX writes pooling and running totals. */
#include "compiler/frontends/stablehlo/structured/reduction.h"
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

/* Whether the window is as long as one axis, and ends on each element in turn or starts on it. */
static bool is_running(ir_builder *b, const hlo_window *window, const ir_value *x,
                       cumulate_attributes *running)
{
    int_list axes = sliding_axes(window);
    int64_t axis = axes.at[0];
    if (axes.count != 1 || !spans_axis(window, x, axis) || window->strides.at[axis] != 1)
        return false;
    dim low = window->padding.low.at[axis];
    dim high = window->padding.high.at[axis];
    running->axis = axis;
    running->reverse = high != 0;
    return (low == 0 || high == 0) &&
           dim_add(b->dims, low, high) == dim_subtract(b->dims, x->shape[axis], 1);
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
    cumulate_attributes running = {kind};
    if (pads_nothing && is_running(b, &window, x, &running))
        return ir_emit(b, OP_CUMULATE, &running, VALUES(x));
    ir_value *totals = try_reduce(b, kind, x, &window);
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

/* ---- Other reducers ---- */

typedef struct running_totals {
    const hlo_reduction *reduction;
    cumulate_attributes along;
} running_totals;

/* The carried totals each cover `reach` elements, which is carried last, and this doubles it. */
static void double_reach(ir_builder *b, ir_trip *trip, void *state)
{
    const running_totals *running = state;
    const hlo_reduction *reduction = running->reduction;
    int count = (int)reduction->inputs.count;
    int rank = trip->carried.at[0]->rank;
    int axis = (int)running->along.axis;
    bool reverse = running->along.reverse;
    dim length = trip->carried.at[0]->shape[axis];
    dim reach = ir_to_dim(b, trip->carried.at[count], 0, DIM_ANY_SIZE);

    pad_attributes shift = {.low.count = rank, .high.count = rank};
    (reverse ? &shift.high : &shift.low)->at[axis] = reach;
    ir_values near = ir_values_of(b, trip->carried.at, count);
    ir_values far = ir_values_of(b, near.at, count);
    for (int i = 0; i < count; i++) {
        far.at[i] = ir_pad(b, near.at[i], &shift, PAD_CONSTANT, reduction->initial.at[i]);
        far.at[i] = ir_slice(b, far.at[i], axis, reverse ? reach : 0, length, 1);
    }
    trip->next = hlo_combine(b, &reduction->reducer, reverse ? near : far, reverse ? far : near);
    reach = dim_multiply(b->dims, 2, reach);
    ARRAY_PUSH(b->memory, trip->next, ir_from_dim(b, TVMB_I64, reach));
    trip->condition = ir_from_dim(b, TVMB_BOOL, dim_at_most(b->dims, reach, length));
}

static ir_values run_by_doubling(ir_builder *b, running_totals *running)
{
    ir_value *reach = ir_integer(b, TVMB_I64, 1);
    ir_values carried = ir_values_join(b, running->reduction->inputs, ir_values_of(b, &reach, 1));
    ir_values totals = ir_while(b, ir_integer(b, TVMB_BOOL, true), carried, double_reach, running);
    totals.count--;
    return totals;
}

static ir_values combine_taps(ir_builder *b, ir_values totals, ir_values taps, const void *reducer)
{
    return hlo_combine(b, reducer, totals, taps);
}

/* ---- The ops ---- */

/* No values, if kernels cannot make them all. */
static ir_values reduce_by_kernels(ir_builder *b, const hlo_reduction *reduction,
                                   const reduce_kind *kinds, const hlo_window *window)
{
    ir_values results = ir_values_copy(b, reduction->inputs);
    for (size_t i = 0; i < results.count; i++) {
        ir_value *initial = reduction->initial.at[i];
        ir_value *totals = try_kernels(b, kinds[i], results.at[i], initial, *window);
        if (!totals)
            return (ir_values){0};
        results.at[i] = hlo_include_initial(b, kinds[i], initial, totals);
    }
    return results;
}

/* The variant says whether the window is given by operands. */
static void lower_reduce_window(ir_builder *b, hlo_call *call)
{
    hlo_reduction reduction = hlo_read_reduction(call, call->variant ? WINDOW_OPERAND_COUNT : 0);
    int rank = reduction.inputs.at[0]->rank;
    hlo_window window =
        call->variant ? read_dynamic_window(call, rank) : hlo_read_window(call, rank);
    dim length = dim_product(b->dims, window.size.at, rank);
    const reduce_kind *kinds = hlo_kernel_kinds(b, &reduction, length);
    running_totals running = {&reduction};

    ir_values results = {0};
    if (kinds)
        results = reduce_by_kernels(b, &reduction, kinds, &window);
    else if (!hlo_is_short(b, length) &&
             is_running(b, &window, reduction.inputs.at[0], &running.along))
        results = run_by_doubling(b, &running);
    if (results.count == 0)
        results =
            hlo_fold_windows(b, &(hlo_window_fold){&window, reduction.inputs, reduction.initial,
                                                   combine_taps, &reduction.reducer});
    hlo_set_results(call, results);
}

const hlo_operator hlo_reduce_window_operators[] = {
    {"stablehlo.reduce_window", lower_reduce_window, false},
    {"@stablehlo.dynamic_reduce_window", lower_reduce_window, true},
    {0},
};
