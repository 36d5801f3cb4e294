/* Interning of dimension expressions and symbols, and the range that each can take. */
#include "compiler/ir/dim_forms.h"
#include "kernels/base/integer.h"

#include <string.h>

/* Bounds the recursion of everything that walks an expression. */
enum {
    MAX_DEPTH = 2000
};

__extension__ typedef __int128 wide;

static int64_t saturate(wide value)
{
    return value < INT64_MIN ? INT64_MIN : value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static dim_range range_union(dim_range a, dim_range b)
{
    return (dim_range){int_min(a.low, b.low), int_max(a.high, b.high)};
}

static dim_range range_scale(dim_range a, int64_t scale)
{
    int64_t first = saturate((wide)a.low * scale);
    int64_t second = saturate((wide)a.high * scale);
    return (dim_range){int_min(first, second), int_max(first, second)};
}

static dim_range range_multiply(dim_range a, dim_range b)
{
    return range_union(range_scale(a, b.low), range_scale(a, b.high));
}

static dim_range range_of_terms(const dim_table *dims, const dim_expression *sum)
{
    wide low = sum->constant;
    wide high = sum->constant;
    for (int i = 0; i < sum->count; i++) {
        dim_range term = range_scale(dim_range_of(dims, sum->operands[i]), sum->coefficients[i]);
        low += term.low;
        high += term.high;
    }
    return (dim_range){saturate(low), saturate(high)};
}

static dim_expression sum_expression(const dim_sum *sum)
{
    return (dim_expression){.kind = DIM_KIND_SUM,
                            .count = sum->count,
                            .operands = sum->terms,
                            .coefficients = sum->coefficients,
                            .constant = sum->constant};
}

dim_range dim_sum_range(const dim_table *dims, const dim_sum *sum)
{
    dim_expression expression = sum_expression(sum);
    return range_of_terms(dims, &expression);
}

static dim_range range_of_operation(dim_operation operation, dim_range a, dim_range b)
{
    switch (operation) {
    case DIM_FLOOR_DIVIDE:
        if (b.low == b.high && b.low > 0)
            return (dim_range){int_floor_divide(a.low, b.low), int_floor_divide(a.high, b.low)};
        return b.low >= 0 ? range_union(a, (dim_range){0, 0}) : DIM_ANY_INTEGER;
    case DIM_MODULO:
        return b.low >= 0 ? (dim_range){0, int_max(b.high - 1, 0)} : DIM_ANY_INTEGER;
    case DIM_MIN:
        return (dim_range){int_min(a.low, b.low), int_min(a.high, b.high)};
    case DIM_MAX:
        return (dim_range){int_max(a.low, b.low), int_max(a.high, b.high)};
    case DIM_BROADCAST:
        return range_union(a, b);
    case DIM_LESS:
    case DIM_EQUAL:
        return (dim_range){0, 1};
    default:
        return DIM_ANY_INTEGER;
    }
}

static dim_range range_of_expression(const dim_table *dims, const dim_expression *expression)
{
    if (expression->kind == DIM_KIND_SUM)
        return range_of_terms(dims, expression);

    dim_range first = dim_range_of(dims, expression->operands[0]);
    dim_range second = dim_range_of(dims, expression->operands[1]);
    if (expression->kind == DIM_KIND_OPERATION)
        return range_of_operation(expression->operation, first, second);
    if (expression->kind == DIM_KIND_SELECT)
        return range_union(second, dim_range_of(dims, expression->operands[2]));

    for (int i = 1; i < expression->count; i++)
        first = range_multiply(first, dim_range_of(dims, expression->operands[i]));
    return first;
}

dim_range dim_range_of(const dim_table *dims, dim value)
{
    if (dim_is_constant(value))
        return (dim_range){value, value};
    return dim_expression_of(dims, value)->range;
}

static dim add_expression(dim_table *dims, const dim_expression *expression)
{
    const dim_expression *kept = arena_copy(dims->memory, expression, sizeof *expression);
    ARRAY_PUSH(dims->memory, dims->expressions, kept);
    return DIM_VARIES + (int64_t)dims->expressions.count;
}

/* Fills in what follows from the operands. */
static void measure(dim_table *dims, dim_expression *expression)
{
    expression->written_size = expression->count;
    for (int i = 0; i < expression->count; i++) {
        if (dim_is_constant(expression->operands[i]))
            continue;
        const dim_expression *operand = dim_expression_of(dims, expression->operands[i]);
        expression->depth = (int)int_max(expression->depth, operand->depth + 1);
        expression->written_size = saturate((wide)expression->written_size + operand->written_size);
        if (operand->symbols_end > expression->symbols_end)
            expression->symbols_end = operand->symbols_end;
    }
    if (expression->depth > MAX_DEPTH) {
        arena_throw(dims->memory, status_error(TVMB_UNSUPPORTED,
                                               "a size's formula nests over %d deep", MAX_DEPTH));
    }
    expression->range = range_of_expression(dims, expression);
}

dim dim_intern(dim_table *dims, dim_expression expression)
{
    int64_t key[3 + 2 * DIM_MAX_OPERANDS] = {expression.kind, expression.operation,
                                             expression.constant};
    size_t length = 3;
    for (int i = 0; i < expression.count; i++) {
        key[length++] = expression.operands[i];
        if (expression.coefficients)
            key[length++] = expression.coefficients[i];
    }
    table_value *known = table_put(dims->memory, &dims->interned, key, length * sizeof *key);
    if (known->number)
        return known->number;

    size_t size = (size_t)expression.count * sizeof(dim);
    expression.operands = arena_copy(dims->memory, expression.operands, size);
    if (expression.coefficients)
        expression.coefficients = arena_copy(dims->memory, expression.coefficients, size);
    measure(dims, &expression);
    known->number = add_expression(dims, &expression);
    return known->number;
}

dim dim_intern_operation(dim_table *dims, dim_operation operation, dim left, dim right)
{
    return dim_intern(dims,
                      (dim_expression){DIM_KIND_OPERATION, operation, 2, (dim[]){left, right}});
}

dim dim_from_sum(dim_table *dims, const dim_sum *sum)
{
    if (sum->count == 0 && dim_is_constant(sum->constant))
        return sum->constant;
    if (sum->count == 1 && sum->constant == 0 && sum->coefficients[0] == 1)
        return sum->terms[0];
    return dim_intern(dims, sum_expression(sum));
}

/* A number too low to stand for itself is a sum of no terms. */
dim dim_of(dim_table *dims, int64_t number)
{
    return dim_is_constant(number) ? number : dim_from_sum(dims, &(dim_sum){.constant = number});
}

bool dim_to_number(const dim_table *dims, dim value, int64_t *number)
{
    *number = value;
    if (dim_is_constant(value))
        return true;
    const dim_expression *expression = dim_expression_of(dims, value);
    *number = expression->constant;
    return expression->kind == DIM_KIND_SUM && expression->count == 0;
}

const dim_expression *dim_match(const dim_table *dims, dim value, dim_operation operation)
{
    if (dim_is_constant(value))
        return NULL;
    const dim_expression *expression = dim_expression_of(dims, value);
    bool matches = expression->kind == DIM_KIND_OPERATION && expression->operation == operation;
    return matches ? expression : NULL;
}

static dim add_symbol(dim_table *dims, const char *name, dim_range range)
{
    dim_expression expression = {.kind = DIM_KIND_SYMBOL,
                                 .name = arena_format(dims->memory, "%s", name),
                                 .range = range,
                                 .symbols_end = dims->expressions.count + 1};
    dim symbol = add_expression(dims, &expression);
    table_put(dims->memory, &dims->symbols, name, strlen(name))->number = symbol;
    return symbol;
}

dim dim_symbol(dim_table *dims, const char *name)
{
    dim known = table_get(&dims->symbols, name, strlen(name)).number;
    if (known)
        return known;
    return add_symbol(dims, name, DIM_ANY_SIZE);
}

dim dim_fresh(dim_table *dims, const char *hint, dim_range range)
{
    const char *name = hint;
    while (table_get(&dims->symbols, name, strlen(name)).number)
        name = arena_format(dims->memory, "%s%zu", hint, ++dims->renamed);
    return add_symbol(dims, name, range);
}

bool dim_is_symbol(const dim_table *dims, dim value)
{
    return !dim_is_constant(value) && value != DIM_VARIES &&
           dim_expression_of(dims, value)->kind == DIM_KIND_SYMBOL;
}

bool dim_predates(const dim_table *dims, dim value, size_t count)
{
    return dim_is_constant(value) ||
           (value != DIM_VARIES && dim_expression_of(dims, value)->symbols_end <= count);
}
