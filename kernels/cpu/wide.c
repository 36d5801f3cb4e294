/* A loop per dtype that widens elements, and one that narrows them. */
#include "kernels/cpu/wide.h"

void wide_load(scalar *values, const tvmb_view *view, int64_t offset, int64_t stride, int64_t count)
{
    const void *data = view->data;
    switch (view->dtype) {
#define X(DTYPE, unused)                                                       \
    case TVMB_##DTYPE:                                                         \
        for (int64_t i = 0; i < count; i++)                                    \
            values[i] = element_load(TVMB_##DTYPE, data, offset + i * stride); \
        break;
        ALL_DTYPES(X, )
#undef X
    }
}

void wide_store(const tvmb_view *view, int64_t offset, int64_t stride, const scalar *values,
                int64_t count)
{
    void *data = view->data;
    switch (view->dtype) {
#define X(DTYPE, unused)                                                       \
    case TVMB_##DTYPE:                                                         \
        for (int64_t i = 0; i < count; i++)                                    \
            element_store(TVMB_##DTYPE, data, offset + i * stride, values[i]); \
        break;
        ALL_DTYPES(X, )
#undef X
    }
}
