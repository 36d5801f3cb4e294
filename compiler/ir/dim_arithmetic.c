/* Sums, products and quotients of dims, brought to canonical form. */
#include "compiler/ir/dim_forms.h"
#include "kernels/base/checked.h"
#include "kernels/base/integer.h"

#include <string.h>

/* ---- Sums ---- */

dim_sum dim_as_sum(const dim_table *dims, dim value)
{
    if (dim_is_constant(value))
        return (dim_sum){.constant = value};
    const dim_expression *expression = dim_expression_of(dims, value);
    if (expression->kind != DIM_KIND_SUM)
        return (dim_sum){1, 0, {value}, {1}};

    dim_sum sum = {expression->count, expression->constant};
    memcpy(sum.terms, expression->operands, (size_t)sum.count * sizeof(dim));
    memcpy(sum.coefficients, expression->coefficients, (size_t)sum.count * sizeof(int64_t));
    return sum;
}

/* Moves the terms from `from` on to start at `to`. */
static void shift_terms(dim_sum *sum, int from, int to)
{
    size_t size = (size_t)(sum->count - from) * sizeof(int64_t);
    memmove(sum->terms + to, sum->terms + from, size);
    memmove(sum->coefficients + to, sum->coefficients + from, size);
    sum->count += to - from;
}

static bool add_term(dim_sum *sum, dim term, int64_t coefficient)
{
    int at = 0;
    while (at < sum->count && sum->terms[at] < term)
        at++;
    if (at == sum->count || sum->terms[at] != term) {
        if (sum->count == DIM_MAX_OPERANDS)
            return false;
        shift_terms(sum, at, at + 1);
        sum->terms[at] = term;
        sum->coefficients[at] = 0;
    }
    if (!checked_add(sum->coefficients[at], coefficient, &sum->coefficients[at]))
        return false;
    if (sum->coefficients[at] == 0)
        shift_terms(sum, at + 1, at);
    return true;
}

bool dim_sum_add(const dim_table *dims, dim_sum *sum, dim value, int64_t scale)
{
    const dim_expression *added = dim_is_constant(value) ? NULL : dim_expression_of(dims, value);
    if (added && added->kind != DIM_KIND_SUM)
        return add_term(sum, value, scale);
    int64_t scaled;
    for (int i = 0; added && i < added->count; i++) {
        if (!checked_multiply(added->coefficients[i], scale, &scaled) ||
            !add_term(sum, added->operands[i], scaled))
            return false;
    }
    return checked_multiply(added ? added->constant : value, scale, &scaled) &&
           checked_add(sum->constant, scaled, &sum->constant);
}

/* What does not fit the canonical form stays as it was written. */
static dim unsimplified(dim_table *dims, dim_operation operation, dim left, dim right)
{
    int64_t a, b;
    if (dim_to_number(dims, left, &a) && dim_to_number(dims, right, &b))
        return dim_of(dims, dim_operation_apply(operation, a, b));
    return dim_intern_operation(dims, operation, left, right);
}

/* min(a, b) + max(a, b) is a + b: a signed padding is split so, into a crop and a border. */
static bool join_extremes(const dim_table *dims, dim_sum *sum)
{
    for (int i = 0; i < sum->count; i++) {
        const dim_expression *low = dim_match(dims, sum->terms[i], DIM_MIN);
        for (int j = 0; low && j < sum->count; j++) {
            const dim_expression *high = dim_match(dims, sum->terms[j], DIM_MAX);
            int64_t times = sum->coefficients[i];
            if (!high || sum->coefficients[j] != times ||
                memcmp(low->operands, high->operands, 2 * sizeof(dim)) != 0)
                continue;
            shift_terms(sum, (int)int_max(i, j) + 1, (int)int_max(i, j));
            shift_terms(sum, (int)int_min(i, j) + 1, (int)int_min(i, j));
            return dim_sum_add(dims, sum, low->operands[0], times) &&
                   dim_sum_add(dims, sum, low->operands[1], times);
        }
    }
    return true;
}

static dim add_or_subtract(dim_table *dims, dim_operation operation, dim left, dim right)
{
    if (right == 0)
        return left;
    dim_sum sum = dim_as_sum(dims, left);
    if (!dim_sum_add(dims, &sum, right, operation == DIM_ADD ? 1 : -1) ||
        !join_extremes(dims, &sum))
        return unsimplified(dims, operation, left, right);
    return dim_from_sum(dims, &sum);
}

dim dim_add(dim_table *dims, dim left, dim right)
{
    return add_or_subtract(dims, DIM_ADD, left, right);
}

dim dim_subtract(dim_table *dims, dim left, dim right)
{
    return add_or_subtract(dims, DIM_SUBTRACT, left, right);
}

static dim scale(dim_table *dims, dim value, int64_t by)
{
    dim_sum sum = {0};
    if (!dim_sum_add(dims, &sum, value, by))
        return unsimplified(dims, DIM_MULTIPLY, value, dim_of(dims, by));
    return dim_from_sum(dims, &sum);
}

/* ---- Products ---- */

/* coefficient * the product of the factors. They ascend, and none has a number to pull out. */
typedef struct dim_factors {
    int count;
    int64_t coefficient;
    dim at[DIM_MAX_OPERANDS];
} dim_factors;

static dim_factors as_factors(dim_table *dims, dim value)
{
    dim_sum sum = dim_as_sum(dims, value);
    if (sum.count == 0)
        return (dim_factors){.coefficient = sum.constant};

    if (sum.count == 1 && sum.constant == 0) {
        dim_factors factors = {1, sum.coefficients[0], {sum.terms[0]}};
        const dim_expression *term = dim_expression_of(dims, sum.terms[0]);
        if (term->kind == DIM_KIND_PRODUCT) {
            factors.count = term->count;
            memcpy(factors.at, term->operands, (size_t)term->count * sizeof(dim));
        }
        return factors;
    }

    int64_t content = sum.constant ? sum.constant : sum.coefficients[0];
    for (int i = 0; i < sum.count; i++)
        content = int_common_divisor(content, sum.coefficients[i]);
    sum.constant /= content;
    for (int i = 0; i < sum.count; i++)
        sum.coefficients[i] /= content;
    return (dim_factors){1, content, {dim_from_sum(dims, &sum)}};
}

static dim from_factors(dim_table *dims, const dim_factors *factors)
{
    if (factors->count == 0)
        return dim_of(dims, factors->coefficient);
    dim product = factors->at[0];
    if (factors->count > 1)
        product =
            dim_intern(dims, (dim_expression){DIM_KIND_PRODUCT, 0, factors->count, factors->at});
    return scale(dims, product, factors->coefficient);
}

dim dim_multiply(dim_table *dims, dim left, dim right)
{
    if (dim_is_constant(right))
        return right == 1 ? left : scale(dims, left, right);
    if (dim_is_constant(left))
        return dim_multiply(dims, right, left);

    dim_factors product = as_factors(dims, left);
    dim_factors other = as_factors(dims, right);
    if (product.count + other.count > DIM_MAX_OPERANDS ||
        !checked_multiply(product.coefficient, other.coefficient, &product.coefficient))
        return unsimplified(dims, DIM_MULTIPLY, left, right);

    for (int i = 0; i < other.count; i++) {
        int at = product.count++;
        for (; at > 0 && product.at[at - 1] > other.at[i]; at--)
            product.at[at] = product.at[at - 1];
        product.at[at] = other.at[i];
    }
    return from_factors(dims, &product);
}

dim dim_product(dim_table *dims, const dim *factors, int count)
{
    dim product = 1;
    for (int i = 0; i < count; i++)
        product = dim_multiply(dims, product, factors[i]);
    return product;
}

/* ---- Quotients ---- */

/* Divides out what the two share. A shared factor that is zero at run time then gives the limit in
 * place of 0 / 0, which is what the -1 in the reshape of an empty tensor wants. */
static void cancel(dim_table *dims, dim *numerator, dim *denominator)
{
    dim_factors top = as_factors(dims, *numerator);
    dim_factors bottom = as_factors(dims, *denominator);
    int64_t shared = int_common_divisor(top.coefficient, bottom.coefficient);
    top.coefficient /= shared;
    bottom.coefficient /= shared;

    int kept = 0;
    for (int i = 0; i < bottom.count; i++) {
        int at = 0;
        while (at < top.count && top.at[at] != bottom.at[i])
            at++;
        if (at == top.count)
            bottom.at[kept++] = bottom.at[i];
        else
            memmove(top.at + at, top.at + at + 1, (size_t)(--top.count - at) * sizeof(dim));
    }
    bottom.count = kept;
    *numerator = from_factors(dims, &top);
    *denominator = from_factors(dims, &bottom);
}

/* value = divisor * whole + rest, for a positive divisor. */
typedef struct division {
    dim whole;
    dim rest;
    bool rest_is_remainder;
} division;

static division divide_terms(dim_table *dims, dim value, int64_t divisor)
{
    dim_sum sum = dim_as_sum(dims, value);
    dim_sum whole = {.constant = int_floor_divide(sum.constant, divisor)};
    dim_sum rest = {.constant = int_modulo(sum.constant, divisor)};
    for (int i = 0; i < sum.count; i++) {
        bool divides = sum.coefficients[i] % divisor == 0;
        dim_sum *part = divides ? &whole : &rest;
        part->terms[part->count] = sum.terms[i];
        part->coefficients[part->count++] = sum.coefficients[i] / (divides ? divisor : 1);
    }
    dim_range range = dim_sum_range(dims, &rest);
    return (division){dim_from_sum(dims, &whole), dim_from_sum(dims, &rest),
                      range.low >= 0 && range.high < divisor};
}

/* (x // a + k) // b is (x + k a) // (a b): a stack of strided windows keeps one division. */
static dim divide_rest(dim_table *dims, dim rest, int64_t divisor)
{
    dim_sum sum = dim_as_sum(dims, rest);
    const dim_expression *inner = NULL;
    if (sum.count == 1 && sum.coefficients[0] == 1)
        inner = dim_match(dims, sum.terms[0], DIM_FLOOR_DIVIDE);

    int64_t both;
    if (!inner || inner->operands[1] <= 0 || !checked_multiply(inner->operands[1], divisor, &both))
        return dim_intern_operation(dims, DIM_FLOOR_DIVIDE, rest, divisor);
    dim shifted = dim_add(dims, inner->operands[0], sum.constant * inner->operands[1]);
    return dim_floor_divide(dims, shifted, both);
}

dim dim_floor_divide(dim_table *dims, dim left, dim right)
{
    if (left == 0 || right == 0)
        return 0;
    cancel(dims, &left, &right);
    if (right == -1)
        return scale(dims, left, -1);
    if (right < 0) /* a negative number, or an expression */
        return unsimplified(dims, DIM_FLOOR_DIVIDE, left, right);

    division parts = divide_terms(dims, left, right);
    if (parts.rest_is_remainder)
        return parts.whole;
    return dim_add(dims, parts.whole, divide_rest(dims, parts.rest, right));
}

dim dim_ceil_divide(dim_table *dims, dim left, dim right)
{
    if (right > 0 && right <= DIM_ANY_SIZE.high)
        return dim_floor_divide(dims, dim_add(dims, left, right - 1), right);
    /* Adding a divisor that may be huge could overflow. */
    dim inexact = dim_subtract(dims, 1, dim_equal(dims, dim_modulo(dims, left, right), 0));
    return dim_add(dims, dim_floor_divide(dims, left, right), inexact);
}

dim dim_modulo(dim_table *dims, dim left, dim right)
{
    if (left == 0 || right == 0)
        return 0;
    dim numerator = left;
    dim denominator = right;
    cancel(dims, &numerator, &denominator);
    if (denominator == 1 || denominator == -1)
        return 0;
    if (right < 0)
        return unsimplified(dims, DIM_MODULO, left, right);

    division parts = divide_terms(dims, left, right);
    return parts.rest_is_remainder ? parts.rest : unsimplified(dims, DIM_MODULO, parts.rest, right);
}

/* ---- Any operation ---- */

dim dim_apply(dim_table *dims, dim_operation operation, dim left, dim right)
{
    static dim (*const rules[])(dim_table *, dim, dim) = {
        [DIM_ADD] = dim_add,           [DIM_SUBTRACT] = dim_subtract,
        [DIM_MULTIPLY] = dim_multiply, [DIM_FLOOR_DIVIDE] = dim_floor_divide,
        [DIM_MODULO] = dim_modulo,     [DIM_MIN] = dim_min,
        [DIM_MAX] = dim_max,           [DIM_BROADCAST] = dim_broadcast,
        [DIM_LESS] = dim_less,         [DIM_EQUAL] = dim_equal,
    };
    if (dim_is_constant(left) && dim_is_constant(right))
        return dim_of(dims, dim_operation_apply(operation, left, right));
    return rules[operation](dims, left, right);
}

dim dim_rebuild(dim_table *dims, const dim_expression *expression, const dim *operands)
{
    if (expression->kind == DIM_KIND_PRODUCT)
        return dim_product(dims, operands, expression->count);
    if (expression->kind == DIM_KIND_OPERATION)
        return dim_apply(dims, expression->operation, operands[0], operands[1]);
    if (expression->kind == DIM_KIND_SELECT)
        return dim_select(dims, operands[0], operands[1], operands[2]);

    dim sum = dim_of(dims, expression->constant);
    for (int i = 0; i < expression->count; i++)
        sum = dim_add(dims, sum, scale(dims, operands[i], expression->coefficients[i]));
    return sum;
}
