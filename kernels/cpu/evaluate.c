/* The evaluator: plans a program's steps into slots of a workspace, and runs them over blocks. */
#include "kernels/cpu/evaluate.h"

#include "kernels/base/integer.h"

#include <stdalign.h>

enum {
    WORKSPACE_SIZE = 32768, /* bytes: the smallest L1 in use */
    MOST_ELEMENTS = 1024,   /* in a block: enough to hide the cost of starting a step */
    SLOT_MULTIPLE = 16,     /* elements, so that a full block has no ragged vector */
    NARROW = 8,             /* columns, under which a loop's work on a row is all overhead */
    TRANSPOSED_WIDTH = 64,  /* of a block that reads a transposed input: it leaves 16 rows */
};

static int64_t function_cost(function_id function)
{
    bool is_elementary = function >= FN_SQRT || function == FN_POWER;
    return is_elementary ? 4 : 1;
}

static bool is_identity(const evaluator *plan)
{
    return plan->step_count == 1 && plan->input_count == 1;
}

/* A step takes its slot before its operands give theirs up, since a broadcast operand is read
 * again after the first results are stored. Returns the number of slots. */
static int assign_slots(evaluator *plan)
{
    int last = plan->step_count - 1;
    int last_use[PROGRAM_MAX_STEPS + 1] = {0};
    for (int index = 0; index <= last; index++) {
        for (int i = 0; i < plan->steps[index].arity; i++)
            last_use[plan->steps[index].operands[i]] = index;
    }

    int busy_until[PROGRAM_MAX_STEPS];
    int slot_count = 0;
    for (int index = 0; index < last; index++) {
        if (index >= plan->input_count && plan->steps[index].arity == 0)
            continue;
        int slot = 0;
        while (slot < slot_count && busy_until[slot] >= index)
            slot++;
        slot_count += slot == slot_count;
        busy_until[slot] = last_use[index];
        plan->steps[index].slot = (uint8_t)slot;
    }
    return slot_count;
}

static evaluator_step plan_step(const program_step *steps, const program_step *source,
                                loop_finder *find_loop)
{
    evaluator_step step = {.arity = (uint8_t)function_table[source->function].arity,
                           .element_size = (uint8_t)element_size(source->dtype)};
    if (source->function == FN_CONSTANT)
        scalar_store(source->dtype, &step.constant, 0, source->value);
    if (step.arity == 0)
        return step;
    for (int i = 0; i < 3; i++)
        step.operands[i] = source->operands[int_min(i, step.arity - 1)];
    step.loop = find_loop(source->function, source->dtype, steps[step.operands[2]].dtype);
    return step;
}

void evaluator_plan(evaluator *plan, program code, loop_finder *find_loop)
{
    plan->input_count = program_input_count(code);
    plan->step_count = (int)code.count;
    plan->cost = 0;
    if (code.count == 0)
        return;

    int64_t widest = 1;
    for (int index = 0; index < code.count; index++) {
        const program_step *source = &code.steps[index];
        plan->steps[index] = plan_step(code.steps, source, find_loop);
        widest = int_max(widest, element_size(source->dtype));
        if (plan->steps[index].arity > 0)
            plan->cost += function_cost(source->function) * (source->dtype == TVMB_F32 ? 1 : 4);
    }
    plan->cost = int_max(plan->cost, 1);

    /* Only a loop writes the output, so a result that is an input or a constant is copied. */
    if (plan->steps[code.count - 1].arity == 0 && !is_identity(plan)) {
        program_step copy = {FN_BITCAST, program_result_dtype(code), {(uint8_t)(code.count - 1)}};
        plan->steps[plan->step_count++] = plan_step(code.steps, &copy, find_loop);
    }

    int64_t room = WORKSPACE_SIZE / (widest * int_max(assign_slots(plan), 1));
    plan->capacity = int_min(room - room % SLOT_MULTIPLE, MOST_ELEMENTS);
    plan->slot_size = plan->capacity * widest;
}

static bool is_scattered(const tile *input)
{
    return input->column_stride != 0 && input->column_stride != 1;
}

/* Whether its rows follow one another, and so make one long row. */
static bool is_flat(const tile *values, int64_t columns)
{
    return values->row_stride == values->column_stride * columns;
}

ALWAYS_INLINE void run_loop(step_loop *loop, const tile *result, const tile *const operands[3],
                            int64_t rows, int64_t columns)
{
    if (rows > 1 && is_flat(result, columns) && is_flat(operands[0], columns) &&
        is_flat(operands[1], columns) && is_flat(operands[2], columns))
        loop(result, operands, 1, rows * columns);
    else
        loop(result, operands, rows, columns);
}

/* Runs a step into `result`, whose data is set. What is the same along a side of the block is
 * computed once. */
static void run_step(step_loop *loop, tile *result, const tile *const operands[3], int64_t rows,
                     int64_t columns)
{
    bool by_row = operands[0]->row_stride | operands[1]->row_stride | operands[2]->row_stride;
    bool by_column =
        operands[0]->column_stride | operands[1]->column_stride | operands[2]->column_stride;
    int64_t width = by_column ? columns : 1;
    result->row_stride = by_row ? width : 0;
    result->column_stride = 1;
    run_loop(loop, result, operands, by_row ? rows : 1, width);
    result->column_stride = by_column;
}

/* Tiles go by address throughout: copying one that was just written stalls the processor. */
static void run_block(const evaluator *plan, const tile *inputs, const tile *output, int64_t rows,
                      int64_t columns)
{
    alignas(64) char workspace[WORKSPACE_SIZE];
    tile made[PROGRAM_MAX_STEPS + 1];
    const tile *values[PROGRAM_MAX_STEPS + 1];
    bool is_narrow = columns < NARROW && rows > NARROW;
    for (int index = 0; index < plan->input_count; index++) {
        const evaluator_step *step = &plan->steps[index];
        values[index] = &inputs[index];
        if (is_scattered(&inputs[index]) || (is_narrow && !is_flat(&inputs[index], columns))) {
            made[index] = (tile){workspace + step->slot * plan->slot_size, columns, 1};
            values[index] = &made[index];
            tile_copy(&made[index], &inputs[index], rows, columns, step->element_size);
        }
    }

    for (int index = plan->input_count; index < plan->step_count; index++) {
        const evaluator_step *step = &plan->steps[index];
        values[index] = &made[index];
        if (step->arity == 0) {
            made[index] = (tile){(void *)&step->constant, 0, 0};
            continue;
        }
        const tile *operands[3] = {values[step->operands[0]], values[step->operands[1]],
                                   values[step->operands[2]]};
        made[index].data = workspace + step->slot * plan->slot_size;
        if (index < plan->step_count - 1)
            run_step(step->loop, &made[index], operands, rows, columns);
        else
            run_loop(step->loop, output, operands, rows, columns);
    }
}

static void run_blocks(const evaluator *plan, const tile *inputs, const tile *output, int64_t rows,
                       int64_t columns)
{
    int64_t width = int_min(columns, plan->capacity);
    for (int i = 0; i < plan->input_count; i++) {
        if (rows > 1 && is_scattered(&inputs[i]))
            width = int_min(width, TRANSPOSED_WIDTH);
    }
    int64_t height = plan->capacity / width;
    int64_t output_size = plan->steps[plan->step_count - 1].element_size;
    for (int64_t row = 0; row < rows; row += height) {
        for (int64_t column = 0; column < columns; column += width) {
            tile parts[PROGRAM_MAX_INPUTS];
            for (int i = 0; i < plan->input_count; i++)
                parts[i] = tile_from(&inputs[i], row, column, plan->steps[i].element_size);
            tile result = tile_from(output, row, column, output_size);
            run_block(plan, parts, &result, int_min(height, rows - row),
                      int_min(width, columns - column));
        }
    }
}

void evaluator_run(const evaluator *plan, const tile *inputs, const tile *output, int64_t rows,
                   int64_t columns)
{
    if (is_identity(plan))
        tile_copy(output, inputs, rows, columns, plan->steps[0].element_size);
    else if (rows * columns <= plan->capacity)
        run_block(plan, inputs, output, rows, columns);
    else
        run_blocks(plan, inputs, output, rows, columns);
}
