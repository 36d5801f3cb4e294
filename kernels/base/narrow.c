/* The geometry of narrow weights, and reading them one element at a time. */
#include "kernels/base/narrow.h"

#include "kernels/base/checked.h"
#include "kernels/base/element.h"
#include "kernels/base/integer.h"

#include <stdio.h>

enum {
    ELEMENT_SHIFT = LAYOUT_KIND_BITS,
    SCALING_SHIFT = ELEMENT_SHIFT + 2,
    GROUP_SHIFT = SCALING_SHIFT + 2,
    LINE = PANEL_WIDTH * sizeof(float),
    UNPACKED_ROWS = 64, /* at a time, so that the lines that they write stay in L1 */
};

tvmb_layout narrow_layout(narrow_format format)
{
    return TVMB_LAYOUT_NARROW | format.element << ELEMENT_SHIFT | format.scaling << SCALING_SHIFT |
           (unsigned)format.group << GROUP_SHIFT;
}

narrow_format narrow_format_of(tvmb_layout layout)
{
    return (narrow_format){layout >> ELEMENT_SHIFT & 3, layout >> SCALING_SHIFT & 3,
                           (int)(layout >> GROUP_SHIFT)};
}

bool narrow_is_valid(tvmb_layout layout, tvmb_dtype dtype, int rank)
{
    narrow_format format = narrow_format_of(layout);
    if (!layout_is_narrow(layout) || rank < 2 || !dtype_is_float(dtype) || dtype == TVMB_F64)
        return false;
    if (!narrow_is_integer(format.element))
        return !format.scaling && !format.group;
    return format.scaling < SCALING_COUNT && format.group >= SMALLEST_GROUP &&
           format.group <= LARGEST_GROUP && !(format.group & (format.group - 1));
}

const char *narrow_name(tvmb_layout layout, char name[static 16])
{
    narrow_format format = narrow_format_of(layout);
    if (!narrow_is_integer(format.element))
        return format.element == NARROW_F16 ? "f16" : "bf16";
    (void)snprintf(name, 16, "int%d/%d", narrow_bits(format.element), format.group);
    return name;
}

/* The sizes alone. Rows must be few enough that a panel's size cannot overflow. */
static narrow_matrix measure(tvmb_layout layout, int64_t rows, int64_t columns)
{
    narrow_format format = narrow_format_of(layout);
    int group = format.group ? format.group : LARGEST_GROUP;
    int64_t row_size = narrow_row_size(format.element);
    narrow_matrix sizes = {format.element, format.scaling, __builtin_ctz((unsigned)group), rows,
                           columns};
    if (narrow_is_integer(format.element))
        sizes.header_size = format.scaling == SCALING_FULL ? 2 * LINE : LINE;
    sizes.group_size = sizes.header_size + group * row_size;
    sizes.panel_size = int_ceil_divide(rows, group) * sizes.header_size +
                       int_round_up(rows, NARROW_STEP) * row_size;
    return sizes;
}

/* Of the row scales, and likewise of the row offsets. */
static int64_t row_vector_size(const narrow_matrix *of)
{
    return narrow_is_integer(of->element) ? int_ceil_divide(of->rows, PANEL_WIDTH) * LINE : 0;
}

bool narrow_byte_size(tvmb_layout layout, int rank, const int64_t *shape, int64_t *size)
{
    int64_t rows;
    if (!checked_product(rank, shape, sizeof(float), size) ||
        !checked_product(rank - 1, shape, 1, &rows) || rows > INT32_MAX)
        return false;
    narrow_matrix sizes = measure(layout, rows, shape[rank - 1]);
    return checked_multiply(sizes.panel_size, int_ceil_divide(sizes.columns, PANEL_WIDTH), size) &&
           checked_add(*size, 2 * row_vector_size(&sizes), size);
}

narrow_matrix narrow_matrix_of(const tvmb_view *view)
{
    int64_t rows = 1;
    for (int axis = 0; axis < view->rank - 1; axis++)
        rows *= view->shape[axis];
    narrow_matrix found = measure(view->layout, rows, view->shape[view->rank - 1]);
    found.panels = view->data;
    if (narrow_is_integer(found.element)) {
        found.row_scales = view->data;
        found.row_offsets = (float *)(void *)(found.panels + row_vector_size(&found));
        found.panels += 2 * row_vector_size(&found);
    }
    return found;
}

static float float_of_bits(uint32_t bits)
{
    return (any_element){.u32 = bits}.f32;
}

static float read_integer(const narrow_matrix *from, int64_t row, int64_t column)
{
    const uint32_t *header = (const void *)narrow_header(from, row, column);
    const void *step = narrow_step(from, row, column);
    int64_t lane = column % PANEL_WIDTH;
    int code;
    if (from->element == NARROW_INT8)
        code = (int)((const int8_t *)step)[row % NARROW_STEP * PANEL_WIDTH + lane];
    else
        code = (int)((((const uint32_t *)step)[lane] >> row % NARROW_STEP * 4 & 15) ^ 8) - 8;

    uint32_t scale = header[lane];
    uint32_t zero = from->scaling == SCALING_FULL ? header[PANEL_WIDTH + lane] : 0;
    if (from->scaling == SCALING_SHORT) {
        zero = scale << 16;
        scale &= 0xffff0000;
    }
    return ((float)code - float_of_bits(zero)) * float_of_bits(scale) * from->row_scales[row] +
           from->row_offsets[row];
}

void narrow_read_column(const narrow_matrix *from, int64_t row, int64_t column, const tvmb_view *to)
{
    const narrow_matrix source = *from;
    tvmb_dtype stored = narrow_dtype(source.element);
    for (int64_t i = 0; i < to->shape[0]; i++, row++) {
        int64_t at = i * to->strides[0];
        if (narrow_is_integer(source.element)) {
            scalar weight = {.f = read_integer(&source, row, column)};
            element_store(to->dtype, to->data, at, weight);
            continue;
        }
        const uint16_t *half = (const void *)narrow_step(&source, row, column);
        half += row % NARROW_STEP * PANEL_WIDTH + column % PANEL_WIDTH;
        if (to->dtype == stored)
            ((uint16_t *)to->data)[at] = *half;
        else
            element_store(to->dtype, to->data, at, element_load(stored, half, 0));
    }
}

void narrow_unpack(const tvmb_view *destination, const tvmb_view *source)
{
    narrow_matrix from = narrow_matrix_of(source);
    tvmb_view part = {.dtype = destination->dtype, .rank = 1, .strides = {from.columns}};
    for (int64_t row = 0; row < from.rows; row += UNPACKED_ROWS) {
        part.shape[0] = int_min(from.rows - row, UNPACKED_ROWS);
        for (int64_t column = 0; column < from.columns; column++) {
            part.data = element_address(part.dtype, destination->data, row * from.columns + column);
            narrow_read_column(&from, row, column, &part);
        }
    }
}
