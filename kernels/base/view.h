/* Questions about tensor views, and copies between them on the host. */
#ifndef TVMB_KERNELS_BASE_VIEW_H
#define TVMB_KERNELS_BASE_VIEW_H

#include <tvmb/kernel.h>

enum {
    TENSOR_ALIGNMENT = 64, /* a cache line, and an AVX-512 vector */
    PANEL_WIDTH = 16,      /* columns in a panel of TVMB_LAYOUT_PANELS: 64 bytes of f32 */
    LAYOUT_KIND_BITS = 8,
};

/* A layout without the bits that describe its form. */
static inline tvmb_layout layout_kind(tvmb_layout layout)
{
    return layout & ((1U << LAYOUT_KIND_BITS) - 1);
}

/* A row-major view. Its size must be known not to overflow. */
tvmb_view view_dense(void *data, tvmb_dtype dtype, int rank, const int64_t *shape);
int64_t view_element_count(const tvmb_view *view);

/* The stride of an axis when the view is broadcast: 0 if the axis is negative or has no length. */
static inline int64_t view_stride(const tvmb_view *view, int axis)
{
    return axis >= 0 && view->shape[axis] > 1 ? view->strides[axis] : 0;
}

/* A run of positions along one axis of a strided view. */
tvmb_view view_part(const tvmb_view *whole, int axis, int64_t start, int64_t length);
/* Whether the elements lie in row-major order without gaps. */
bool view_is_dense(const tvmb_view *view);
/* The bytes that a shape fills in a layout (row-major if strided). False on overflow. */
bool layout_byte_size(tvmb_layout layout, tvmb_dtype dtype, int rank, const int64_t *shape,
                      int64_t *size);
/* The same for a view that is known to have a size. */
int64_t view_stored_size(const tvmb_view *view);

/* A view whose last axis is cut into panels, which gives either layout strides. Index n of that
 * axis lies n / PANEL_WIDTH panel strides and n % PANEL_WIDTH of its own from the start. */
typedef struct panelled {
    void *data;
    int64_t panel_stride;
    int64_t strides[TVMB_MAX_RANK]; /* as view_stride gives them */
} panelled;

/* The view's rank is at least 1, and it is not narrow. */
panelled view_panels(const tvmb_view *view);

/* Copies between host views of one dtype and shape, each of any strides or layout. But only the
 * source may be narrow, and the destination is then row-major. */
void view_copy(const tvmb_view *destination, const tvmb_view *source);

#endif
