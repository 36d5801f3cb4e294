/* The binary layout of DLPack 1.x, as far as tvmb uses it. Distributions still ship headers that
 * predate the versioned tensor. */
#ifndef TVMB_VM_DLPACK_ABI_H
#define TVMB_VM_DLPACK_ABI_H

#include <tvmb/runtime.h>

enum {
    DLPACK_MAJOR = 1,
    DLPACK_MINOR = 0
};
enum {
    DLPACK_CPU = 1,
    DLPACK_CUDA = 2,
    DLPACK_CUDA_HOST = 3
};
enum {
    DLPACK_INT = 0,
    DLPACK_UINT = 1,
    DLPACK_FLOAT = 2,
    DLPACK_BFLOAT = 4,
    DLPACK_BOOL = 6
};
enum {
    DLPACK_READ_ONLY = 1,
    DLPACK_IS_COPIED = 2
};

typedef struct dlpack_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major */
    uint64_t byte_offset;
} dlpack_tensor;

/* The fields after `deleter` are those of major 1. */
typedef struct DLManagedTensorVersioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

/* As a tvmb_buffer's `release`. */
static inline void dlpack_release(void *owner)
{
    dlpack_versioned *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

static inline uint8_t dlpack_code(tvmb_dtype dtype)
{
    if (dtype == TVMB_BOOL)
        return DLPACK_BOOL;
    if (dtype <= TVMB_U64)
        return dtype <= TVMB_I64 ? DLPACK_INT : DLPACK_UINT;
    return dtype == TVMB_BF16 ? DLPACK_BFLOAT : DLPACK_FLOAT;
}

/* 0 for an element that is no dtype. */
static inline tvmb_dtype dtype_from_dlpack(uint8_t code, size_t bits)
{
    for (tvmb_dtype dtype = TVMB_F64; dtype >= TVMB_BOOL; dtype--) {
        if (dlpack_code(dtype) == code && tvmb_dtype_size(dtype) * 8 == bits)
            return dtype;
    }
    return 0;
}

#endif
