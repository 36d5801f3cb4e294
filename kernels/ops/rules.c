/* The checks that shape rules share. */
#include "kernels/ops/rules.h"

#include <inttypes.h>

tvmb_status check_rank(const tensor_type *operand, const char *name, int rank)
{
    if (operand->rank != rank)
        return REFUSE("%s must have rank %d, not %d", name, rank, operand->rank);
    return NULL;
}

tvmb_status check_least_rank(const tensor_type *operand, const char *name, int rank)
{
    if (operand->rank < rank)
        return REFUSE("%s must have rank %d or more, not %d", name, rank, operand->rank);
    return NULL;
}

tvmb_status check_dtype(const tensor_type *operand, const char *name, tvmb_dtype dtype)
{
    if (operand->dtype != dtype)
        return REFUSE("%s must be %s, not %s", name, tvmb_dtype_name(dtype),
                      tvmb_dtype_name(operand->dtype));
    return NULL;
}

tvmb_status check_kind(tvmb_dtype dtype, const char *name, unsigned takes)
{
    if (takes & dtype_kind(dtype))
        return NULL;
    const char *wanted = takes == TAKES_FLOAT     ? "floats"
                         : takes == TAKES_INTEGER ? "integers"
                                                  : "numbers";
    return REFUSE("%s must hold %s, not %s", name, wanted, tvmb_dtype_name(dtype));
}

tvmb_status check_reducible(int64_t kind, tvmb_dtype dtype)
{
    if (dtype == TVMB_BOOL && kind != REDUCE_MAX && kind != REDUCE_MIN)
        return REFUSE("bool can be reduced only by max and min");
    return NULL;
}

tvmb_status check_count(const int_list *list, const char *name, int64_t count)
{
    if (list->count != count)
        return REFUSE("\"%s\" must have length %" PRId64 ", not %" PRId64, name, count,
                      list->count);
    return NULL;
}

tvmb_status check_axis(int64_t axis, const char *name, int rank)
{
    if (axis < 0 || axis >= rank)
        return REFUSE("\"%s\": axis %" PRId64 " is out of range for rank %d", name, axis, rank);
    return NULL;
}

tvmb_status check_axes(const int_list *axes, const char *name, int rank, unsigned *set)
{
    for (int i = 0; i < axes->count; i++) {
        TRY(check_axis(axes->at[i], name, rank));
        if (*set >> axes->at[i] & 1)
            return REFUSE("\"%s\": axis %" PRId64 " is already in use", name, axes->at[i]);
        *set |= 1U << axes->at[i];
    }
    return NULL;
}

tvmb_status check_ascending_axes(const int_list *axes, const char *name, int rank, unsigned *set)
{
    for (int i = 1; i < axes->count; i++) {
        if (axes->at[i] <= axes->at[i - 1])
            return REFUSE("\"%s\" must ascend", name);
    }
    return check_axes(axes, name, rank, set);
}

tvmb_status check_program(program code, const char *name, const tensor_type *operands, int count)
{
    if (code.count == 0)
        return REFUSE("\"%s\" is missing", name);
    if (program_input_count(code) != count)
        return REFUSE("\"%s\" takes %d inputs, but gets %d", name, program_input_count(code),
                      count);
    for (int i = 0; i < count; i++) {
        if (code.steps[i].dtype != operands[i].dtype)
            return REFUSE("\"%s\" takes %s as input %d, but gets %s", name,
                          tvmb_dtype_name(code.steps[i].dtype), i,
                          tvmb_dtype_name(operands[i].dtype));
    }
    return NULL;
}

tvmb_status require_equal(shape_query *query, dim left, dim right, const char *complaint)
{
    return left == right ? NULL : query->require(query, RELATION_EQUAL, left, right, complaint);
}

tvmb_status require_at_most(shape_query *query, dim left, dim right, const char *complaint)
{
    return left == right ? NULL : query->require(query, RELATION_AT_MOST, left, right, complaint);
}

tvmb_status broadcast_size(shape_query *query, dim *size, dim other, const char *complaint)
{
    if (*size == 1) {
        *size = other;
    } else if (other != 1 && other != *size) {
        TRY(query->require(query, RELATION_BROADCASTS, *size, other, complaint));
        *size = query->apply(query, DIM_BROADCAST, *size, other);
    }
    return NULL;
}

tvmb_status require_broadcasts_to(shape_query *query, const tensor_type *operand,
                                  const tensor_type *target, const char *complaint)
{
    int skipped = target->rank - operand->rank;
    if (skipped < 0)
        return REFUSE("%s: rank %d is more than %d", complaint, operand->rank, target->rank);
    for (int axis = 0; axis < operand->rank; axis++) {
        dim size = target->shape[skipped + axis];
        TRY(broadcast_size(query, &size, operand->shape[axis], complaint));
        TRY(require_equal(query, size, target->shape[skipped + axis], complaint));
    }
    return NULL;
}
