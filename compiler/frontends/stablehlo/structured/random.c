/* rng, and rng_bit_generator by the two ciphers of Salmon and others, "Parallel random numbers: as
 * easy as 1, 2, 3". StableHLO leaves open which counter makes which element. Here that is as in XLA
 * on a CPU, so a JAX key gives the numbers that it gives there. */
#include "compiler/frontends/stablehlo/ops/shape.h"

static void lower_rng(ir_builder *b, hlo_call *call)
{
    static const char *const distributions[] = {"UNIFORM", "NORMAL", NULL};
    ir_value *first = hlo_operand_of_rank(call, 0, 0);
    ir_value *second = hlo_operand_of_rank(call, 1, 0);
    ir_value *offset = ir_as_real(b, first);
    random_attributes random = {
        .dtype = offset->dtype,
        .shape = hlo_dim_list(call, 2, DIM_ANY_SIZE, hlo_result_type(call, 0)->rank),
        .normal = hlo_choice(call, "rng_distribution", distributions),
    };
    ir_value *spread = ir_as_real(b, second);
    if (!random.normal)
        spread = ir_subtract(b, spread, offset);
    ir_value *x =
        ir_add(b, ir_multiply(b, ir_emit(b, OP_RANDOM, &random, NULL, 0), spread), offset);
    x = ir_cast(b, dtype_is_float(first->dtype) ? x : ir_unary(b, FN_FLOOR, x), first->dtype);
    if (!random.normal) /* rounding may have reached the bound */
        x = ir_select(b, ir_binary(b, FN_LESS, x, second), x, first);
    hlo_set_result(call, 0, x);
}

/* ---- Words: u32 tensors ---- */

static ir_value *low_word(ir_builder *b, ir_value *x)
{
    return ir_cast(b, x, TVMB_U32);
}

static ir_value *high_word(ir_builder *b, ir_value *x)
{
    return low_word(b, ir_binary_number(b, FN_SHIFT_RIGHT, x, 32));
}

static ir_value *join_words(ir_builder *b, ir_value *low, ir_value *high)
{
    high = ir_binary_number(b, FN_SHIFT_LEFT, ir_cast(b, high, TVMB_U64), 32);
    return ir_binary(b, FN_OR, high, ir_cast(b, low, TVMB_U64));
}

static ir_value *mix(ir_builder *b, ir_value *left, ir_value *right)
{
    return ir_binary(b, FN_XOR, left, right);
}

static ir_value *rotate(ir_builder *b, ir_value *x, int bits)
{
    ir_value *high = ir_binary_number(b, FN_SHIFT_LEFT, x, bits);
    return ir_binary(b, FN_OR, high, ir_binary_number(b, FN_SHIFT_RIGHT, x, 32 - bits));
}

/* ---- The ciphers, which work in place ---- */

static void threefry_2x32(ir_builder *b, ir_value *key, ir_value *words[2])
{
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    ir_value *keys[3] = {low_word(b, key)};
    keys[1] = high_word(b, key);
    keys[2] = ir_binary_number(b, FN_XOR, mix(b, keys[0], keys[1]), 0x1BD11BDA);
    for (int round = 0;; round++) {
        int injection = round / 4;
        if (round % 4 == 0) {
            words[0] = ir_add(b, words[0], keys[injection % 3]);
            words[1] = ir_add(b, words[1],
                              ir_binary_number(b, FN_ADD, keys[(injection + 1) % 3], injection));
        }
        if (round == 20)
            return;
        words[0] = ir_add(b, words[0], words[1]);
        words[1] = mix(b, words[0], rotate(b, words[1], rotations[round % 8]));
    }
}

static void philox_4x32(ir_builder *b, ir_value *key, ir_value *words[4])
{
    static const uint32_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
    static const uint32_t increments[] = {0x9E3779B9, 0xBB67AE85};
    ir_value *keys[2] = {low_word(b, key)};
    keys[1] = high_word(b, key);
    for (int round = 0; round < 10; round++) {
        ir_value *products[2];
        for (int i = 0; i < 2; i++)
            products[i] = ir_scale(b, ir_cast(b, words[2 * i], TVMB_U64), multipliers[i]);
        for (int i = 0; i < 2; i++) {
            words[2 * i] = mix(b, mix(b, high_word(b, products[1 - i]), words[2 * i + 1]), keys[i]);
            words[2 * i + 1] = low_word(b, products[1 - i]);
            keys[i] = ir_binary_number(b, FN_ADD, keys[i], increments[i]);
        }
    }
}

/* ---- Counters ---- */

typedef struct generator {
    ir_value *state[3]; /* u64 scalars: the key, and the low and high halves of the counter */
    dim_list shape;
    bool is_wide; /* elements take two words */
} generator;

/* The next counters, as a vector. */
static ir_value *advance(ir_builder *b, generator *g, dim count)
{
    ir_value *counters = ir_add(b, ir_iota(b, TVMB_U64, count), g->state[1]);
    g->state[1] = ir_binary_dim(b, FN_ADD, g->state[1], count);
    return counters;
}

/* A counter's two words are neighbours along the first even axis, or else along the longest. */
static int halved_axis(ir_builder *b, const dim_list *shape)
{
    int longest = 0;
    for (int axis = 0; axis < shape->count && shape->count > 1; axis++) {
        if (!dim_is_constant(shape->at[axis]))
            ir_fail(b, TVMB_UNSUPPORTED, "THREE_FRY needs a fixed shape, or a vector");
        if (shape->at[axis] % 2 == 0)
            return axis;
        longest = shape->at[axis] > shape->at[longest] ? axis : longest;
    }
    return longest;
}

static ir_value *draw_threefry(ir_builder *b, generator *g)
{
    dim_list shape = g->shape.count ? g->shape : LIST(1);
    int axis = g->is_wide ? 0 : halved_axis(b, &shape);
    dim length = shape.at[axis];
    if (!g->is_wide)
        shape.at[axis] = dim_ceil_divide(b->dims, length, 2);
    ir_value *counters = advance(b, g, dim_product(b->dims, shape.at, (int)shape.count));
    counters = ir_reshape(b, counters, shape);
    ir_value *words[2] = {low_word(b, counters)};
    words[1] = high_word(b, counters);
    threefry_2x32(b, g->state[0], words);
    if (g->is_wide)
        return join_words(b, words[0], words[1]);
    return ir_slice(b, ir_flatten(b, ir_stack(b, words, 2, axis + 1), axis, axis + 2), axis, 0,
                    length, 1);
}

/* The high half of the counter, once its low half has gone from `start` to `end`. */
static ir_value *carry(ir_builder *b, const generator *g, ir_value *start, ir_value *end)
{
    return ir_add(b, g->state[2], ir_cast(b, ir_binary(b, FN_LESS, end, start), TVMB_U64));
}

static ir_value *draw_philox(ir_builder *b, generator *g)
{
    int per_counter = g->is_wide ? 2 : 4;
    dim count = dim_product(b->dims, g->shape.at, (int)g->shape.count);
    ir_value *start = g->state[1];
    ir_value *halves[2] = {advance(b, g, dim_ceil_divide(b->dims, count, per_counter))};
    halves[1] = carry(b, g, start, halves[0]);
    g->state[2] = carry(b, g, start, g->state[1]);

    ir_value *words[4];
    for (int i = 0; i < 4; i++)
        words[i] = (i % 2 ? high_word : low_word)(b, halves[i / 2]);
    philox_4x32(b, g->state[0], words);
    for (int i = 0; g->is_wide && i < 2; i++)
        words[i] = join_words(b, words[2 * i], words[2 * i + 1]);
    return ir_slice(b, ir_flatten(b, ir_stack(b, words, per_counter, 1), 0, 2), 0, 0, count, 1);
}

/* The variant says whether the shape is an operand. */
static void lower_bit_generator(ir_builder *b, hlo_call *call)
{
    static const char *const algorithms[] = {"DEFAULT", "PHILOX", "THREE_FRY", NULL};
    bool is_threefry = hlo_choice(call, "rng_algorithm", algorithms) == 2;
    ir_value *state = hlo_operand_of_rank(call, 0, 1);
    const hlo_type *type = hlo_result_type(call, 1);
    if (state->dtype != TVMB_U64 || (state->shape[0] != 2 && (state->shape[0] != 3 || is_threefry)))
        ir_fail(b, TVMB_INVALID_MODEL, "the algorithm cannot have a state of type %s",
                ir_type_string(b->module, state));
    if (!dtype_is_integer(type->dtype))
        ir_fail(b, TVMB_UNSUPPORTED, "the random bits must be integers");

    generator g = {.is_wide = tvmb_dtype_size(type->dtype) == sizeof(uint64_t)};
    g.shape =
        call->variant ? hlo_dim_list(call, 1, DIM_ANY_SIZE, type->rank) : hlo_fixed_shape(b, type);
    for (int i = 0; i < 3; i++) /* in a state of two, the key doubles as the high half */
        g.state[i] = ir_index(b, state, 0, i % state->shape[0]);
    ir_value *bits = is_threefry ? draw_threefry(b, &g) : draw_philox(b, &g);
    hlo_set_result(call, 0, ir_stack(b, g.state, (int)state->shape[0], 0));
    hlo_set_result(call, 1, ir_cast(b, ir_reshape(b, bits, g.shape), type->dtype));
}

static const char generator_limits[] =
    "floats, and THREE_FRY with several axes unless they are fixed";

const hlo_operator hlo_random_operators[] = {
    {"stablehlo.rng", lower_rng},
    {"stablehlo.rng_bit_generator", lower_bit_generator, false, .limits = generator_limits},
    {"@stablehlo.dynamic_rng_bit_generator", lower_bit_generator, true, .limits = generator_limits},
    {0},
};
