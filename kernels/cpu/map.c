/* The map kernel. */
#include "kernels/cpu/map.h"

#include "kernels/ops/ops.h"

void map_plan(mapping *plan, const tvmb_call *call, loop_finder *find_loop)
{
    const map_attributes *attributes = call->attributes;
    const tvmb_view *operands[WALK_MAX_OPERANDS];
    for (int i = 0; i < call->input_count; i++)
        operands[i] = call->inputs[i];
    operands[call->input_count] = call->outputs[0];
    mapping_plan(plan, attributes->body, operands, find_loop);
}

tvmb_status map_run(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    mapping_run(plan, call->inputs, call->outputs[0], context);
    return NULL;
}
