/* The evaluator: plans a program's steps into slots of a workspace, and runs them over blocks. */
#include "kernels/cpu/evaluate.h"

#include "kernels/base/integer.h"

#include <stdalign.h>

enum {
    WORKSPACE_SIZE = 32768, /* bytes: the smallest L1 in use */
    MOST_ELEMENTS = 1024,   /* in a block: enough to hide the cost of starting a step */
    SLOT_MULTIPLE = 16,     /* elements, so that a full block has no ragged vector */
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

/* Whether an input must be copied before a loop can read it. */
static bool is_scattered(const tile *input)
{
    return input->column_stride != 0 && input->column_stride != 1;
}

/* Rows that follow one another in every operand make one long row. */
static inline void run_loop(step_loop *loop, const tile *result, const tile *const operands[3],
                            int64_t rows, int64_t columns)
{
    bool is_flat = result->row_stride == columns;
    for (int i = 0; i < 3; i++)
        is_flat &= operands[i]->row_stride == operands[i]->column_stride * columns;
    loop(result, operands, is_flat ? 1 : rows, is_flat ? rows * columns : columns);
}

/* Runs a step into its slot. What is the same along a side of the block is computed once. */
static tile run_step(step_loop *loop, void *slot, const tile *const operands[3], int64_t rows,
                     int64_t columns)
{
    bool by_row = operands[0]->row_stride || operands[1]->row_stride || operands[2]->row_stride;
    bool by_column =
        operands[0]->column_stride || operands[1]->column_stride || operands[2]->column_stride;
    int64_t width = by_column ? columns : 1;
    run_loop(loop, &(tile){slot, width, 1}, operands, by_row ? rows : 1, width);
    return (tile){slot, by_row ? width : 0, by_column};
}

static void run_block(const evaluator *plan, const tile *inputs, const tile *output, region block)
{
    alignas(64) char workspace[WORKSPACE_SIZE];
    tile values[PROGRAM_MAX_STEPS + 1];
    for (int index = 0; index < plan->step_count; index++) {
        const evaluator_step *step = &plan->steps[index];
        void *slot = workspace + step->slot * plan->slot_size;
        const tile *operands[3] = {&values[step->operands[0]], &values[step->operands[1]],
                                   &values[step->operands[2]]};
        if (index < plan->input_count) {
            tile input =
                tile_from(&inputs[index], block.first_row, block.first_column, step->element_size);
            values[index] = input;
            if (is_scattered(&input)) {
                values[index] = (tile){slot, block.columns, 1};
                tile_copy(&values[index], &input, block.rows, block.columns, step->element_size);
            }
        } else if (step->arity == 0) {
            values[index] = (tile){(void *)&step->constant, 0, 0};
        } else if (index < plan->step_count - 1) {
            values[index] = run_step(step->loop, slot, operands, block.rows, block.columns);
        } else {
            tile result =
                tile_from(output, block.first_row, block.first_column, step->element_size);
            run_loop(step->loop, &result, operands, block.rows, block.columns);
        }
    }
}

void evaluator_run(const evaluator *plan, const tile *inputs, const tile *output, int64_t rows,
                   int64_t columns)
{
    if (is_identity(plan)) {
        tile_copy(output, inputs, rows, columns, plan->steps[0].element_size);
        return;
    }
    if (rows * columns <= plan->capacity) {
        run_block(plan, inputs, output, (region){0, rows, 0, columns});
        return;
    }

    int64_t width = int_min(columns, plan->capacity);
    for (int i = 0; i < plan->input_count; i++) {
        if (rows > 1 && is_scattered(&inputs[i]))
            width = int_min(width, TRANSPOSED_WIDTH);
    }
    int64_t height = plan->capacity / width;
    for (int64_t row = 0; row < rows; row += height) {
        for (int64_t column = 0; column < columns; column += width) {
            region block = {row, int_min(height, rows - row), column,
                            int_min(width, columns - column)};
            run_block(plan, inputs, output, block);
        }
    }
}
