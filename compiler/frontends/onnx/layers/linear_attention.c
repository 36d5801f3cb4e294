/* LinearAttention: a loop over the tokens that keeps a matrix of keys by values for each head. */
#include "compiler/frontends/onnx/layers/operands.h"
#include "compiler/ir/counted_loop.h"

/* The sequences are [B, T, heads, ...], with a head for each of the state's. */
typedef struct recurrence {
    ir_value *queries;   /* [..., queries that share the head, key size] */
    ir_value *keys;      /* [..., 1, key size] */
    ir_value *values;    /* [..., 1, value size] */
    ir_value *retention; /* [..., key size or 1, 1], or NULL */
    ir_value *rates;     /* [..., 1, 1], or NULL */
    bool keeps_states;
} recurrence;

static void build_step(ir_builder *b, dim step, ir_trip *trip, void *argument)
{
    const recurrence *tokens = argument;
    ir_value *state = trip->carried.at[0];
    ir_value *key = ir_trip_element(b, tokens->keys, 1, step);
    ir_value *update = ir_trip_element(b, tokens->values, 1, step);
    if (tokens->retention)
        state = ir_multiply(b, state, ir_trip_element(b, tokens->retention, 1, step));
    if (tokens->rates) {
        ir_value *error = ir_subtract(b, update, ir_matmul(b, key, state));
        update = ir_multiply(b, ir_trip_element(b, tokens->rates, 1, step), error);
    }
    state = ir_add(b, state, ir_multiply(b, ir_move_axis(b, key, 2, 3), update));
    ir_value *output = ir_matmul(b, ir_trip_element(b, tokens->queries, 1, step), state);

    ARRAY_PUSH(b->memory, trip->next, state);
    ARRAY_PUSH(b->memory, trip->scanned, output);
    if (tokens->keeps_states)
        ARRAY_PUSH(b->memory, trip->scanned, state);
}

/* An input [B, T, groups * members * size] as [B, T, groups, members, size]. */
static ir_value *by_head(const onnx_call *call, int index, dim groups, dim members)
{
    ir_builder *b = call->b;
    const ir_value *query = onnx_input(call, 0);
    ir_value *x = onnx_input_of_rank(call, index, 3);
    dim_list shape = LIST(query->shape[0], query->shape[1], x->shape[2]);
    onnx_require_shape(b, x, shape, arena_format(b->memory, "input %d", index));
    x = ir_widen(b, ir_reshape(b, x, shape));
    return onnx_split_axis(b, onnx_split_axis(b, x, 2, groups), 3, members);
}

static ir_value *repeat_heads(ir_builder *b, ir_value *x, int64_t times)
{
    x = ir_unsqueeze(b, x, LIST(3));
    dim_list shape = ir_shape_of(x);
    shape.at[3] = times;
    return ir_flatten(b, ir_broadcast(b, x, shape), 2, 4);
}

static recurrence read_recurrence(const onnx_call *call)
{
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    ir_builder *b = call->b;
    int rule = onnx_choice(call, "update_rule", rules);
    int64_t query_heads = onnx_count(call, "q_num_heads", 0);
    int64_t key_heads = onnx_count(call, "kv_num_heads", 0);
    int64_t heads =
        onnx_int(call, "v_num_heads", 0) ? onnx_count(call, "v_num_heads", 0) : key_heads;
    if (query_heads % key_heads || heads % key_heads ||
        (heads > key_heads && query_heads > key_heads))
        ir_fail(b, TVMB_INVALID_MODEL, "the numbers of heads do not fit each other");

    recurrence tokens = {
        .queries = repeat_heads(b, by_head(call, 0, key_heads, query_heads / key_heads),
                                heads / key_heads),
        .keys = repeat_heads(b, by_head(call, 1, key_heads, 1), heads / key_heads),
        .values = by_head(call, 2, heads, 1),
        .keeps_states = onnx_wants_output(call, 2),
    };
    if (rule == 0 || rule == 1)
        tokens.retention = ir_unary(b, FN_EXP, ir_move_axis(b, by_head(call, 4, heads, 1), 3, 4));
    if (rule == 0 || rule == 2)
        tokens.rates = ir_move_axis(b, by_head(call, 5, 1, 1), 4, 2);
    return tokens;
}

static void lower_linear_attention(ir_builder *b, onnx_call *call)
{
    const ir_value *query = onnx_input_of_rank(call, 0, 3);
    recurrence tokens = read_recurrence(call);
    dim key_size = tokens.keys->shape[4];
    dim_list shape =
        LIST(query->shape[0], tokens.values->shape[2], key_size, tokens.values->shape[4]);
    ir_value *past = onnx_optional_input(call, 3);
    if (past)
        onnx_require_shape(b, past, shape, "past_state");
    ir_value *first =
        past ? ir_reshape(b, ir_widen(b, past), shape) : ir_full(b, tokens.keys->dtype, shape, 0);
    ir_values results = ir_for(b, query->shape[1], (ir_values){&first, 1, 1}, build_step, &tokens);

    ir_value *y = ir_flatten(b, ir_move_axis(b, results.at[1], 0, 1), 2, 5);
    double scale = onnx_float(call, "scale", 0);
    y = scale ? ir_scale(b, y, scale)
              : ir_multiply(b, y, ir_unary(b, FN_RSQRT, ir_from_dim(b, y->dtype, key_size)));
    tvmb_dtype state_dtype = past ? past->dtype : query->dtype;
    onnx_set_output(call, 0, ir_cast(b, y, query->dtype));
    onnx_set_output(call, 1, ir_cast(b, results.at[0], state_dtype));
    if (tokens.keeps_states)
        onnx_set_output(call, 2, ir_cast(b, ir_move_axis(b, results.at[2], 0, 1), state_dtype));
}

const onnx_operator onnx_linear_attention_operators[] = {
    {"LinearAttention", 27, lower_linear_attention},
    {0},
};
