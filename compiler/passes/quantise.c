/* Narrow weights are made a panel at a time, whose 16 columns the C compiler takes as vectors. */
#include "compiler/passes/quantise.h"

#include "kernels/base/element.h"
#include "kernels/base/integer.h"

#include <math.h>
#include <string.h>

enum {
    PIECE_ROWS = LARGEST_GROUP, /* of a panel, that are in hand at once */
    REFITS = 3,                 /* of a group's scale and zero to its codes; more gain nothing */
};

/* Beyond f16's range, a number is a mask's stand-in for infinity rather than a weight. */
#define LARGEST_WEIGHT 65504.0F

typedef float line[PANEL_WIDTH];

#define EACH_LANE(lane) for (int lane = 0; lane < PANEL_WIDTH; lane++) /* NOLINT */

/* ---- Reading and writing pieces ---- */

/* A part of a panel. */
typedef struct piece {
    int64_t row;
    int64_t column;
    int rows;
    int columns;
} piece;

/* Goes down each panel in turn, from {0}. False after the last. */
static bool next_piece(piece *at, const tvmb_view *matrix, int most_rows)
{
    at->row += at->rows;
    if (at->row == matrix->shape[0])
        *at = (piece){0, at->column + PANEL_WIDTH};
    at->rows = (int)int_min(matrix->shape[0] - at->row, most_rows);
    at->columns = (int)int_min(matrix->shape[1] - at->column, PANEL_WIDTH);
    return at->columns > 0;
}

ALWAYS_INLINE float load_float(tvmb_dtype dtype, const void *elements, int64_t index)
{
    if (dtype == TVMB_BF16)
        return (any_element){.u32 = (uint32_t)((const uint16_t *)elements)[index] << 16}.f32;
    scalar element = element_load(dtype, elements, index);
    return dtype_is_float(dtype) ? (float)element.f : (float)element.i;
}

ALWAYS_INLINE void load_as(tvmb_dtype dtype, line *to, const tvmb_view *from, piece at)
{
    int64_t down = from->strides[0], across = from->strides[1];
    const void *first = element_address(dtype, from->data, at.row * down + at.column * across);
    for (int k = 0; k < at.rows; k++) {
        for (int lane = 0; lane < at.columns; lane++)
            to[k][lane] = load_float(dtype, first, k * down + lane * across);
    }
}

/* Columns that the matrix lacks are zero. */
static void load_piece(line *to, const tvmb_view *from, piece at)
{
    if (at.columns < PANEL_WIDTH)
        memset(to, 0, (size_t)at.rows * sizeof(line));
    if (from->dtype == TVMB_F32)
        load_as(TVMB_F32, to, from, at);
    else if (from->dtype == TVMB_BF16)
        load_as(TVMB_BF16, to, from, at);
    else
        load_as(from->dtype, to, from, at);
}

tvmb_view allocate_narrow(arena *memory, const tvmb_view *like, narrow_format format)
{
    tvmb_view made = view_dense(NULL, TVMB_F32, like->rank, like->shape);
    made.layout = narrow_layout(format);
    int64_t size;
    if (!narrow_byte_size(made.layout, made.rank, made.shape, &size))
        return made;
    made.data = arena_allocate(memory, (size_t)size, 1);
    narrow_matrix to = narrow_matrix_of(&made);
    for (int64_t row = 0; to.row_scales && row < to.rows; row++)
        to.row_scales[row] = 1;
    return made;
}

typedef struct group {
    line scales;
    line zeros;
    line codes[LARGEST_GROUP];
} group;

/* Under SCALING_SHORT, its scales and zeros must be bf16s. */
static void store_group(const narrow_matrix *to, const group *from, piece at)
{
    uint32_t *header = (void *)narrow_header(to, at.row, at.column);
    memcpy(header, from->scales, sizeof(line));
    if (to->scaling == SCALING_FULL)
        memcpy(header + PANEL_WIDTH, from->zeros, sizeof(line));
    for (int lane = 0; to->scaling == SCALING_SHORT && lane < PANEL_WIDTH; lane++)
        header[lane] |= (any_element){.f32 = from->zeros[lane]}.u32 >> 16;

    void *codes = narrow_step(to, at.row, at.column);
    for (int k = 0; k < at.rows; k++) {
        int32_t whole[PANEL_WIDTH];
        EACH_LANE (lane)
            whole[lane] = (int32_t)from->codes[k][lane];
        if (to->element == NARROW_INT8) {
            int8_t *bytes = (int8_t *)codes + k * PANEL_WIDTH;
            EACH_LANE (lane)
                bytes[lane] = (int8_t)whole[lane];
        } else {
            uint32_t *words = (uint32_t *)codes + k / NARROW_STEP * PANEL_WIDTH;
            EACH_LANE (lane)
                words[lane] |= (uint32_t)(whole[lane] & 15) << k % NARROW_STEP * 4;
        }
    }
}

static float to_bf16(float x)
{
    uint32_t bits = (any_element){.f32 = x}.u32;
    return (any_element){.u32 = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000}.f32;
}

/* ---- Floats ---- */

static void store_halves(const narrow_matrix *to, const tvmb_view *weights)
{
    tvmb_dtype stored = narrow_dtype(to->element);
    line values[PIECE_ROWS];
    for (piece at = {0}; next_piece(&at, weights, PIECE_ROWS);) {
        tvmb_view lines = {narrow_step(to, at.row, at.column), stored, .rank = 2,
                           .shape = {at.rows, at.columns}, .strides = {PANEL_WIDTH, 1}};
        if (weights->dtype == stored) {
            tvmb_view source = lines;
            source.data =
                element_address(stored, weights->data,
                                at.row * weights->strides[0] + at.column * weights->strides[1]);
            memcpy(source.strides, weights->strides, sizeof source.strides);
            view_copy(&lines, &source);
            continue;
        }
        load_piece(values, weights, at);
        for (int i = 0; i < at.rows * PANEL_WIDTH; i++)
            element_store(stored, lines.data, i,
                          (scalar){.f = values[i / PANEL_WIDTH][i % PANEL_WIDTH]});
    }
}

static bool is_in_range(const tvmb_view *weights)
{
    line values[PIECE_ROWS];
    int strays = 0;
    for (piece at = {0}; !strays && next_piece(&at, weights, PIECE_ROWS);) {
        load_piece(values, weights, at);
        for (int k = 0; k < at.rows; k++) {
            EACH_LANE (lane)
                strays |= !(fabsf(values[k][lane]) <= LARGEST_WEIGHT);
        }
    }
    return !strays;
}

/* ---- Rounding to integers ---- */

/* Takes each row's mean and spread out of it, so that the rows of a group are alike. A row that
 * hardly varies is then kept nearly exactly, and those are the rows that huge activations meet.
 * With 4 bits, going half way in the spread costs language models least. */
static void balance_rows(arena *memory, const narrow_matrix *to, const tvmb_view *weights)
{
    double(*moments)[2] = arena_allocate(memory, (size_t)to->rows, sizeof *moments);
    line values[PIECE_ROWS];
    for (piece at = {0}; next_piece(&at, weights, PIECE_ROWS);) {
        load_piece(values, weights, at);
        for (int k = 0; k < at.rows; k++) {
            double sum = 0, squares = 0;
            EACH_LANE (lane) {
                sum += values[k][lane];
                squares += (double)values[k][lane] * values[k][lane];
            }
            moments[at.row + k][0] += sum;
            moments[at.row + k][1] += squares;
        }
    }
    for (int64_t row = 0; row < to->rows; row++) {
        double mean = moments[row][0] / (double)to->columns;
        double variance = moments[row][1] / (double)to->columns - mean * mean;
        double spread = variance > 1e-60 ? sqrt(variance) : 0;
        to->row_offsets[row] = (float)mean;
        to->row_scales[row] = (float)(to->element == NARROW_INT4 ? sqrt(spread) : spread);
    }
}

/* Sets each code to the nearest, with the scales and zeros as they will be stored. */
static void choose_codes(group *g, line *values, int rows, const narrow_matrix *format)
{
    float high = format->element == NARROW_INT8 ? 127 : 7, low = -high - 1;
    line inverses, zeros;
    EACH_LANE (lane) {
        if (format->scaling == SCALING_SHORT) {
            g->scales[lane] = to_bf16(g->scales[lane]);
            g->zeros[lane] = to_bf16(g->zeros[lane]);
        }
        inverses[lane] = g->scales[lane] > 1e-30F ? 1 / g->scales[lane] : 0;
        zeros[lane] = g->zeros[lane];
    }
    for (int k = 0; k < rows; k++) {
        line codes;
        EACH_LANE (lane) {
            /* Adding this constant leaves no room for a fraction. */
            float code = (values[k][lane] * inverses[lane] + zeros[lane] + 0x1.8p23F) - 0x1.8p23F;
            code = code > low ? code : low;
            codes[lane] = code < high ? code : high;
        }
        memcpy(g->codes[k], codes, sizeof codes);
    }
}

/* Spreads the codes over the range of the values and zero. */
static void span_group(group *g, line *values, int rows, const narrow_matrix *format)
{
    float high = format->element == NARROW_INT8 ? 127 : 7;
    line least = {0}, most = {0};
    for (int k = 0; k < rows; k++) {
        EACH_LANE (lane) {
            least[lane] = values[k][lane] < least[lane] ? values[k][lane] : least[lane];
            most[lane] = values[k][lane] > most[lane] ? values[k][lane] : most[lane];
        }
    }
    EACH_LANE (lane) {
        bool is_symmetric = format->scaling == SCALING_SYMMETRIC;
        float scale = is_symmetric ? fmaxf(most[lane], -least[lane]) / high
                                   : (most[lane] - least[lane]) / (2 * high + 1);
        g->scales[lane] = scale;
        g->zeros[lane] = is_symmetric || scale == 0 ? 0 : -high - 1 - least[lane] / scale;
    }
}

/* The line through codes and values by least squares, where the codes are not all one. */
static void refit_group(group *g, line *values, int rows)
{
    line codes = {0}, squares = {0}, sums = {0}, products = {0};
    for (int k = 0; k < rows; k++) {
        EACH_LANE (lane) {
            codes[lane] += g->codes[k][lane];
            squares[lane] += g->codes[k][lane] * g->codes[k][lane];
            sums[lane] += values[k][lane];
            products[lane] += values[k][lane] * g->codes[k][lane];
        }
    }
    float count = (float)rows;
    EACH_LANE (lane) {
        float spread = count * squares[lane] - codes[lane] * codes[lane];
        float covariance = count * products[lane] - codes[lane] * sums[lane];
        float scale = spread >= count * count ? to_bf16(covariance / spread) : 0;
        if (scale > 1e-30F) {
            g->scales[lane] = scale;
            g->zeros[lane] = (codes[lane] - sums[lane] / scale) / count;
        }
    }
}

static void round_groups(const narrow_matrix *to, const tvmb_view *weights)
{
    line values[LARGEST_GROUP];
    group g;
    for (piece at = {0}; next_piece(&at, weights, 1 << to->group_shift);) {
        load_piece(values, weights, at);
        for (int k = 0; k < at.rows; k++) {
            float scale = to->row_scales[at.row + k], offset = to->row_offsets[at.row + k];
            float inverse = scale > 0 ? 1 / scale : 0;
            EACH_LANE (lane)
                values[k][lane] = (values[k][lane] - offset) * inverse;
        }
        for (int k = 0; at.columns < PANEL_WIDTH && k < at.rows; k++)
            memset(&values[k][at.columns], 0, (size_t)(PANEL_WIDTH - at.columns) * sizeof(float));
        span_group(&g, values, at.rows, to);
        choose_codes(&g, values, at.rows, to);
        for (int round = 0; to->scaling != SCALING_SYMMETRIC && round < REFITS; round++) {
            refit_group(&g, values, at.rows);
            choose_codes(&g, values, at.rows, to);
        }
        store_group(to, &g, at);
    }
}

tvmb_view quantise(arena *memory, const tvmb_view *weights, narrow_format format)
{
    bool holds_all = format.element == NARROW_BF16 ||
                     (format.element == NARROW_F16 && weights->dtype == TVMB_F16);
    if (!holds_all && !is_in_range(weights))
        return (tvmb_view){0};
    tvmb_view made = allocate_narrow(memory, weights, format);
    if (!made.data)
        return made;
    narrow_matrix to = narrow_matrix_of(&made);
    if (narrow_is_integer(format.element)) {
        balance_rows(memory, &to, weights);
        round_groups(&to, weights);
    } else {
        store_halves(&to, weights);
    }
    return made;
}

/* ---- Codes that the model brings ---- */

typedef struct code_survey {
    float least;
    float most;
    int group;      /* the largest over which scales and zeros stay the same */
    bool one_zero;  /* they all equal the first */
    bool has_bf16s; /* every scale is one, and every zero stays one when the codes are moved */
} code_survey;

static code_survey survey_codes(const coded_weights *weights)
{
    code_survey found = {INFINITY, -INFINITY, LARGEST_GROUP, true, true};
    float first_zero = load_float(weights->zeros.dtype, weights->zeros.data, 0);
    line codes[PIECE_ROWS], zeros[PIECE_ROWS], scales[PIECE_ROWS];
    for (piece at = {0}; next_piece(&at, &weights->codes, PIECE_ROWS);) {
        load_piece(codes, &weights->codes, at);
        load_piece(zeros, &weights->zeros, at);
        load_piece(scales, &weights->scales, at);
        for (int k = 0; k < at.rows; k++) {
            bool changes = k == 0;
            for (int lane = 0; lane < at.columns; lane++) {
                found.least = codes[k][lane] < found.least ? codes[k][lane] : found.least;
                found.most = codes[k][lane] > found.most ? codes[k][lane] : found.most;
                changes |= k && (zeros[k][lane] != zeros[k - 1][lane] ||
                                 scales[k][lane] != scales[k - 1][lane]);
            }
            if (changes && k)
                found.group = (int)int_min(found.group, k & -k);
            for (int lane = 0; changes && lane < at.columns; lane++) {
                float zero = zeros[k][lane], scale = scales[k][lane];
                found.one_zero &= zero == first_zero;
                found.has_bf16s &=
                    to_bf16(scale) == scale && zero == rintf(zero) && zero >= 0 && zero <= 128;
            }
        }
    }
    return found;
}

tvmb_view pack_codes(arena *memory, const coded_weights *weights)
{
    code_survey found = survey_codes(weights);
    float range = found.most - found.least;
    if (found.group < SMALLEST_GROUP)
        return (tvmb_view){0};

    /* Codes are stored signed. Moving them by a zero that they all share leaves none to store. */
    narrow_format format = {range <= 15 ? NARROW_INT4 : NARROW_INT8, SCALING_SYMMETRIC,
                            found.group};
    float half = format.element == NARROW_INT4 ? 8 : 128;
    float shift = load_float(weights->zeros.dtype, weights->zeros.data, 0);
    if (!found.one_zero || shift != rintf(shift) || found.least - shift < -half ||
        found.most - shift >= half) {
        shift = found.least + half;
        format.scaling =
            found.has_bf16s && shift >= 0 && shift <= 256 ? SCALING_SHORT : SCALING_FULL;
    }

    tvmb_view made = allocate_narrow(memory, &weights->codes, format);
    if (!made.data)
        return made;
    narrow_matrix to = narrow_matrix_of(&made);
    group g;
    for (piece at = {0}; next_piece(&at, &weights->codes, format.group);) {
        piece top = {at.row, at.column, 1, at.columns};
        load_piece(&g.scales, &weights->scales, top);
        load_piece(&g.zeros, &weights->zeros, top);
        load_piece(g.codes, &weights->codes, at);
        for (int lane = 0; lane < at.columns; lane++) {
            g.zeros[lane] -= shift;
            for (int k = 0; k < at.rows; k++)
                g.codes[k][lane] -= shift;
        }
        store_group(&to, &g, at);
    }
    return made;
}
