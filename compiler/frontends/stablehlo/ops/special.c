/* Special functions. Each is a series in f64, whatever the dtype, and is rounded once. Only
 * erf_inv, through which JAX draws every normal random number, has a quicker way for narrower
 * floats. */
#include "compiler/frontends/stablehlo/ops/elementwise.h"

#include <math.h>

#define PI 3.14159265358979323846

/* B(2), B(4), ...: the asymptotic series below are all made of these. */
static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

enum {
    TERMS = COUNT_OF(bernoulli),
    SHIFT = 12, /* from here up, those terms give an f64's precision */
};

static ir_value *plus(ir_builder *b, ir_value *x, double number)
{
    return ir_binary_number(b, FN_ADD, x, number);
}

static ir_value *number_minus(ir_builder *b, double number, ir_value *x)
{
    return ir_subtract(b, ir_number(b, x->dtype, number), x);
}

static ir_value *number_over(ir_builder *b, double number, ir_value *x)
{
    return ir_divide(b, ir_number(b, x->dtype, number), x);
}

static ir_value *is_below(ir_builder *b, ir_value *x, double number)
{
    return ir_binary_number(b, FN_LESS, x, number);
}

static ir_value *is_equal(ir_builder *b, ir_value *x, double number)
{
    return ir_binary_number(b, FN_EQUAL, x, number);
}

static ir_value *is_whole(ir_builder *b, ir_value *x)
{
    return ir_binary(b, FN_EQUAL, ir_unary(b, FN_FLOOR, x), x);
}

static ir_value *is_pole(ir_builder *b, ir_value *x)
{
    return ir_binary(b, FN_AND, is_whole(b, x), ir_binary_number(b, FN_LESS_EQUAL, x, 0));
}

static ir_value *except_where(ir_builder *b, ir_value *x, ir_value *condition, double number)
{
    return ir_select(b, condition, ir_number(b, x->dtype, number), x);
}

/* Lowest power first. */
static ir_value *polynomial(ir_builder *b, ir_value *x, const double *coefficients, int count)
{
    ir_value *sum = ir_number(b, x->dtype, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = plus(b, ir_multiply(b, sum, x), coefficients[i]);
    return sum;
}

/* pi x, less the nearest multiple of pi, with no rounding in the reduction. */
static ir_value *reduced_angle(ir_builder *b, ir_value *x)
{
    return ir_scale(b, ir_subtract(b, x, ir_unary(b, FN_ROUND_EVEN, x)), PI);
}

/* ---- The gamma family ---- */

/* Stirling's series, reached from below by gamma(x + 1) = x gamma(x). */
static ir_value *log_gamma_of_positive(ir_builder *b, ir_value *x)
{
    ir_value *is_small = is_below(b, x, SHIFT);
    ir_value *rising = x;
    for (int k = 1; k < SHIFT; k++)
        rising = ir_multiply(b, rising, plus(b, x, k));
    rising = ir_select(b, is_small, rising, ir_number(b, x->dtype, 1));
    ir_value *z = ir_select(b, is_small, plus(b, x, SHIFT), x);

    double coefficients[TERMS];
    for (int i = 0; i < TERMS; i++)
        coefficients[i] = bernoulli[i] / ((2 * i + 2) * (2 * i + 1));
    ir_value *tail = polynomial(b, number_over(b, 1, ir_multiply(b, z, z)), coefficients, TERMS);
    ir_value *y = ir_multiply(b, plus(b, z, -0.5), plus(b, ir_unary(b, FN_LOG, z), -1));
    y = ir_add(b, plus(b, y, log(2 * PI) / 2 - 0.5), ir_divide(b, tail, z));
    y = ir_subtract(b, y, ir_unary(b, FN_LOG, rising));
    return except_where(b, except_where(b, y, is_equal(b, x, 1), 0), is_equal(b, x, 2), 0);
}

static ir_value *log_gamma(ir_builder *b, ir_value *x)
{
    ir_value *is_negative = is_below(b, x, 0);
    ir_value *y = log_gamma_of_positive(b, ir_select(b, is_negative, number_minus(b, 1, x), x));
    ir_value *sine = ir_unary(b, FN_ABS, ir_unary(b, FN_SIN, reduced_angle(b, x)));
    ir_value *reflected = ir_subtract(b, number_minus(b, log(PI), ir_unary(b, FN_LOG, sine)), y);
    return except_where(b, ir_select(b, is_negative, reflected, y), is_pole(b, x), INFINITY);
}

static ir_value *digamma(ir_builder *b, ir_value *x)
{
    ir_value *is_negative = is_below(b, x, 0);
    ir_value *positive = ir_select(b, is_negative, number_minus(b, 1, x), x);
    ir_value *z = plus(b, positive, SHIFT);
    double coefficients[TERMS + 1] = {0};
    for (int i = 0; i < TERMS; i++)
        coefficients[i + 1] = bernoulli[i] / (2 * i + 2);
    ir_value *y = ir_subtract(b, ir_unary(b, FN_LOG, z), number_over(b, 0.5, z));
    y = ir_subtract(
        b, y, polynomial(b, number_over(b, 1, ir_multiply(b, z, z)), coefficients, TERMS + 1));
    for (int k = SHIFT - 1; k >= 0; k--)
        y = ir_subtract(b, y, number_over(b, 1, plus(b, positive, k)));

    ir_value *reflected =
        ir_subtract(b, y, number_over(b, PI, ir_unary(b, FN_TAN, reduced_angle(b, x))));
    return except_where(b, ir_select(b, is_negative, reflected, y), is_pole(b, x), NAN);
}

/* The first terms of the sum of (q + k)^-s, and Euler and Maclaurin's formula for the rest. */
static ir_value *zeta_of_positive(ir_builder *b, ir_value *s, ir_value *q)
{
    ir_value *power = ir_unary(b, FN_NEGATE, s);
    ir_value *z = plus(b, q, SHIFT);
    ir_value *rest = plus(b, ir_divide(b, z, plus(b, s, -1)), 0.5);
    ir_value *factor = ir_scale(b, ir_divide(b, s, z), 0.5);
    for (int i = 0; i < TERMS; i++) {
        rest = ir_add(b, rest, ir_scale(b, factor, bernoulli[i]));
        for (int k = 2 * i + 1; k <= 2 * i + 2; k++)
            factor = ir_multiply(b, factor, ir_divide(b, plus(b, s, k), ir_scale(b, z, k + 2)));
    }
    ir_value *last = ir_binary(b, FN_POWER, z, power);
    ir_value *sum = except_where(b, ir_multiply(b, rest, last), is_equal(b, last, 0), 0);
    for (int k = SHIFT - 1; k >= 0; k--)
        sum = ir_add(b, sum, ir_binary(b, FN_POWER, plus(b, q, k), power));
    return sum;
}

/* (-1)^n, which is NaN unless n is whole. */
static ir_value *alternating_sign(ir_builder *b, ir_value *n)
{
    return ir_binary(b, FN_POWER, ir_number(b, n->dtype, -1), n);
}

/* The terms with a negative base are a difference of two sums over positive ones. */
static ir_value *zeta(ir_builder *b, ir_value *s, ir_value *q)
{
    ir_value *is_negative = ir_binary_number(b, FN_LESS_EQUAL, q, 0);
    ir_value *fraction = ir_subtract(b, q, ir_unary(b, FN_FLOOR, q));
    ir_value *y = zeta_of_positive(b, s, ir_select(b, is_negative, fraction, q));
    ir_value *near = zeta_of_positive(b, s, number_minus(b, 1, fraction));
    ir_value *negative = ir_subtract(b, near, zeta_of_positive(b, s, number_minus(b, 1, q)));
    ir_value *sign = alternating_sign(b, s);
    y = ir_select(b, is_negative, ir_add(b, y, ir_multiply(b, sign, negative)), y);
    y = except_where(b, y, ir_binary(b, FN_AND, is_pole(b, q), is_below(b, sign, 0)), NAN);
    return except_where(b, except_where(b, y, is_below(b, s, 1), NAN), is_equal(b, s, 1), INFINITY);
}

static ir_value *polygamma(ir_builder *b, ir_value *n, ir_value *x)
{
    ir_value *s = plus(b, n, 1);
    ir_value *factorial = ir_unary(b, FN_EXP, log_gamma_of_positive(b, s));
    ir_value *y = ir_multiply(b, ir_multiply(b, alternating_sign(b, s), factorial), zeta(b, s, x));
    return ir_select(b, is_equal(b, n, 0), digamma(b, x), y);
}

/* ---- Others ---- */

/* Winitzki's estimate is within 0.2%, and each of Halley's steps triples the right digits. */
static ir_value *inverse_erf(ir_builder *b, ir_value *x)
{
    const double shape = 0.147;
    ir_value *size = ir_unary(b, FN_ABS, x);
    ir_value *rest = number_minus(b, 1, size);
    ir_value *w = ir_unary(b, FN_LOG, ir_multiply(b, rest, plus(b, size, 1)));
    ir_value *t = plus(b, ir_scale(b, w, 0.5), 2 / (PI * shape));
    ir_value *y =
        ir_unary(b, FN_SQRT, ir_subtract(b, ir_multiply(b, t, t), ir_scale(b, w, 1 / shape)));
    y = ir_unary(b, FN_SQRT, ir_binary_number(b, FN_MAXIMUM, ir_subtract(b, y, t), 0));

    for (int step = 0; step < 3; step++) {
        ir_value *in_tail = ir_subtract(b, rest, ir_unary(b, FN_ERFC, y));
        ir_value *near_zero = ir_subtract(b, ir_unary(b, FN_ERF, y), size);
        ir_value *error = ir_select(b, is_below(b, size, 0.5), near_zero, in_tail);
        ir_value *growth = ir_unary(b, FN_EXP, ir_multiply(b, y, y));
        ir_value *newton = ir_scale(b, ir_multiply(b, error, growth), sqrt(PI) / 2);
        y = ir_subtract(b, y, ir_divide(b, newton, plus(b, ir_multiply(b, y, newton), 1)));
    }
    y = except_where(b, y, is_equal(b, size, 1), INFINITY);
    return ir_multiply(b, y, ir_unary(b, FN_SIGN, x));
}

/* The f32 fit of Giles, "Approximating the erfinv function", which is also XLA's. */
static ir_value *quick_inverse_erf(ir_builder *b, ir_value *x)
{
    static const double central_fit[] = {1.50140941,     0.246640727,    -0.00417768164,
                                         -0.00125372503, 0.00021858087,  -4.39150654e-06,
                                         -3.5233877e-06, 3.43273939e-07, 2.81022636e-08};
    static const double tail_fit[] = {2.83297682,    1.00167406,     0.00943887047,
                                      -0.0076224613, 0.00573950773,  -0.00367342844,
                                      0.00134934322, 0.000100950558, -0.000200214257};
    ir_value *rest = ir_multiply(b, number_minus(b, 1, x), plus(b, x, 1));
    ir_value *w = ir_unary(b, FN_NEGATE, ir_unary(b, FN_LOG, rest));
    ir_value *central = polynomial(b, plus(b, w, -2.5), central_fit, COUNT_OF(central_fit));
    ir_value *tail =
        polynomial(b, plus(b, ir_unary(b, FN_SQRT, w), -3), tail_fit, COUNT_OF(tail_fit));
    ir_value *ratio = ir_select(b, is_below(b, w, 5), central, tail);
    return ir_multiply(b, except_where(b, ratio, is_equal(b, rest, 0), INFINITY), x);
}

/* exp(-|x|) I1(x): the power series below 20 and the asymptotic one above, each to an f64's
 * precision. */
static ir_value *scaled_bessel_i1(ir_builder *b, ir_value *x)
{
    enum {
        CROSSOVER = 20,
        NEAR_TERMS = 36,
        FAR_TERMS = 22
    };
    double near[NEAR_TERMS] = {0.5};
    double far[FAR_TERMS] = {1 / sqrt(2 * PI)};
    for (int k = 1; k < NEAR_TERMS; k++)
        near[k] = near[k - 1] / (4 * k * (k + 1));
    for (int k = 1; k < FAR_TERMS; k++)
        far[k] = far[k - 1] * ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k);

    ir_value *size = ir_unary(b, FN_ABS, x);
    ir_value *small = polynomial(b, ir_multiply(b, x, x), near, NEAR_TERMS);
    small = ir_divide(b, ir_multiply(b, small, size), ir_unary(b, FN_EXP, size));
    ir_value *large = polynomial(b, number_over(b, 1, size), far, FAR_TERMS);
    large = ir_multiply(b, large, ir_unary(b, FN_RSQRT, size));
    ir_value *y = ir_select(b, is_below(b, size, CROSSOVER), small, large);
    return ir_multiply(b, y, ir_unary(b, FN_SIGN, x));
}

/* A third is not exact, which one of Newton's steps makes up for. */
static ir_value *cube_root(ir_builder *b, ir_value *x)
{
    ir_value *size = ir_unary(b, FN_ABS, x);
    ir_value *y = ir_binary_number(b, FN_POWER, size, 1.0 / 3);
    ir_value *excess = ir_subtract(b, y, ir_divide(b, size, ir_multiply(b, y, y)));
    ir_value *better = ir_subtract(b, y, ir_scale(b, excess, 1.0 / 3));
    y = ir_select(b, ir_binary(b, FN_EQUAL, better, better), better, y);
    return ir_multiply(b, y, ir_unary(b, FN_SIGN, x));
}

/* ---- Rows ---- */

enum {
    BESSEL_I1E,
    CUBE_ROOT,
    DIGAMMA,
    INVERSE_ERF,
    LOG_GAMMA
};

static void lower_of_one(ir_builder *b, hlo_call *call)
{
    static ir_value *(*const functions[])(ir_builder *, ir_value *) = {
        [BESSEL_I1E] = scaled_bessel_i1, [CUBE_ROOT] = cube_root, [DIGAMMA] = digamma,
        [INVERSE_ERF] = inverse_erf,     [LOG_GAMMA] = log_gamma,
    };
    ir_value *x = hlo_float_operands(call, 1)[0];
    ir_value *y = call->variant == INVERSE_ERF && x->dtype != TVMB_F64
                      ? quick_inverse_erf(b, ir_widen(b, x))
                      : functions[call->variant](b, ir_cast(b, x, TVMB_F64));
    hlo_set_result(call, 0, ir_cast(b, y, x->dtype));
}

/* The variant says whether it is zeta or polygamma. */
static void lower_of_two(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = hlo_float_operands(call, 2);
    ir_value *order = ir_cast(b, x[0], TVMB_F64);
    ir_value *y = (call->variant ? zeta : polygamma)(b, order, ir_cast(b, x[1], TVMB_F64));
    hlo_set_result(call, 0, ir_cast(b, y, x[0]->dtype));
}

const hlo_operator hlo_special_operators[] = {
    {"stablehlo.cbrt", lower_of_one, CUBE_ROOT, HLO_ELEMENTWISE},
    {"chlo.bessel_i1e", lower_of_one, BESSEL_I1E, HLO_ELEMENTWISE},
    {"chlo.broadcast_polygamma", lower_of_two, false, HLO_ELEMENTWISE},
    {"chlo.broadcast_zeta", lower_of_two, true, HLO_ELEMENTWISE},
    {"chlo.digamma", lower_of_one, DIGAMMA, HLO_ELEMENTWISE},
    {"chlo.erf_inv", lower_of_one, INVERSE_ERF, HLO_ELEMENTWISE},
    {"chlo.lgamma", lower_of_one, LOG_GAMMA, HLO_ELEMENTWISE},
    {"chlo.polygamma", lower_of_two, false, HLO_ELEMENTWISE},
    {"chlo.zeta", lower_of_two, true, HLO_ELEMENTWISE},
    {0},
};
