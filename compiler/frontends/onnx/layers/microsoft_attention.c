/* Attention and MultiHeadAttention of the com.microsoft domain. */
#include "compiler/frontends/onnx/layers/attention.h"

/* A vector holds where each sequence ends, and may go on to where each starts. A third form, of
 * 3 * batch + 2 entries, serves only packed GPU kernels. */
static ir_value *keys_within_bounds(ir_builder *b, ir_value *bounds, dim batch, dim key_count)
{
    dim missing = dim_subtract(b->dims, dim_multiply(b->dims, 2, batch), bounds->shape[0]);
    dim lacks_starts = dim_equal(b->dims, bounds->shape[0], batch);
    ir_require(b, RELATION_EQUAL, dim_select(b->dims, lacks_starts, 0, missing), 0,
               "a mask of rank 1 needs one or two entries for each sequence");
    bounds = ir_reshape(b, ir_pad_axis(b, bounds, 0, 0, missing, 0), LIST(2, batch, 1, 1, 1));
    ir_value *keys = ir_iota(b, bounds->dtype, key_count);
    return ir_binary(b, FN_AND, ir_binary(b, FN_LESS, keys, ir_index(b, bounds, 0, 0)),
                     ir_binary(b, FN_LESS_EQUAL, ir_index(b, bounds, 0, 1), keys));
}

/* Padding gets a finite penalty, so a sequence that is all padding still attends to it. */
static ir_value *padding_bias(const onnx_call *call, ir_value *mask,
                              const onnx_attention *attention)
{
    ir_builder *b = call->b;
    onnx_refuse_if(b, mask->rank < 1 || mask->rank > 3, "a mask of this rank");
    ir_value *kept;
    if (mask->rank == 1) {
        kept = keys_within_bounds(b, mask, attention->queries->shape[0], attention->keys->shape[1]);
    } else {
        kept = ir_binary(b, FN_LESS, ir_number(b, mask->dtype, 0), mask);
        kept = ir_unsqueeze(b, kept, ir_axes_between(1, 5 - mask->rank));
    }
    tvmb_dtype dtype = attention->queries->dtype;
    double penalty = onnx_float(call, "mask_filter_value", -10000);
    return ir_select(b, kept, ir_number(b, dtype, 0), ir_number(b, dtype, penalty));
}

/* Both operators have their attention bias as input 5. */
static void attend(onnx_call *call, onnx_attention attention, ir_value *mask, dim past_count)
{
    ir_builder *b = call->b;
    attention.attributes.scale = onnx_float(call, "scale", 0);
    if (onnx_int(call, "unidirectional", 0)) {
        /* A single query sees every key, even those that did not come as a past. */
        dim single = dim_equal(b->dims, attention.queries->shape[1], 1);
        attention.attributes.causal = true;
        attention.attributes.causal_offset =
            dim_select(b->dims, single, attention.keys->shape[1], past_count);
    }
    if (mask)
        onnx_add_mask(b, &attention, padding_bias(call, mask, &attention));
    onnx_add_mask(b, &attention, onnx_optional_input(call, 5));
    onnx_set_output(call, 0, ir_flatten(b, onnx_attend(b, attention), 2, 4));
}

static void lower_attention(ir_builder *b, onnx_call *call)
{
    onnx_refuse_if(b, onnx_int(call, "do_rotary", 0), "\"do_rotary\"");
    onnx_refuse_if(b, onnx_int(call, "past_present_share_buffer", 0), "a shared cache buffer");
    ir_value *packed = ir_matmul(b, onnx_input_of_rank(call, 0, 3), onnx_input_of_rank(call, 1, 2));
    if (onnx_optional_input(call, 2))
        packed = ir_add(b, packed, onnx_input_of_rank(call, 2, 1));
    dim third = dim_floor_divide(b->dims, packed->shape[2], 3);
    dim_list sizes = onnx_int_list(call, "qkv_hidden_sizes");
    if (sizes.count == 0)
        sizes = LIST(third, third, third);
    if (sizes.count != 3)
        ir_fail(b, TVMB_INVALID_MODEL, "\"qkv_hidden_sizes\" needs 3 entries");

    ir_value *parts[3];
    dim start = 0;
    for (int i = 0; i < 3; i++) {
        ir_value *part = ir_slice(b, packed, 2, start, sizes.at[i], 1);
        parts[i] = onnx_split_axis(b, part, 2, onnx_count(call, "num_heads", 0));
        start = dim_add(b->dims, start, sizes.at[i]);
    }
    ir_require(b, RELATION_EQUAL, start, packed->shape[2], "the weights do not hold Q, K and V");

    ir_value *past = onnx_optional_input(call, 4) ? onnx_input_of_rank(call, 4, 5) : NULL;
    for (int i = 1; past && i < 3; i++)
        parts[i] = onnx_extend_cache(b, ir_index(b, past, 0, i - 1), parts[i]);
    if (onnx_wants_output(call, 1))
        onnx_set_output(
            call, 1,
            ir_stack(b, VALUES(onnx_swap_heads(b, parts[1]), onnx_swap_heads(b, parts[2])), 0));
    attend(call, (onnx_attention){parts[0], parts[1], parts[2]}, onnx_optional_input(call, 3),
           past ? past->shape[3] : 0);
}

/* The queries (0), keys (1) or values (2) of a MultiHeadAttention, in the op's form. */
static ir_value *read_part(const onnx_call *call, int part, dim *bias_start)
{
    ir_builder *b = call->b;
    int index = onnx_input(call, 0)->rank == 5                ? 0
                : part == 2 && onnx_input(call, 1)->rank == 5 ? 1
                                                              : part;
    ir_value *x = onnx_input(call, index);
    if (x->rank == 4) /* keys and values that were cached, bias and all */
        return onnx_swap_heads(b, x);
    if (x->rank == 5)
        x = ir_index(b, x, 3, part - index);
    else
        x = onnx_split_axis(b, onnx_input_of_rank(call, index, 3), 2,
                            onnx_count(call, "num_heads", 0));
    if (!onnx_filled_input(call, 3))
        return x;

    dim size = dim_multiply(b->dims, x->shape[2], x->shape[3]);
    ir_value *bias = ir_slice(b, onnx_input_of_rank(call, 3, 1), 0, *bias_start, size, 1);
    *bias_start = dim_add(b->dims, *bias_start, size);
    return ir_reshape(b, ir_add(b, ir_flatten(b, x, 2, 4), bias), ir_shape_of(x));
}

static void lower_multi_head_attention(ir_builder *b, onnx_call *call)
{
    onnx_refuse_if(b, onnx_optional_input(call, 8) || onnx_optional_input(call, 9),
                   "a shared cache buffer");
    onnx_refuse_if(b, onnx_wants_output(call, 3), "the output \"qk\"");
    dim bias_start = 0;
    ir_value *parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = read_part(call, i, &bias_start);
    ir_value *past = onnx_optional_input(call, 6);
    for (int i = 1; i < 3; i++) {
        parts[i] = onnx_extend_cache(b, past ? onnx_input(call, 5 + i) : NULL, parts[i]);
        onnx_set_output(call, i, onnx_swap_heads(b, parts[i]));
    }
    attend(call, (onnx_attention){parts[0], parts[1], parts[2]}, onnx_optional_input(call, 4),
           past ? past->shape[2] : 0);
}

const onnx_operator onnx_microsoft_attention_operators[] = {
    {"Attention", 1, lower_attention,
     .limits = "rotary embedding, a shared cache buffer, a mask of rank 4"},
    {"MultiHeadAttention", 1, lower_multi_head_attention,
     .limits = "a shared cache buffer, the output qk"},
    {0},
};
