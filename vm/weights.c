/* Uploading and unpacking weights. */
#include "vm/weights.h"

#include "kernels/base/status.h"
#include "kernels/base/view.h"

#include <stdlib.h>
#include <string.h>

typedef struct weights_copy {
    struct weights_copy *next;
    const device *home;
    tvmb_view source; /* a packed constant, or all the weights as bytes */
    void *data;
} weights_copy;

void derived_weights_free(derived_weights *derived)
{
    for (weights_copy *copy = derived->copies, *next; copy; copy = next) {
        next = copy->next;
        copy->home->free(copy->home, copy->data);
        free(copy);
    }
    pthread_mutex_destroy(&derived->lock);
}

static size_t size_of(const tvmb_view *view, tvmb_layout layout)
{
    int64_t size = 0;
    return layout_byte_size(layout, view->dtype, view->rank, view->shape, &size) ? (size_t)size : 0;
}

static void unpack(void *elements, const tvmb_view *packed)
{
    tvmb_view row_major = view_dense(elements, packed->dtype, packed->rank, packed->shape);
    view_copy(&row_major, packed);
}

static tvmb_status unpack_through_host(const weights_copy *copy, uint8_t *staging)
{
    const device *home = copy->home;
    tvmb_view packed = copy->source;
    size_t packed_size = size_of(&packed, packed.layout);
    TRY(home->download(home, staging, packed.data, packed_size));
    packed.data = staging;
    unpack(staging + packed_size, &packed);
    return home->upload(home, copy->data, staging + packed_size,
                        size_of(&packed, TVMB_LAYOUT_STRIDED));
}

static tvmb_status fill(const weights_copy *copy, size_t size)
{
    if (copy->source.layout == TVMB_LAYOUT_STRIDED)
        return copy->home->upload(copy->home, copy->data, copy->source.data, size);
    if (copy->home == &host_device) {
        unpack(copy->data, &copy->source);
        return NULL;
    }
    uint8_t *staging = malloc(size_of(&copy->source, copy->source.layout) + size + 1);
    tvmb_status status = staging ? unpack_through_host(copy, staging) : status_out_of_memory();
    free(staging);
    return status;
}

/* Constants of equal bytes share their place in the file, whatever their shapes. */
static bool is_copy_of(const weights_copy *copy, const tvmb_view *source, const device *home)
{
    const tvmb_view *known = &copy->source;
    return copy->home == home && known->data == source->data && known->layout == source->layout &&
           known->dtype == source->dtype && known->rank == source->rank &&
           memcmp(known->shape, source->shape, (size_t)source->rank * sizeof(int64_t)) == 0;
}

static tvmb_status find_or_make(derived_weights *derived, const tvmb_view *source,
                                const device *home, void **data)
{
    for (const weights_copy *copy = derived->copies; copy; copy = copy->next) {
        *data = copy->data;
        if (is_copy_of(copy, source, home))
            return NULL;
    }

    size_t size = size_of(source, TVMB_LAYOUT_STRIDED);
    weights_copy *copy = malloc(sizeof *copy);
    *data = copy ? home->allocate(home, size ? size : 1) : NULL;
    if (!*data) {
        free(copy);
        return status_error(TVMB_OUT_OF_MEMORY, "out of memory: no room for the weights on %s",
                            home->name);
    }
    *copy = (weights_copy){derived->copies, home, *source, *data};
    tvmb_status status = fill(copy, size);
    if (status) {
        home->free(home, *data);
        free(copy);
        return status;
    }
    derived->copies = copy;
    return NULL;
}

tvmb_status weights_unpacked(derived_weights *derived, const tvmb_view *packed, const device *home,
                             void **data)
{
    pthread_mutex_lock(&derived->lock);
    tvmb_status status = find_or_make(derived, packed, home, data);
    pthread_mutex_unlock(&derived->lock);
    return status;
}

tvmb_status weights_on_device(derived_weights *derived, byte_span weights, const device *home,
                              tvmb_view *constant)
{
    if (home == &host_device)
        return NULL;
    tvmb_view all = view_dense((void *)weights.data, TVMB_U8, 1, &(int64_t){(int64_t)weights.size});
    void *uploaded;
    TRY(weights_unpacked(derived, &all, home, &uploaded));
    constant->data = (uint8_t *)uploaded + ((const uint8_t *)constant->data - weights.data);
    return NULL;
}
