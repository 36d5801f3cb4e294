/* matmul and conv. Both cut the output into blocks, and add into each the product of some rows of
 * the left operand with a strip of the right, widened once for all those rows. */
#include "kernels/base/context.h"
#include "kernels/base/integer.h"
#include "kernels/base/view.h"
#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/wide.h"

#include <string.h>

enum {
    /* The sums take 8 KB and the strip 16 KB, so that both stay in L1. */
    BLOCK_ROWS = 64,
    BLOCK_COLUMNS = 16,
    STRIP_DEPTH = 128,
};

/* In place of an offset: a row of padding. */
#define NO_ROW INT64_MIN

typedef struct block {
    region part;
    scalar sums[BLOCK_ROWS][BLOCK_COLUMNS];
    stop_signal *stop;
} block;

/* What is added to a block: rows of `left`, each `depth` long, times `depth` rows of `right`. */
typedef struct factors {
    const tvmb_view *left;
    int64_t left_offsets[BLOCK_ROWS];
    int64_t left_stride;
    const tvmb_view *right;
    int64_t right_offset;
    int64_t right_strides[3]; /* between rows, panels, and columns within a panel */
    int64_t depth;
} factors;

static void set_right(factors *terms, const tvmb_view *right, const panelled *panels)
{
    terms->right = right;
    terms->right_strides[0] = panels->strides[right->rank - 2];
    terms->right_strides[1] = panels->panel_stride;
    terms->right_strides[2] = panels->strides[right->rank - 1];
}

static void load_right_row(scalar *values, const factors *terms, int64_t row, region part)
{
    const int64_t *strides = terms->right_strides;
    for (int64_t done = 0; done < part.columns;) {
        int64_t panel = (part.first_column + done) / PANEL_WIDTH;
        int64_t within = (part.first_column + done) % PANEL_WIDTH;
        int64_t count = int_min(part.columns - done, PANEL_WIDTH - within);
        int64_t offset = row * strides[0] + panel * strides[1] + within * strides[2];
        wide_load(values + done, terms->right, terms->right_offset + offset, strides[2], count);
        done += count;
    }
}

/* With a constant width, the compiler keeps the sums in vector registers. */
ALWAYS_INLINE void add_row(bool is_float, scalar *restrict sums, const scalar *restrict left,
                           const scalar *restrict strip, int64_t depth, int64_t width)
{
    for (int64_t k = 0; k < depth; k++, strip += BLOCK_COLUMNS) {
        if (is_float) {
            for (int64_t i = 0; i < width; i++)
                sums[i].f += left[k].f * strip[i].f;
        } else {
            for (int64_t i = 0; i < width; i++)
                sums[i].i = int_add(sums[i].i, int_multiply(left[k].i, strip[i].i));
        }
    }
}

static void add_product(block *target, const factors *terms)
{
    bool is_float = dtype_is_float(terms->left->dtype);
    int64_t width = target->part.columns;
    for (int64_t first = 0; first < terms->depth && !must_stop(target->stop);
         first += STRIP_DEPTH) {
        int64_t depth = int_min(STRIP_DEPTH, terms->depth - first);
        scalar strip[STRIP_DEPTH * BLOCK_COLUMNS];
        for (int64_t k = 0; k < depth; k++)
            load_right_row(strip + k * BLOCK_COLUMNS, terms, first + k, target->part);

        for (int64_t row = 0; row < target->part.rows; row++) {
            if (terms->left_offsets[row] == NO_ROW)
                continue;
            scalar left[STRIP_DEPTH];
            wide_load(left, terms->left, terms->left_offsets[row] + first * terms->left_stride,
                      terms->left_stride, depth);
            if (width == BLOCK_COLUMNS)
                add_row(is_float, target->sums[row], left, strip, depth, BLOCK_COLUMNS);
            else
                add_row(is_float, target->sums[row], left, strip, depth, width);
        }
    }
}

/* The output is a matrix in which no block crosses a multiple of `row_span` or `column_span`. */
typedef struct product_job {
    const tvmb_call *call;
    const mapping *epilogue;
    void (*fill)(block *target, const tvmb_call *call);
    int64_t row_span;
    int64_t column_span;
    int64_t blocks_across;
    stop_signal *stop;
} product_job;

/* The start and length of a block along a side that is cut into spans. */
static int64_t locate_block(int64_t number, int64_t span, int64_t most, int64_t *length)
{
    int64_t blocks_each = int_ceil_divide(span, most);
    int64_t within = number % blocks_each * most;
    *length = int_min(most, span - within);
    return number / blocks_each * span + within;
}

static void run_blocks(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const product_job *job = argument;
    const tvmb_view *output = job->call->outputs[0];
    for (int64_t number = begin; number < end; number++) {
        block target;
        target.stop = job->stop;
        region *part = &target.part;
        part->first_row =
            locate_block(number / job->blocks_across, job->row_span, BLOCK_ROWS, &part->rows);
        part->first_column = locate_block(number % job->blocks_across, job->column_span,
                                          BLOCK_COLUMNS, &part->columns);
        memset(target.sums, 0, (size_t)part->rows * sizeof target.sums[0]);
        job->fill(&target, job->call);

        for (int64_t row = 0; row < part->rows; row++) {
            int64_t start = (part->first_row + row) * output->shape[output->rank - 1];
            wide_store(output, start + part->first_column, 1, target.sums[row], part->columns);
        }
        epilogue_run(job->epilogue, job->call, *part);
    }
}

static void run_product(product_job job, int64_t depth, tvmb_context *context)
{
    const tvmb_view *output = job.call->outputs[0];
    int64_t columns = output->shape[output->rank - 1];
    int64_t rows = view_element_count(output) / columns;
    int64_t blocks_down = rows / job.row_span * int_ceil_divide(job.row_span, BLOCK_ROWS);
    job.blocks_across = columns / job.column_span * int_ceil_divide(job.column_span, BLOCK_COLUMNS);
    job.stop = context->stop;
    int64_t cost = int_min(job.row_span, BLOCK_ROWS) * BLOCK_COLUMNS * (depth + SCALAR_COST);
    parallel_ranges(context, blocks_down * job.blocks_across, cost, run_blocks, &job);
}

static void fill_matmul(block *target, const tvmb_call *call)
{
    const tvmb_view *a = call->inputs[0];
    const tvmb_view *b = call->inputs[1];
    const int64_t *shape = call->outputs[0]->shape;
    int row_axis = a->rank - 2;
    panelled panels = view_panels(b);
    factors terms = {.left = a, .left_stride = view_stride(a, row_axis + 1)};
    terms.depth = a->shape[row_axis + 1];
    set_right(&terms, b, &panels);

    int64_t start = target->part.first_row % shape[row_axis] * view_stride(a, row_axis);
    int64_t batch = target->part.first_row / shape[row_axis];
    for (int axis = row_axis - 1; axis >= 0; axis--) {
        start += batch % shape[axis] * view_stride(a, axis);
        terms.right_offset += b->rank > 2 ? batch % shape[axis] * panels.strides[axis] : 0;
        batch /= shape[axis];
    }
    for (int64_t row = 0; row < target->part.rows; row++)
        terms.left_offsets[row] = start + row * view_stride(a, row_axis);
    add_product(target, &terms);
}

static tvmb_status plan_matmul(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    const matmul_attributes *attributes = call->attributes;
    epilogue_plan(plan, attributes->epilogue, call, portable_loop);
    return NULL;
}

static tvmb_status run_matmul(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    const int64_t *shape = call->outputs[0]->shape;
    int last = call->outputs[0]->rank - 1;
    product_job job = {call, plan, fill_matmul, shape[last - 1], shape[last]};
    run_product(job, call->inputs[0]->shape[last], context);
    return NULL;
}

const tvmb_implementation matmul_portable = {
    PORTABLE_IMPLEMENTATION(matmul),
    .layouts = 1 << TVMB_LAYOUT_PANELS,
    .plan_size = sizeof(mapping),
    .plan = plan_matmul,
    .run = run_matmul,
};

/* The indices of element `number` of the first `rank` axes of a shape. */
static void unravel(int64_t number, int rank, const int64_t *shape, int64_t *indices)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        indices[axis] = number % shape[axis];
        number /= shape[axis];
    }
}

/* The offset of the input pixel that an output pixel meets at a tap of the window, or NO_ROW. */
static int64_t tapped_pixel(const tvmb_call *call, const int64_t *pixel, const int64_t *tap)
{
    const conv_attributes *attributes = call->attributes;
    const window_attributes *window = &attributes->window;
    const tvmb_view *x = call->inputs[0];
    int64_t offset = pixel[0] * view_stride(x, 0);
    for (int axis = 0; axis < x->rank - 2; axis++) {
        int64_t at = pixel[axis + 1] * window->strides.at[axis] +
                     tap[axis] * window->dilations.at[axis] - window->pad_low.at[axis];
        if (attributes->input_dilations.count > 0 && attributes->input_dilations.at[axis] > 1) {
            int64_t spread = attributes->input_dilations.at[axis];
            at = at % spread ? -1 : at / spread;
        }
        if (at < 0 || at >= x->shape[axis + 1])
            return NO_ROW;
        offset += at * view_stride(x, axis + 1);
    }
    return offset;
}

/* Rows of the weights, as a matrix: one for each tap and each channel of a group. */
static int64_t weight_rows(const tvmb_view *w)
{
    return view_element_count(w) / w->shape[w->rank - 1];
}

static void fill_conv(block *target, const tvmb_call *call)
{
    const conv_attributes *attributes = call->attributes;
    const tvmb_view *w = call->inputs[1];
    int last = w->rank - 1;
    tvmb_view matrix =
        view_dense(w->data, w->dtype, 2, (int64_t[]){weight_rows(w), w->shape[last]});
    matrix.layout = w->layout;
    panelled panels = view_panels(&matrix);
    factors terms = {.left = call->inputs[0], .left_stride = 1, .depth = w->shape[last - 1]};
    set_right(&terms, &matrix, &panels);
    int64_t group = target->part.first_column / (w->shape[last] / attributes->groups);

    int64_t pixels[BLOCK_ROWS][TVMB_MAX_RANK] = {0};
    for (int64_t row = 0; row < target->part.rows; row++)
        unravel(target->part.first_row + row, last, call->outputs[0]->shape, pixels[row]);

    for (int64_t first = 0; first < matrix.shape[0]; first += terms.depth) {
        int64_t tap[TVMB_MAX_RANK] = {0};
        unravel(first / terms.depth, last - 1, w->shape, tap);
        for (int64_t row = 0; row < target->part.rows; row++) {
            int64_t offset = tapped_pixel(call, pixels[row], tap);
            terms.left_offsets[row] = offset == NO_ROW ? NO_ROW : offset + group * terms.depth;
        }
        terms.right_offset = first * panels.strides[0];
        add_product(target, &terms);
    }
}

static tvmb_status plan_conv(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    const conv_attributes *attributes = call->attributes;
    epilogue_plan(plan, attributes->epilogue, call, portable_loop);
    return NULL;
}

static tvmb_status run_conv(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    const conv_attributes *attributes = call->attributes;
    const tvmb_view *output = call->outputs[0];
    int64_t channels = output->shape[output->rank - 1];
    product_job job = {call, plan, fill_conv, view_element_count(output) / channels,
                       channels / attributes->groups};
    run_product(job, weight_rows(call->inputs[1]), context);
    return NULL;
}

const tvmb_implementation conv_portable = {
    PORTABLE_IMPLEMENTATION(conv),
    .layouts = 1 << TVMB_LAYOUT_PANELS,
    .plan_size = sizeof(mapping),
    .plan = plan_conv,
    .run = run_conv,
};
