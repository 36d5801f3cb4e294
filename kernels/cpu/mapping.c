/* Running a program over whole tensors, as a map, a copy or an epilogue. */
#include "kernels/cpu/evaluate.h"

#include "kernels/base/integer.h"
#include "kernels/base/view.h"

#include <stdlib.h>

/* Starts the walk with the first `axis_count` axes of the output, which is the last operand. */
static void add_axes(mapping *plan, const tvmb_view *const *operands, int axis_count)
{
    int operand_count = plan->code.input_count + 1;
    const tvmb_view *output = operands[operand_count - 1];
    walk_start(&plan->outer, operand_count);
    for (int axis = 0; axis < axis_count; axis++) {
        walk_axis added = walk_axis_of(output->rank, output->shape, axis, operands, operand_count);
        walk_add(&plan->outer, &added);
    }
}

void mapping_plan(mapping *plan, program code, const tvmb_view *const *operands,
                  loop_finder *find_loop)
{
    evaluator_plan(&plan->code, code, find_loop);
    int input_count = plan->code.input_count;
    add_axes(plan, operands, operands[input_count]->rank);
    plan->columns = walk_pop(&plan->outer);
    if (plan->columns.size == 1)
        plan->columns.strides[input_count] = 1;

    /* A transposed input is read by blocks, which needs its own innermost axis for the rows. */
    int row_axis = plan->outer.rank - 1;
    plan->transposes = false;
    for (int i = 0; i < input_count; i++) {
        if (llabs(plan->columns.strides[i]) > 1) {
            row_axis = walk_densest_axis(&plan->outer, i);
            plan->transposes = true;
        }
    }
    plan->rows = walk_remove(&plan->outer, row_axis);
}

typedef struct mapping_job {
    const mapping *plan;
    const tvmb_view *const *inputs;
    const tvmb_view *output;
} mapping_job;

static void run_region(void *argument, region part)
{
    const mapping_job *job = argument;
    const mapping *plan = job->plan;
    int input_count = plan->code.input_count;
    int64_t position = part.first_row < plan->rows.size ? 0 : part.first_row / plan->rows.size;
    int64_t row = part.first_row - position * plan->rows.size;
    walk_cursor cursor = {0};
    walk_seek(&plan->outer, &cursor, position);

    for (int64_t left = part.rows; left > 0; row = 0) {
        tile tiles[WALK_MAX_OPERANDS];
        for (int i = 0; i <= input_count; i++) {
            const tvmb_view *view = i < input_count ? job->inputs[i] : job->output;
            tile whole = {element_address(view->dtype, view->data, cursor.offsets[i]),
                          plan->rows.strides[i], plan->columns.strides[i]};
            tiles[i] = tile_from(&whole, row, part.first_column, element_size(view->dtype));
        }
        int64_t rows = int_min(left, plan->rows.size - row);
        evaluator_run(&plan->code, tiles, &tiles[input_count], rows, part.columns);
        left -= rows;
        walk_next(&plan->outer, &cursor);
    }
}

/* A map in a model's loop is often tiny, and then all its cost lies in getting here. */
static void run_single_tile(const mapping *plan, const tvmb_view *const *inputs,
                            const tvmb_view *output)
{
    int input_count = plan->code.input_count;
    tile tiles[WALK_MAX_OPERANDS];
    for (int i = 0; i <= input_count; i++) {
        tiles[i].data = i < input_count ? inputs[i]->data : output->data;
        tiles[i].row_stride = plan->rows.strides[i];
        tiles[i].column_stride = plan->columns.strides[i];
    }
    evaluator_run(&plan->code, tiles, &tiles[input_count], plan->rows.size, plan->columns.size);
}

void mapping_run(const mapping *plan, const tvmb_view *const *inputs, const tvmb_view *output,
                 tvmb_context *context)
{
    if (plan->outer.rank == 0 &&
        plan->rows.size * plan->columns.size * plan->code.cost < TASK_COST) {
        run_single_tile(plan, inputs, output);
        return;
    }
    int64_t rows = walk_count(&plan->outer) * plan->rows.size;
    (plan->transposes ? parallel_squares : parallel_regions)(context, rows, plan->columns.size,
                                                             plan->code.cost, run_region,
                                                             &(mapping_job){plan, inputs, output});
}

/* The identity is the one program whose output may have any strides. */
void copy_in_parallel(const tvmb_view *destination, const tvmb_view *source, tvmb_context *context)
{
    if (view_element_count(destination) == 0)
        return;
    program identity = {&(program_step){FN_INPUT, source->dtype}, 1};
    const tvmb_view *operands[] = {source, destination};
    mapping plan;
    mapping_plan(&plan, identity, operands, portable_loop);
    mapping_run(&plan, operands, destination, context);
}

/* The product, the extras, and the product again as the output. */
static void epilogue_operands(const tvmb_call *call, const tvmb_view *operands[WALK_MAX_OPERANDS])
{
    operands[0] = call->outputs[0];
    for (int i = 1; i < WALK_MAX_OPERANDS; i++)
        operands[i] = i + 1 < call->input_count ? call->inputs[i + 1] : call->outputs[0];
}

void epilogue_plan(mapping *plan, program epilogue, const tvmb_call *call, loop_finder *find_loop)
{
    evaluator_plan(&plan->code, epilogue, find_loop);
    if (epilogue.count == 0)
        return;
    const tvmb_view *product = call->outputs[0];
    const tvmb_view *operands[WALK_MAX_OPERANDS];
    epilogue_operands(call, operands);
    int last = product->rank - 1;
    add_axes(plan, operands, last);
    plan->rows = walk_pop(&plan->outer);
    plan->columns = walk_axis_of(product->rank, product->shape, last, operands, call->input_count);
    plan->columns.strides[call->input_count - 1] = 1;
}

void epilogue_run(const mapping *plan, const tvmb_call *call, region part)
{
    if (plan->code.step_count == 0 || part.columns == 0)
        return;
    const tvmb_view *operands[WALK_MAX_OPERANDS];
    epilogue_operands(call, operands);
    run_region(&(mapping_job){plan, operands, call->outputs[0]}, part);
}
