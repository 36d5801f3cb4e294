/* Uploading and unpacking weights. */
#include "vm/weights.h"

#include "kernels/base/checked.h"
#include "kernels/base/integer.h"
#include "vm/transfer.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    DEVICE_ALIGNMENT = 256, /* what cuBLAS assumes unless it is told otherwise */
    NAP_NANOSECONDS = 100000,
};

typedef struct uploaded_weights {
    struct uploaded_weights *next;
    const device *home;
    uint8_t *data;
    int64_t offsets[]; /* of each constant, and then of the end */
} uploaded_weights;

typedef struct unpacked_constant {
    struct unpacked_constant *next;
    tvmb_view source;
    void *data;
} unpacked_constant;

static void free_upload(uploaded_weights *upload)
{
    if (upload->data)
        upload->home->free(upload->home, upload->data);
    free(upload);
}

void derived_weights_free(derived_weights *derived)
{
    for (uploaded_weights *upload = derived->uploads, *next; upload; upload = next) {
        next = upload->next;
        free_upload(upload);
    }
    for (unpacked_constant *copy = derived->unpacked, *next; copy; copy = next) {
        next = copy->next;
        host_device.free(&host_device, copy->data);
        free(copy);
    }
}

/* Unlike a mutex, this is free in the child of a fork, where the thread that held it is gone. */
static void begin_making(derived_weights *derived)
{
    pid_t self = getpid();
    while (atomic_exchange(&derived->maker, self) == self)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

static void end_making(derived_weights *derived)
{
    derived->maker = 0;
}

static tvmb_view row_major(void *data, const tvmb_view *constant)
{
    return view_dense(data, constant->dtype, constant->rank, constant->shape);
}

static tvmb_status no_room(const device *home)
{
    return status_error(TVMB_OUT_OF_MEMORY, "out of memory: no room for the weights on %s",
                        home->name);
}

/* ---- On other devices ---- */

static tvmb_status fill_upload(uploaded_weights *upload, const image *content)
{
    const device *home = upload->home;
    int64_t *offsets = upload->offsets;
    for (uint32_t i = 0; i < content->constant_count; i++) {
        int64_t size = int_round_up(view_byte_size(&content->constants[i]), DEVICE_ALIGNMENT);
        if (!checked_add(offsets[i], size, &offsets[i + 1]))
            return no_room(home);
    }
    upload->data = home->allocate(home, (size_t)int_max(offsets[content->constant_count], 1));
    if (!upload->data)
        return no_room(home);
    for (uint32_t i = 0; i < content->constant_count; i++) {
        tvmb_view target = row_major(upload->data + offsets[i], &content->constants[i]);
        TRY(transfer(home, &target, &host_device, &content->constants[i]));
    }
    return NULL;
}

static const uploaded_weights *find_upload(const derived_weights *derived, const device *home)
{
    const uploaded_weights *upload = derived->uploads;
    while (upload && upload->home != home)
        upload = upload->next;
    return upload;
}

static tvmb_status add_upload(derived_weights *derived, const image *content, const device *home)
{
    uploaded_weights *made =
        calloc(1, sizeof *made + ((size_t)content->constant_count + 1) * sizeof(int64_t));
    if (!made)
        return status_out_of_memory();
    made->next = derived->uploads;
    made->home = home;
    tvmb_status status = fill_upload(made, content);
    if (status)
        free_upload(made);
    else
        derived->uploads = made;
    return status;
}

tvmb_status weights_on_device(derived_weights *derived, const image *content, uint32_t index,
                              const device *home, tvmb_view *constant)
{
    *constant = content->constants[index];
    if (home == &host_device)
        return NULL;
    const uploaded_weights *upload;
    while (!(upload = find_upload(derived, home))) {
        begin_making(derived);
        tvmb_status status = find_upload(derived, home) ? NULL : add_upload(derived, content, home);
        end_making(derived);
        TRY(status);
    }
    *constant = row_major(upload->data + upload->offsets[index], constant);
    return NULL;
}

/* ---- On the host ---- */

/* Constants of equal bytes share their place in the file, whatever their shapes. */
static bool is_same_constant(const tvmb_view *left, const tvmb_view *right)
{
    return left->data == right->data && left->layout == right->layout &&
           left->dtype == right->dtype && left->rank == right->rank &&
           memcmp(left->shape, right->shape, (size_t)left->rank * sizeof(int64_t)) == 0;
}

static void *find_unpacked(const derived_weights *derived, const tvmb_view *packed)
{
    for (const unpacked_constant *copy = derived->unpacked; copy; copy = copy->next) {
        if (is_same_constant(&copy->source, packed))
            return copy->data;
    }
    return NULL;
}

static tvmb_status add_unpacked(derived_weights *derived, const tvmb_view *packed,
                                memory_pool *payer)
{
    int64_t size = view_byte_size(packed);
    TRY(pool_charge(payer, size));
    unpacked_constant *copy = malloc(sizeof *copy);
    void *data = copy ? host_device.allocate(&host_device, (size_t)size) : NULL;
    if (!data) {
        free(copy);
        pool_refund(payer, size);
        return no_room(&host_device);
    }
    tvmb_view target = row_major(data, packed);
    view_copy(&target, packed);
    *copy = (unpacked_constant){derived->unpacked, *packed, data};
    derived->unpacked = copy;
    return NULL;
}

tvmb_status weights_unpacked(derived_weights *derived, const tvmb_view *packed, memory_pool *payer,
                             void **data)
{
    while (!(*data = find_unpacked(derived, packed))) {
        begin_making(derived);
        tvmb_status status =
            find_unpacked(derived, packed) ? NULL : add_unpacked(derived, packed, payer);
        end_making(derived);
        TRY(status);
    }
    return NULL;
}
