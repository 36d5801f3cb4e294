/* Sizes as values: get_dimension_size, and the ops of the shape and tensor dialects that stand
 * beside it. All become dims. A witness is a constant, since its check is made where it is. */
#include "compiler/frontends/stablehlo/ops/shape.h"

static void set_size(ir_builder *b, hlo_call *call, dim size)
{
    hlo_set_result(call, 0, ir_from_dim(b, hlo_result_dtype(call, 0), size));
}

static void set_shape(ir_builder *b, hlo_call *call, dim_list shape)
{
    hlo_set_result(call, 0, ir_from_dims(b, hlo_result_dtype(call, 0), shape.at, (int)shape.count));
}

static dim_list shape_operand(const hlo_call *call, int index)
{
    int count;
    hlo_dims(call, index, DIM_ANY_SIZE, &count);
    return hlo_dim_list(call, index, DIM_ANY_SIZE, count);
}

static dim position_operand(const hlo_call *call, int index)
{
    return hlo_dim_list(call, index, DIM_ANY_SIZE, 1).at[0];
}

static void lower_get_dimension_size(ir_builder *b, hlo_call *call)
{
    const ir_value *x = hlo_operand(call, 0);
    set_size(b, call, x->shape[hlo_axis(call, "dimension", x->rank)]);
}

static void lower_dim(ir_builder *b, hlo_call *call)
{
    const ir_value *x = hlo_operand(call, 0);
    ir_value *shape = ir_from_dims(b, TVMB_I64, x->shape, x->rank);
    hlo_set_result(call, 0, ir_index(b, shape, 0, position_operand(call, 1)));
}

static void lower_shape_of(ir_builder *b, hlo_call *call)
{
    set_shape(b, call, ir_shape_of(hlo_operand(call, 0)));
}

static void lower_constant_shape(ir_builder *b, hlo_call *call)
{
    set_shape(b, call, hlo_int_list(call, "shape"));
}

static void lower_element_count(ir_builder *b, hlo_call *call)
{
    dim_list shape = shape_operand(call, 0);
    set_size(b, call, dim_product(b->dims, shape.at, (int)shape.count));
}

static dim_list broadcast_operands(ir_builder *b, const hlo_call *call)
{
    dim_list shape = {0};
    for (int i = 0; i < call->operand_count; i++)
        shape = ir_broadcast_shapes(b, shape, shape_operand(call, i));
    return shape;
}

static void lower_broadcast(ir_builder *b, hlo_call *call)
{
    set_shape(b, call, broadcast_operands(b, call));
}

static void lower_witness(ir_builder *b, hlo_call *call)
{
    ir_require(b, RELATION_EQUAL, hlo_int(call, "passing", 1) != 0, 1, "the witness is false");
    set_size(b, call, 1);
}

static void lower_require_broadcastable(ir_builder *b, hlo_call *call)
{
    broadcast_operands(b, call);
    set_size(b, call, 1);
}

static void lower_require_equal(ir_builder *b, hlo_call *call)
{
    dim_list first = shape_operand(call, 0);
    for (int i = 1; i < call->operand_count; i++) {
        dim_list other = hlo_dim_list(call, i, DIM_ANY_SIZE, (int)first.count);
        for (int axis = 0; axis < first.count; axis++)
            ir_require(b, RELATION_EQUAL, first.at[axis], other.at[axis],
                       "the shapes disagree on axis %d", axis);
    }
    set_size(b, call, 1);
}

static void lower_assuming(ir_builder *b, hlo_call *call)
{
    hlo_set_results(call, hlo_lower_region(b, call, 0, (ir_values){0}));
}

static void lower_extract(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand_of_rank(call, 0, call->operand_count - 1);
    for (int i = 1; i < call->operand_count; i++)
        x = ir_index(b, x, 0, position_operand(call, i));
    hlo_set_result(call, 0, x);
}

static void lower_from_elements(ir_builder *b, hlo_call *call)
{
    const hlo_type *type = hlo_result_type(call, 0);
    ir_value *elements = call->operand_count ? ir_stack(b, call->operands, call->operand_count, 0)
                                             : ir_full(b, type->dtype, LIST(0), 0);
    hlo_set_result(call, 0, ir_reshape(b, elements, hlo_fixed_shape(b, type)));
}

const hlo_operator hlo_sizes_operators[] = {
    {"stablehlo.get_dimension_size", lower_get_dimension_size},
    {"shape.assuming", lower_assuming},
    {"shape.assuming_all", lower_witness},
    {"shape.broadcast", lower_broadcast},
    {"shape.const_shape", lower_constant_shape},
    {"shape.const_witness", lower_witness},
    {"shape.cstr_broadcastable", lower_require_broadcastable},
    {"shape.cstr_eq", lower_require_equal},
    {"shape.dim", lower_dim},
    {"shape.get_extent", lower_extract},
    {"shape.num_elements", lower_element_count},
    {"shape.shape_of", lower_shape_of},
    {"tensor.dim", lower_dim},
    {"tensor.extract", lower_extract},
    {"tensor.from_elements", lower_from_elements},
    {0},
};
