/* LSTM, GRU and RNN, as a loop for each direction. The product with the inputs is taken for all
 * steps beforehand, which leaves a trip one product with the state and its elementwise work. */
#include "compiler/frontends/onnx/layers/activation.h"
#include "compiler/frontends/onnx/layers/operands.h"
#include "compiler/ir/counted_loop.h"

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_FIRST_STATE, /* the hidden state, then an LSTM's cell */
    INPUT_PEEPHOLES = INPUT_FIRST_STATE + 2,
};

enum {
    MAX_STATES = 2,
    MAX_ACTIVATIONS = 3,
};

typedef struct pass pass;

/* One kind of cell. `advance` replaces the states, given one step of the projected inputs. */
typedef struct cell {
    int gate_count;
    int state_count;
    int activation_count;
    const char *activations[MAX_ACTIVATIONS];
    void (*advance)(ir_builder *b, const pass *run, ir_value *input, ir_value **states);
} cell;

/* One direction of one node. */
struct pass {
    const onnx_call *call;
    const cell *kind;
    int direction;
    bool backward;
    dim steps;
    dim units;
    onnx_activation activations[MAX_ACTIVATIONS];
    ir_value *projected;  /* [steps, batch, gates * units] */
    ir_value *recurrence; /* [units, gates * units] */
    ir_value *state_bias; /* [gates * units], if it is not already in `projected`; else NULL */
    ir_value *peepholes;  /* [3 * units], or NULL */
    ir_value *lengths;    /* i64 [batch, 1], or NULL */
};

/* ---- Cells ---- */

static ir_value *gates(ir_builder *b, const pass *run, ir_value *x, int first, int count)
{
    return ir_slice(b, x, x->rank - 1, dim_multiply(b->dims, run->units, first),
                    dim_multiply(b->dims, run->units, count), 1);
}

static ir_value *activate(ir_builder *b, const pass *run, int index, ir_value *x)
{
    if (onnx_has(run->call, "clip")) {
        double bound = onnx_float(run->call, "clip", 0);
        x = ir_clamp(b, x, -bound, bound);
    }
    return onnx_activate(b, run->call, &run->activations[index], x);
}

static ir_value *complement(ir_builder *b, ir_value *x)
{
    return ir_subtract(b, ir_number(b, x->dtype, 1), x);
}

static void advance_rnn(ir_builder *b, const pass *run, ir_value *input, ir_value **states)
{
    states[0] = activate(b, run, 0, ir_add(b, ir_matmul(b, states[0], run->recurrence), input));
}

/* The gates are update, reset and candidate. */
static void advance_gru(ir_builder *b, const pass *run, ir_value *input, ir_value **states)
{
    bool one_product = onnx_int(run->call, "linear_before_reset", 0);
    ir_value *hidden = states[0];
    ir_value *fed_back =
        ir_matmul(b, hidden, gates(b, run, run->recurrence, 0, one_product ? 3 : 2));
    if (run->state_bias)
        fed_back = ir_add(b, fed_back, run->state_bias);
    ir_value *opened[2];
    for (int i = 0; i < 2; i++)
        opened[i] = activate(b, run, 0,
                             ir_add(b, gates(b, run, fed_back, i, 1), gates(b, run, input, i, 1)));

    ir_value *recalled = one_product ? ir_multiply(b, opened[1], gates(b, run, fed_back, 2, 1))
                                     : ir_matmul(b, ir_multiply(b, opened[1], hidden),
                                                 gates(b, run, run->recurrence, 2, 1));
    ir_value *candidate = activate(b, run, 1, ir_add(b, recalled, gates(b, run, input, 2, 1)));
    states[0] = ir_add(b, ir_multiply(b, complement(b, opened[0]), candidate),
                       ir_multiply(b, opened[0], hidden));
}

static ir_value *lstm_gate(ir_builder *b, const pass *run, ir_value *sums, int index,
                           ir_value *memory)
{
    ir_value *sum = gates(b, run, sums, index, 1);
    if (run->peepholes)
        sum = ir_add(b, sum, ir_multiply(b, gates(b, run, run->peepholes, index, 1), memory));
    return activate(b, run, 0, sum);
}

/* The gates are input, output, forget and candidate. The clip does not bound the cell. */
static void advance_lstm(ir_builder *b, const pass *run, ir_value *input, ir_value **states)
{
    ir_value *sums = ir_add(b, ir_matmul(b, states[0], run->recurrence), input);
    ir_value *admit = lstm_gate(b, run, sums, 0, states[1]);
    ir_value *keep = onnx_int(run->call, "input_forget", 0) ? complement(b, admit)
                                                            : lstm_gate(b, run, sums, 2, states[1]);
    ir_value *candidate = activate(b, run, 1, gates(b, run, sums, 3, 1));
    states[1] = ir_add(b, ir_multiply(b, keep, states[1]), ir_multiply(b, admit, candidate));
    ir_value *shown = onnx_activate(b, run->call, &run->activations[2], states[1]);
    states[0] = ir_multiply(b, lstm_gate(b, run, sums, 1, states[1]), shown);
}

typedef enum cell_id {
    CELL_RNN,
    CELL_GRU,
    CELL_LSTM,
} cell_id;

static const cell cells[] = {
    [CELL_RNN] = {1, 1, 1, {"Tanh"}, advance_rnn},
    [CELL_GRU] = {3, 1, 2, {"Sigmoid", "Tanh"}, advance_gru},
    [CELL_LSTM] = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, advance_lstm},
};

/* ---- Reading the node ---- */

/* The lists of parameters hold an entry only for each activation that takes one. */
static void read_activations(pass *run)
{
    const onnx_call *call = run->call;
    int each = run->kind->activation_count;
    int name_count, alpha_count, beta_count;
    const char *const *names = onnx_strings(call, "activations", &name_count);
    const float *alphas = onnx_floats(call, "activation_alpha", &alpha_count);
    const float *betas = onnx_floats(call, "activation_beta", &beta_count);
    int end = each * (run->direction + 1);
    if (name_count > 0 && name_count < end)
        ir_fail(call->b, TVMB_INVALID_MODEL, "each direction needs %d activations", each);

    for (int i = 0, alpha = 0, beta = 0; i < end; i++) {
        onnx_activation *found = &run->activations[i % each];
        *found =
            onnx_find_activation(call->b, name_count ? names[i] : run->kind->activations[i % each]);
        if (found->parameter_names[0] && alpha < alpha_count)
            found->parameters[0] = &alphas[alpha++];
        if (found->parameter_names[1] && beta < beta_count)
            found->parameters[1] = &betas[beta++];
    }
}

/* With layout 1, the batch comes before the steps or the directions. */
static ir_value *swap_layout(const onnx_call *call, ir_value *x)
{
    return onnx_int(call, "layout", 0) ? ir_move_axis(call->b, x, 0, 1) : x;
}

/* This direction's part of an optional input that must have this shape. */
static ir_value *direction_input(const pass *run, int index, dim_list shape, const char *name)
{
    ir_builder *b = run->call->b;
    ir_value *x = onnx_optional_input(run->call, index);
    if (!x)
        return NULL;
    if (index >= INPUT_FIRST_STATE && index < INPUT_PEEPHOLES)
        x = swap_layout(run->call, x);
    onnx_require_shape(b, x, shape, name);
    return ir_widen(b, ir_index(b, ir_reshape(b, x, shape), 0, run->direction));
}

static void read_weights(pass *run, ir_value *x, int directions)
{
    ir_builder *b = run->call->b;
    dim width = dim_multiply(b->dims, run->units, run->kind->gate_count);
    ir_value *w = direction_input(
        run, INPUT_W, LIST(directions, width, onnx_input_of_rank(run->call, INPUT_W, 3)->shape[2]),
        "W");
    ir_value *r = direction_input(run, INPUT_R, LIST(directions, width, run->units), "R");
    ir_value *bias =
        direction_input(run, INPUT_BIAS, LIST(directions, dim_multiply(b->dims, 2, width)), "B");
    run->peepholes = direction_input(run, INPUT_PEEPHOLES,
                                     LIST(directions, dim_multiply(b->dims, 3, run->units)), "P");
    run->recurrence = ir_move_axis(b, r, 0, 1);
    run->projected = ir_matmul(b, x, ir_move_axis(b, w, 0, 1));
    if (!bias)
        return;

    ir_value *input_bias = onnx_piece(b, bias, 0, 0, 2);
    ir_value *state_bias = onnx_piece(b, bias, 0, 1, 2);
    if (run->kind == &cells[CELL_GRU] && onnx_int(run->call, "linear_before_reset", 0))
        run->state_bias = state_bias;
    else
        input_bias = ir_add(b, input_bias, state_bias);
    run->projected = ir_add(b, run->projected, input_bias);
}

static ir_value *read_lengths(const onnx_call *call, const ir_value *x)
{
    ir_builder *b = call->b;
    ir_value *lengths = onnx_optional_input(call, INPUT_LENGTHS);
    if (!lengths)
        return NULL;
    onnx_require_shape(b, lengths, LIST(x->shape[1]), "sequence_lens");
    lengths = ir_cast(b, lengths, TVMB_I64);
    dim shortest = ir_to_dim(b, ir_reduce(b, REDUCE_MIN, lengths, LIST(0)), 0, DIM_ANY_INTEGER);
    dim longest = ir_to_dim(b, ir_reduce(b, REDUCE_MAX, lengths, LIST(0)), 0, DIM_ANY_INTEGER);
    ir_require(b, RELATION_AT_MOST, 0, shortest, "a sequence length is negative");
    ir_require(b, RELATION_AT_MOST, longest, x->shape[0], "a sequence length exceeds the input's");
    return ir_reshape(b, lengths, LIST(x->shape[1], 1));
}

/* ---- The loop ---- */

/* Past its length, a sequence keeps its state. Going backward, it thus waits for its last step. */
static void build_step(ir_builder *b, dim step, ir_trip *trip, void *state)
{
    const pass *run = state;
    if (run->backward)
        step = dim_subtract(b->dims, dim_subtract(b->dims, run->steps, 1), step);
    ir_value *states[MAX_STATES] = {0};
    for (int i = 0; i < run->kind->state_count; i++)
        states[i] = trip->carried.at[i];
    run->kind->advance(b, run, ir_trip_element(b, run->projected, 0, step), states);

    ir_value *ended = run->lengths ? ir_binary_dim(b, FN_LESS_EQUAL, run->lengths, step) : NULL;
    for (int i = 0; i < run->kind->state_count; i++) {
        ir_value *next = ended ? ir_select(b, ended, trip->carried.at[i], states[i]) : states[i];
        ARRAY_PUSH(b->memory, trip->next, next);
    }
    if (onnx_wants_output(run->call, 0))
        ARRAY_PUSH(b->memory, trip->scanned, trip->next.at[0]);
}

/* Zeros what lies at or after each sequence's length. */
static ir_value *clear_from_length(ir_builder *b, const pass *run, ir_value *x, ir_value *step)
{
    if (!run->lengths)
        return x;
    return ir_select(b, ir_binary(b, FN_LESS, step, run->lengths), x, ir_number(b, x->dtype, 0));
}

/* Gives this direction's part of each of the node's outputs. */
static void run_pass(pass *run, dim batch, int directions, ir_value *outputs[1 + MAX_STATES])
{
    ir_builder *b = run->call->b;
    int state_count = run->kind->state_count;
    ir_values initial = {0};
    for (int i = 0; i < state_count; i++) {
        ir_value *given =
            direction_input(run, INPUT_FIRST_STATE + i, LIST(directions, batch, run->units),
                            i ? "initial_c" : "initial_h");
        ir_value *first =
            given ? given : ir_full(b, run->projected->dtype, LIST(batch, run->units), 0);
        ARRAY_PUSH(b->memory, initial, first);
    }
    ir_values results = ir_for(b, run->steps, initial, build_step, run);

    for (int i = 0; i < state_count; i++)
        outputs[1 + i] = clear_from_length(b, run, results.at[i], ir_integer(b, TVMB_I64, 0));
    if (onnx_wants_output(run->call, 0)) {
        ir_value *y =
            run->backward ? ir_reverse(b, results.at[state_count], 0) : results.at[state_count];
        outputs[0] = clear_from_length(b, run, y, ir_iota_along(b, TVMB_I64, run->steps, 0, 3));
    }
}

static void lower_recurrent(ir_builder *b, onnx_call *call)
{
    static const char *const ways[] = {"forward", "reverse", "bidirectional", NULL};
    int way = onnx_choice(call, "direction", ways);
    int directions = way == 2 ? 2 : 1;
    ir_value *x = swap_layout(call, onnx_input_of_rank(call, INPUT_X, 3));
    dim units = onnx_input_of_rank(call, INPUT_R, 3)->shape[2];
    if (onnx_has(call, "hidden_size"))
        ir_require(b, RELATION_EQUAL, units, onnx_count(call, "hidden_size", 0),
                   "R does not fit \"hidden_size\"");

    pass common = {call, &cells[call->variant], .steps = x->shape[0], .units = units,
                   .lengths = read_lengths(call, x)};
    ir_value *outputs[2][1 + MAX_STATES] = {0};
    for (int direction = 0; direction < directions; direction++) {
        pass run = common;
        run.direction = direction;
        run.backward = way == 1 || direction == 1;
        read_activations(&run);
        read_weights(&run, ir_widen(b, x), directions);
        run_pass(&run, x->shape[1], directions, outputs[direction]);
    }

    for (int i = 0; i <= common.kind->state_count; i++) {
        if (!onnx_wants_output(call, i))
            continue;
        ir_value *y = ir_stack(b, (ir_value *[]){outputs[0][i], outputs[1][i]}, directions, i == 0);
        if (onnx_int(call, "layout", 0))
            y = ir_move_axis(b, y, y->rank - 2, 0);
        onnx_set_output(call, i, ir_cast(b, y, x->dtype));
    }
}

const onnx_operator onnx_recurrent_operators[] = {
    {"GRU", 7, lower_recurrent, CELL_GRU},
    {"LSTM", 7, lower_recurrent, CELL_LSTM},
    {"RNN", 7, lower_recurrent, CELL_RNN},
    {0},
};
