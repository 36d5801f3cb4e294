/* Groups of axes under a reshape. */
#include "compiler/passes/regroup.h"

#include "compiler/ir/compose.h"
#include "kernels/base/integer.h"

#include <string.h>

/* The group of fewest axes that starts at these two. The last needs no proof. */
static axis_group next_group(dim_table *dims, const dim_list *from, const dim_list *to, int i,
                             int j)
{
    int from_left = (int)from->count - i;
    int to_left = (int)to->count - j;
    for (int axes = 1; axes < from_left + to_left; axes++) {
        for (int taken = (int)int_min(axes, from_left); taken >= 0 && axes - taken <= to_left;
             taken--) {
            dim size = dim_product(dims, from->at + i, taken);
            if (size == dim_product(dims, to->at + j, axes - taken))
                return (axis_group){i, i + taken, j, j + axes - taken};
        }
    }
    return (axis_group){i, i + from_left, j, j + to_left};
}

int find_axis_groups(dim_table *dims, dim_list from, dim_list to, axis_group *groups)
{
    int count = 0;
    for (axis_group last = {0}; last.from_end < from.count || last.to_end < to.count;)
        last = groups[count++] = next_group(dims, &from, &to, last.from_end, last.to_end);
    return count;
}

regrouping plan_regrouping(ir_builder *b, dim_list operand, dim_list from, dim_list to)
{
    regrouping plan = {.filled = operand};
    axis_group groups[MAX_AXIS_GROUPS];
    int count = find_axis_groups(b->dims, from, to, groups);
    for (const axis_group *group = groups; group < groups + count; group++) {
        bool varies = false;
        for (int axis = group->from_first; axis < group->from_end; axis++)
            varies |= operand.at[axis] != 1;
        for (int axis = group->from_first; axis < group->from_end && varies; axis++)
            plan.filled.at[axis] = from.at[axis];
        for (int axis = group->to_first; axis < group->to_end; axis++)
            ir_list_push(b, &plan.shape, varies ? to.at[axis] : 1);
    }
    for (int64_t axis = from.count; axis < operand.count; axis++)
        ir_list_push(b, &plan.shape, operand.at[axis]);
    return plan;
}

static bool has_shape(const ir_value *x, const dim_list *shape)
{
    return !x->rank || memcmp(x->shape, shape->at, (size_t)x->rank * sizeof(dim)) == 0;
}

ir_value *reshape_operand(ir_builder *b, ir_value *operand, dim_list from, dim_list to)
{
    if (operand->rank == 0)
        return operand;
    operand = ir_raise_rank(b, operand, (int)from.count);
    if (has_shape(operand, &from))
        return ir_reshape(b, operand, to);

    /* In an empty tensor the last group need not keep its size, so here that must be proved. */
    regrouping plan = plan_regrouping(b, ir_shape_of(operand), from, to);
    bool is_proved =
        ir_element_count(b, operand) == dim_product(b->dims, plan.shape.at, (int)plan.shape.count);
    return is_proved && has_shape(operand, &plan.filled) ? ir_reshape(b, operand, plan.shape)
                                                         : NULL;
}
