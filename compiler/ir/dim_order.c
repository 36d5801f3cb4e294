/* What can be proved about the order of two dims, and the operations that this simplifies. */
#include "compiler/ir/dim_forms.h"
#include "kernels/base/checked.h"
#include "kernels/base/integer.h"

enum {
    PROOF_DEPTH = 3,      /* of min and max that a proof opens: a clamped slice needs three */
    BROADCAST_SIZES = 64, /* that one broadcast keeps as a set; past this, each op nests deeper */
};

/* Whether the sum is never below `bound`. A min or max among its terms is one of its operands. */
static bool sum_is_at_least(const dim_table *dims, const dim_sum *sum, int64_t bound, int depth)
{
    if (dim_sum_range(dims, sum).low >= bound)
        return true;
    for (int i = sum->count - 1; i >= 0 && depth > 0; i--) {
        const dim_expression *least = dim_match(dims, sum->terms[i], DIM_MIN);
        const dim_expression *choice = least ? least : dim_match(dims, sum->terms[i], DIM_MAX);
        if (!choice)
            continue;

        int64_t coefficient = sum->coefficients[i];
        int proved = 0;
        for (int side = 0; side < 2; side++) {
            dim_sum opened = *sum;
            proved += dim_sum_add(dims, &opened, sum->terms[i], int_subtract(0, coefficient)) &&
                      dim_sum_add(dims, &opened, choice->operands[side], coefficient) &&
                      sum_is_at_least(dims, &opened, bound, depth - 1);
        }
        bool takes_the_lower = (least != NULL) == (coefficient > 0);
        return proved >= (takes_the_lower ? 2 : 1);
    }
    return false;
}

/* Whether left + gap <= right always, for a gap of 0 or 1. */
static bool is_below(const dim_table *dims, dim left, dim right, int64_t gap)
{
    int64_t highest = dim_range_of(dims, left).high;
    int64_t lowest = dim_range_of(dims, right).low;
    if (highest < lowest || (highest == lowest && gap == 0))
        return true;
    dim_sum difference = dim_as_sum(dims, right);
    return dim_sum_add(dims, &difference, left, -1) &&
           sum_is_at_least(dims, &difference, gap, PROOF_DEPTH);
}

static bool differs(const dim_table *dims, dim left, dim right)
{
    return is_below(dims, left, right, 1) || is_below(dims, right, left, 1);
}

static dim intern_commutative(dim_table *dims, dim_operation operation, dim left, dim right)
{
    return dim_intern_operation(dims, operation, int_min(left, right), int_max(left, right));
}

dim dim_min(dim_table *dims, dim left, dim right)
{
    if (is_below(dims, left, right, 0))
        return left;
    return is_below(dims, right, left, 0) ? right : intern_commutative(dims, DIM_MIN, left, right);
}

dim dim_max(dim_table *dims, dim left, dim right)
{
    if (is_below(dims, left, right, 0))
        return right;
    return is_below(dims, right, left, 0) ? left : intern_commutative(dims, DIM_MAX, left, right);
}

dim dim_less(dim_table *dims, dim left, dim right)
{
    if (is_below(dims, left, right, 1))
        return 1;
    return is_below(dims, right, left, 0) ? 0 : dim_intern_operation(dims, DIM_LESS, left, right);
}

dim dim_at_most(dim_table *dims, dim left, dim right)
{
    return dim_subtract(dims, 1, dim_less(dims, right, left));
}

dim dim_equal(dim_table *dims, dim left, dim right)
{
    if (left == right)
        return 1;
    return differs(dims, left, right) ? 0 : intern_commutative(dims, DIM_EQUAL, left, right);
}

dim dim_select(dim_table *dims, dim condition, dim if_true, dim if_false)
{
    if (condition == 0 || if_true == if_false)
        return if_false;
    if (differs(dims, condition, 0))
        return if_true;

    /* Between two sizes that the condition calls equal, the choice makes no difference. */
    const dim_expression *equality = dim_match(dims, condition, DIM_EQUAL);
    if (equality && equality->operands[0] == int_min(if_true, if_false) &&
        equality->operands[1] == int_max(if_true, if_false))
        return if_false;
    return dim_intern(
        dims, (dim_expression){DIM_KIND_SELECT, 0, 3, (dim[]){condition, if_true, if_false}});
}

/* ---- Broadcasting, which is commutative, associative and idempotent: a union of sets ---- */

typedef struct size_set {
    int count;
    dim at[BROADCAST_SIZES]; /* ascending */
} size_set;

static bool add_sizes(const dim_table *dims, size_set *set, dim size)
{
    const dim_expression *pair = dim_match(dims, size, DIM_BROADCAST);
    if (pair)
        return add_sizes(dims, set, pair->operands[1]) && add_sizes(dims, set, pair->operands[0]);

    for (int i = 0; i < set->count; i++) {
        if (set->at[i] == size)
            return true;
    }
    if (set->count == BROADCAST_SIZES)
        return false;
    int at = set->count++;
    for (; at > 0 && set->at[at - 1] > size; at--)
        set->at[at] = set->at[at - 1];
    set->at[at] = size;
    return true;
}

/* Whether broadcasting with `other`, if it succeeds, leaves `size` as it is. */
static bool absorbs(const dim_table *dims, dim size, dim other)
{
    if (other == 1 || other == size || differs(dims, size, 1))
        return true;
    /* A table of positions cut to the sequence's length: min(size, n) is 1 whenever size is. */
    const dim_expression *cut = dim_match(dims, other, DIM_MIN);
    return cut && cut->operands[0] == size && cut->operands[1] >= 1;
}

dim dim_broadcast(dim_table *dims, dim left, dim right)
{
    if (dim_is_constant(right) && right != 1)
        return right;
    if (absorbs(dims, left, right))
        return left;
    if (absorbs(dims, right, left))
        return right;

    size_set set = {0};
    if (!add_sizes(dims, &set, left) || !add_sizes(dims, &set, right))
        return intern_commutative(dims, DIM_BROADCAST, left, right);
    dim joined = set.at[0];
    for (int i = 1; i < set.count; i++)
        joined = dim_intern_operation(dims, DIM_BROADCAST, joined, set.at[i]);
    return joined;
}

/* Whether `part` has already gone into the broadcast `whole`. */
static bool is_part_of(const dim_table *dims, dim part, dim whole)
{
    size_set set = {0};
    if (!add_sizes(dims, &set, whole))
        return false;
    int count = set.count;
    return add_sizes(dims, &set, part) && set.count == count;
}

static verdict false_if(bool disproved)
{
    return disproved ? VERDICT_FALSE : VERDICT_UNKNOWN;
}

bool dim_is_at_most(const dim_table *dims, dim left, dim right)
{
    return is_below(dims, left, right, 0);
}

verdict dim_decide(dim_table *dims, dim_relation relation, dim left, dim right)
{
    if (dim_is_constant(left) && dim_is_constant(right))
        return dim_relation_holds(relation, left, right) ? VERDICT_TRUE : VERDICT_FALSE;
    if (relation == RELATION_EQUAL)
        return left == right ? VERDICT_TRUE : false_if(differs(dims, left, right));
    if (relation == RELATION_AT_MOST) {
        bool above = is_below(dims, right, left, 1);
        return !above && is_below(dims, left, right, 0) ? VERDICT_TRUE : false_if(above);
    }

    if (left == 1 || right == 1 || is_part_of(dims, left, right) || is_part_of(dims, right, left) ||
        left == right)
        return VERDICT_TRUE;
    return false_if(differs(dims, left, right) && differs(dims, left, 1) &&
                    differs(dims, right, 1));
}

/* Only a bound on one term can be kept, as that term's range. */
void dim_assume_at_least(dim_table *dims, dim value, int64_t bound)
{
    dim_sum sum = dim_as_sum(dims, value);
    if (sum.count != 1 || sum.coefficients[0] <= 0 ||
        !checked_add(bound, int_subtract(0, sum.constant), &bound) || bound <= 0 ||
        sum.constant == INT64_MIN)
        return;
    bound = int_ceil_divide(bound, sum.coefficients[0]);
    dim_expression *term = (dim_expression *)dim_expression_of(dims, sum.terms[0]);
    if (bound <= term->range.low || bound > term->range.high)
        return;
    term->range.low = bound;

    if (dim_match(dims, sum.terms[0], DIM_FLOOR_DIVIDE) && term->operands[1] > 0 &&
        checked_multiply(bound, term->operands[1], &bound))
        dim_assume_at_least(dims, term->operands[0], bound);
}
