/* The portable matmul, conv, pool and attention against their definitions. */
#include "tests/kernels/cpu/definition.h"

#include <math.h>

static double define_matmul(const trial *call, int_list at)
{
    int last = (int)at.count - 1;
    int_list in_a = at;
    int_list in_b = at;
    double sum = 0;
    for (int64_t k = 0; k < call->inputs[0].shape[last]; k++) {
        in_a.at[last] = in_b.at[last - 1] = k;
        sum += element(&call->inputs[0], in_a) * element(&call->inputs[1], in_b);
    }
    return sum;
}

/* Once the plain product is known good: packed weights, and the epilogue `extra - product`. */
static void check_variants(trial plain, program *epilogue)
{
    tvmb_dtype dtype = plain.inputs[0].dtype;
    const tvmb_view *product = &plain.outputs[0];
    int_list shape = shape_of(product);
    map_attributes subtract = {
        PROGRAM(INPUT(0, dtype), INPUT(1, dtype), {FN_SUBTRACT, dtype, {1, 0}})};
    trial unfused = {OP_MAP, &subtract, {*product, any_strides(dtype, random_reduction_of(shape))}};
    assert_ok(run_portable(&unfused));

    trial fused = plain;
    fused.inputs[1] = in_panels(plain.inputs[1]);
    fused.inputs[2] = unfused.inputs[1];
    *epilogue = subtract.body;
    assert_ok(run_portable(&fused));
    assert_tensors_agree("fused", fused.outputs[0], unfused.outputs[0], EXACT);

    /* The other implementations must take these odd shapes too, or decline them. */
    compare_implementations(&fused, dtype == TVMB_F32 ? (tolerance){3e-5, 0} : one_rounding(dtype));
    *epilogue = (program){0};
}

static int64_t mostly_small(int64_t low, int64_t high)
{
    return random_integer(0, 3) ? random_integer(low, 5) : random_integer(1, high);
}

static void matmul_multiplies_any_dtype_strides_and_batches(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        tvmb_dtype dtype = round % 3 ? random_dtype(TVMB_I8) : TVMB_F32;
        int64_t rank = random_integer(2, 4);
        int_list a = random_list(rank, 2, 3);
        a.at[rank - 2] = mostly_small(1, 70);
        a.at[rank - 1] = mostly_small(0, 140);
        int_list b = round % 2 ? a : LIST(0, 0);
        b.at[b.count - 2] = a.at[rank - 1];
        b.at[b.count - 1] = mostly_small(1, 40);
        for (int axis = 0; axis < b.count - 2; axis++)
            (random_integer(0, 1) ? &a : &b)->at[axis] = random_integer(0, 1) ? 1 : a.at[axis];

        matmul_attributes attributes = {0};
        trial call = {OP_MATMUL, &attributes, {any_strides(dtype, a), any_strides(dtype, b)}};
        check_definition(&call, define_matmul, one_rounding(dtype));
        check_variants(call, &attributes.epilogue);
        release_tensors();
    }
}

static window_attributes random_window(int64_t rank)
{
    return (window_attributes){random_list(rank, 1, 3), random_list(rank, 1, 2),
                               random_list(rank, 0, 3), random_list(rank, 0, 3)};
}

/* Where a tap of an output's window lies along an axis, counting from the first real element. */
static int64_t tap_position(const window_attributes *window, int axis, int_list at, int_list tap)
{
    return at.at[axis + 1] * window->strides.at[axis] + tap.at[axis] * window->dilations.at[axis] -
           window->pad_low.at[axis];
}

/* An input that a window of `taps` fits. */
static int_list input_for(const window_attributes *window, int_list taps, int64_t channels)
{
    int_list shape = {taps.count + 2, {random_integer(1, 2)}};
    for (int axis = 0; axis < taps.count; axis++) {
        int64_t least = (taps.at[axis] - 1) * window->dilations.at[axis] + 1 -
                        window->pad_low.at[axis] - window->pad_high.at[axis];
        shape.at[axis + 1] =
            (least > 0 ? least : 0) + random_integer(0, 12 / taps.count / taps.count + 1);
    }
    shape.at[taps.count + 1] = channels;
    return shape;
}

static double define_conv(const trial *call, int_list at)
{
    const conv_attributes *attributes = call->attributes;
    const tvmb_view *x = &call->inputs[0];
    const tvmb_view *w = &call->inputs[1];
    int last = x->rank - 1;
    int64_t group = at.at[last] / (w->shape[last] / attributes->groups);
    double sum = 0;
    for (int64_t k = 0; k < count_of(last, w->shape); k++) {
        int_list tap = indices_of(k, last, w->shape);
        int_list from = at;
        from.at[last] = group * w->shape[last - 1] + tap.at[last - 1];
        bool is_real = true;
        for (int axis = 0; axis < last - 1; axis++) {
            int64_t spread =
                attributes->input_dilations.count ? attributes->input_dilations.at[axis] : 1;
            int64_t position = tap_position(&attributes->window, axis, at, tap);
            from.at[axis + 1] = position / spread;
            is_real &=
                position >= 0 && position % spread == 0 && position / spread < x->shape[axis + 1];
        }
        if (is_real)
            sum += element(x, from) * value_at(w, k * w->shape[last] + at.at[last]);
    }
    return sum;
}

static void conv_slides_over_any_rank_with_groups_and_dilations(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        tvmb_dtype dtype = round % 2 ? random_dtype(TVMB_I8) : TVMB_F32;
        int64_t rank = random_integer(1, 3);
        conv_attributes attributes = {random_window(rank), random_list(round % 3 ? 0 : rank, 1, 2),
                                      random_integer(1, 3)};
        int_list w = random_list(rank, 1, rank < 3 ? 3 : 2);
        int64_t channels = random_integer(round % 20 > 0, 3);
        int_list x = input_for(&attributes.window, w, channels * attributes.groups);
        w.at[w.count++] = channels;
        w.at[w.count++] = mostly_small(1, 20) * attributes.groups;

        trial call = {OP_CONV, &attributes, {random_tensor(dtype, x), random_tensor(dtype, w)}};
        check_definition(&call, define_conv, one_rounding(dtype));
        check_variants(call, &attributes.epilogue);
        release_tensors();
    }
}

static double define_pool(const trial *call, int_list at)
{
    const pool_attributes *attributes = call->attributes;
    const tvmb_view *x = &call->inputs[0];
    double sum = 0;
    double largest = -INFINITY;
    double counted = 0;
    for (int64_t k = 0; k < count_of(attributes->size.count, attributes->size.at); k++) {
        int_list tap = indices_of(k, attributes->size.count, attributes->size.at);
        int_list from = at;
        bool is_real = true;
        bool overhangs = false;
        for (int axis = 0; axis < tap.count; axis++) {
            int64_t position = from.at[axis + 1] = tap_position(&attributes->window, axis, at, tap);
            is_real &= position >= 0 && position < x->shape[axis + 1];
            overhangs |= position >= x->shape[axis + 1] + attributes->window.pad_high.at[axis];
        }
        counted += attributes->count_padding ? !overhangs : is_real;
        sum += is_real ? element(x, from) : 0;
        largest = is_real ? fmax(largest, element(x, from)) : largest;
    }
    return attributes->kind == REDUCE_MAX   ? largest
           : attributes->kind == REDUCE_SUM ? sum
                                            : sum / counted;
}

static void pool_counts_padding_but_never_overhang(void **state)
{
    (void)state;
    const int64_t kinds[] = {REDUCE_SUM, REDUCE_MEAN, REDUCE_MAX};
    for (int round = 0; round < 300; round++) {
        int64_t rank = random_integer(1, 4);
        pool_attributes attributes = {kinds[round % 3], random_list(rank, 1, 3),
                                      random_window(rank), random_list(round % 4 ? rank : 0, 0, 2),
                                      round % 2};
        tvmb_dtype dtype = random_dtype(attributes.kind == REDUCE_SUM ? TVMB_I8 : TVMB_F16);
        int_list x =
            input_for(&attributes.window, attributes.size, rank == 1 ? mostly_small(1, 300) : 2);
        trial call = {OP_POOL, &attributes, {random_tensor(dtype, x)}};
        check_definition(&call, define_pool, one_rounding(dtype));
        compare_implementations(&call, (tolerance){2e-6, 0});
        release_tensors();
    }

    pool_attributes rounded_up = {REDUCE_MEAN,
                                  LIST(3, 3),
                                  {LIST(2, 2), LIST(1, 1), LIST(1, 1), LIST(1, 1)},
                                  LIST(1, 1),
                                  true};
    tvmb_view x = tensor_of(TVMB_F32, LIST(1, 4, 4, 1),
                            VALUES(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16));
    check_values((trial){OP_POOL, &rounded_up, {x}},
                 tensor_of(TVMB_F32, LIST(1, 3, 3, 1),
                           VALUES(14.0 / 9, 30.0 / 9, 2, 57.0 / 9, 11, 6, 4.5, 7.5, 4)),
                 one_rounding(TVMB_F32));
    release_tensors();
}

static double define_attention(const trial *call, int_list at)
{
    const attention_attributes *attributes = call->attributes;
    const tvmb_view *q = &call->inputs[0];
    const tvmb_view *k = &call->inputs[1];
    const tvmb_view *mask = &call->inputs[3];
    int64_t group = at.at[2] * k->shape[2] / q->shape[2];
    double weights = 0;
    double sum = 0;
    for (int64_t s = 0; s < k->shape[1]; s++) {
        double score = 0;
        for (int64_t d = 0; d < q->shape[3]; d++)
            score += element(q, LIST(at.at[0], at.at[1], at.at[2], d)) *
                     element(k, LIST(at.at[0], s, group, d));
        double weight = exp(score * attributes->scale);
        double masking = mask->dtype ? element(mask, LIST(at.at[0], at.at[2], at.at[1], s)) : 0;
        weight *= mask->dtype == TVMB_BOOL ? masking : exp(masking);
        weight *= !attributes->causal || s <= at.at[1] + attributes->causal_offset;
        weights += weight;
        sum += weight * element(&call->inputs[2], LIST(at.at[0], s, group, at.at[3]));
    }
    return weights == 0 && (attributes->zero_masked_rows || k->shape[1] == 0) ? 0 : sum / weights;
}

static void attention_takes_masks_causality_and_grouped_heads(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        tvmb_dtype dtype = random_dtype(TVMB_F16);
        int_list q = random_list(4, 1, 4);
        int_list k = LIST(q.at[0], random_integer(0, 6), q.at[2], q.at[3]);
        int_list v = LIST(q.at[0], k.at[1], q.at[2], random_integer(1, 5));
        q.at[2] *= random_integer(1, 2);
        attention_attributes attributes = {random_real(-1, 2), round % 2, random_integer(-2, 3),
                                           random_integer(0, 1)};
        trial call = {OP_ATTENTION,
                      &attributes,
                      {any_strides(dtype, q), any_strides(dtype, k), any_strides(dtype, v)}};
        int_list mask = random_reduction_of(LIST(q.at[0], q.at[2], q.at[1], k.at[1]));
        if (round % 3)
            call.inputs[3] = any_strides(round % 3 == 1 ? TVMB_BOOL : dtype, mask);
        check_definition(&call, define_attention, one_rounding(dtype));
        compare_implementations(&call, (tolerance){2e-6, 0});
        release_tensors();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_multiplies_any_dtype_strides_and_batches),
        cmocka_unit_test(conv_slides_over_any_rank_with_groups_and_dilations),
        cmocka_unit_test(pool_counts_padding_but_never_overhang),
        cmocka_unit_test(attention_takes_masks_causality_and_grouped_heads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
