/* The filters: a triangle, and Keys' piecewise cubic. */
#include "compiler/frontends/onnx/layers/interpolation.h"

/* The coefficients run from the highest power to the constant. */
static ir_value *cubic(ir_builder *b, ir_value *x, const double coefficients[4])
{
    ir_value *sum = ir_number(b, x->dtype, coefficients[0]);
    for (int i = 1; i < 4; i++)
        sum = ir_binary_number(b, FN_ADD, ir_multiply(b, sum, x), coefficients[i]);
    return sum;
}

ir_value *onnx_filter_weights(ir_builder *b, onnx_filter filter, ir_value *distance)
{
    distance = ir_unary(b, FN_ABS, distance);
    distance = ir_binary_number(b, FN_MINIMUM, distance, onnx_filter_radius(filter));
    if (filter.kind == FILTER_LINEAR)
        return ir_subtract(b, ir_number(b, distance->dtype, 1), distance);

    /* The outer piece is written in the distance past 1, where nothing large cancels. */
    double a = filter.sharpness;
    ir_value *inner = cubic(b, distance, (double[]){a + 2, -(a + 3), 0, 1});
    ir_value *outer =
        cubic(b, ir_binary_number(b, FN_SUBTRACT, distance, 1), (double[]){a, -2 * a, a, 0});
    return ir_select(b, ir_binary_number(b, FN_LESS_EQUAL, distance, 1), inner, outer);
}
