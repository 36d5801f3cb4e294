/* dot_general and its older spellings. Precisions and algorithms only permit a less exact result,
 * so they are ignored. */
#include "compiler/frontends/stablehlo/structured/product.h"

/* Integers wrap, so the result's own dtype serves. A sum of 0s and 1s is never rounded to 0, so f32
 * serves for bools. */
static tvmb_dtype working_dtype(const hlo_call *call)
{
    tvmb_dtype result = hlo_result_dtype(call, 0);
    bool converts = result == TVMB_BOOL;
    bool is_double = result == TVMB_F64;
    for (int i = 0; i < 2 && i < call->operand_count; i++) {
        tvmb_dtype dtype = hlo_operand(call, i)->dtype;
        converts |= dtype_is_float(dtype) && dtype != result;
        is_double |= dtype == TVMB_F64;
    }
    return !converts ? result : is_double ? TVMB_F64 : TVMB_F32;
}

ir_value *hlo_factor(const hlo_call *call, int index)
{
    return ir_cast(call->b, hlo_operand(call, index), working_dtype(call));
}

void hlo_set_product(hlo_call *call, ir_value *product)
{
    hlo_set_result(call, 0, ir_cast(call->b, product, hlo_result_dtype(call, 0)));
}

static void lower_dot_general(ir_builder *b, hlo_call *call)
{
    dot_numbers numbers = {
        .left_batch = hlo_int_list(call, "lhs_batching_dimensions"),
        .right_batch = hlo_int_list(call, "rhs_batching_dimensions"),
        .left_contracted = hlo_int_list(call, "lhs_contracting_dimensions"),
        .right_contracted = hlo_int_list(call, "rhs_contracting_dimensions"),
    };
    ir_value *left = hlo_factor(call, 0);
    hlo_set_product(call, ir_dot(b, left, hlo_factor(call, 1), &numbers));
}

static void lower_dot(ir_builder *b, hlo_call *call)
{
    ir_value *left = hlo_factor(call, 0);
    dot_numbers numbers = {.left_contracted = LIST(left->rank - 1), .right_contracted = LIST(0)};
    hlo_set_product(call, ir_dot(b, left, hlo_factor(call, 1), &numbers));
}

/* The variant is the number of operands. */
static void lower_einsum(ir_builder *b, hlo_call *call)
{
    ir_value *factors[2];
    for (int i = 0; i < call->variant; i++)
        factors[i] = hlo_factor(call, i);
    const char *equation = hlo_word(call, "einsum_config", NULL);
    hlo_set_product(call, ir_einsum(b, equation, factors, call->variant));
}

const hlo_operator hlo_product_operators[] = {
    {"stablehlo.dot_general", lower_dot_general},
    {"stablehlo.dot", lower_dot},
    {"stablehlo.einsum", lower_einsum, 2},
    {"stablehlo.unary_einsum", lower_einsum, 1},
    {0},
};
