/* Running elementwise programs over tensors, without generating code: each step is a loop over a
 * tile that fits L1. Nothing here allocates, and a planned value may be copied and shared. */
#ifndef TVMB_KERNELS_CPU_EVALUATE_H
#define TVMB_KERNELS_CPU_EVALUATE_H

#include "kernels/base/copy.h"
#include "kernels/base/element.h"
#include "kernels/cpu/tasks.h"
#include "kernels/ops/program.h"

/* One step over a tile. `result` has column stride 1, and each operand 0 or 1. Operands that the
 * step lacks repeat its last. The result may be the very memory of an operand of its dtype. */
typedef void step_loop(const tile *result, const tile *const operands[3], int64_t rows,
                       int64_t columns);

/* Finds the loop for a step that is neither input nor constant. Never NULL. */
typedef step_loop *loop_finder(function_id function, tvmb_dtype dtype, tvmb_dtype operand_dtype);

/* The plain loops. A file under vector/ passes SIMD_NAME(vector_loop), of vector/loops.h. */
loop_finder portable_loop;

typedef struct evaluator_step {
    union {
        step_loop *loop;
        any_element constant;
    };
    uint8_t arity;
    uint8_t operands[3];
    uint8_t element_size;
    uint8_t slot; /* the part of the workspace that holds its values */
} evaluator_step;

typedef struct evaluator {
    int input_count;
    int step_count;    /* 0 for an absent program */
    int64_t cost;      /* of an element, in the units of tasks.h */
    int64_t capacity;  /* elements in a slot */
    int64_t slot_size; /* in bytes */
    evaluator_step steps[PROGRAM_MAX_STEPS + 1];
} evaluator;

/* The program must have passed program_verify. */
void evaluator_plan(evaluator *plan, program code, loop_finder *find_loop);
/* Runs over a matrix of any size that is not empty. Inputs have any strides. The output's column
 * stride is 1, and it may be the very memory of an input of its dtype. */
void evaluator_run(const evaluator *plan, const tile *inputs, const tile *output, int64_t rows,
                   int64_t columns);

/* A program bound to the shapes of tensors that broadcast together. They are read as one matrix,
 * whose row number counts through `outer` and then `rows`. */
typedef struct mapping {
    walk outer;
    walk_axis rows;
    walk_axis columns;
    bool transposes; /* some input runs along the rows */
    evaluator code;
} mapping;

/* `operands` are the program's inputs and then its output, whose shape the rest broadcast to. */
void mapping_plan(mapping *plan, program code, const tvmb_view *const *operands,
                  loop_finder *find_loop);
/* Runs the whole of it, on several threads if it is large. */
void mapping_run(const mapping *plan, const tvmb_view *const *inputs, const tvmb_view *output,
                 tvmb_context *context);

/* view_copy for strided views, on several threads if they are large. The source may broadcast. */
void copy_in_parallel(const tvmb_view *destination, const tvmb_view *source, tvmb_context *context);

/* The epilogue of a matmul or conv call, whose output is read as a matrix of all its leading axes
 * by its last. An absent program gives an epilogue that does nothing. */
void epilogue_plan(mapping *plan, program epilogue, const tvmb_call *call, loop_finder *find_loop);
/* Applies it in place to a region of the output that holds the finished product. It takes some
 * nanoseconds a step to start, so give it a thousand elements or more where there are so many. */
void epilogue_run(const mapping *plan, const tvmb_call *call, region part);

#endif
