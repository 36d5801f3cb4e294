/* What tensor registers and lists hold, and the instructions that make and change it. A value's
 * view always lies within the memory that the value names. */
#ifndef TVMB_VM_VALUE_H
#define TVMB_VM_VALUE_H

#include "kernels/base/dtype.h"
#include "kernels/base/integer.h"
#include "kernels/base/stop.h"
#include "vm/pool.h"
#include "vm/transfer.h"

/* Whose memory it is, which decides who may write it and whether a result must be copied. */
typedef enum value_origin {
    ORIGIN_CONSTANT,
    ORIGIN_INPUT,
    ORIGIN_BUFFER, /* the caller's, for an output */
    ORIGIN_ARENA,
    ORIGIN_POOL,
    ORIGIN_GROWN, /* an input's pooled storage, with a new tail */
} value_origin;

#define ALL_FROZEN INT64_MAX

typedef struct tensor_value {
    storage *block; /* retained; NULL if the register is unassigned, or the memory is borrowed */
    uint8_t *memory;
    int64_t size;
    int64_t frozen; /* the bytes of `memory` before this are never written */
    value_origin origin;
    tvmb_view view;
} tensor_value;

/* Where a VM keeps its tensors. */
typedef struct workspace {
    const device *home;
    memory_pool *pool;
    device_stream *stream; /* the pool's; NULL if the device has none */
    const device *queued;  /* `home`, with copies that take their turn among the VM's kernels */
    stop_signal *stop;
} workspace;

/* What the VM copies through, to or from a device. */
static inline const device *workspace_route(const workspace *space, const device *other)
{
    return other == space->home ? space->queued : other;
}

/* Fails if a kernel that was left to run has failed. */
static inline TVMB_MUST_USE tvmb_status workspace_check(const workspace *space)
{
    return space->stream ? space->stream->methods->check(space->stream) : NULL;
}

/* A dtype and the registers that hold a shape, as an instruction gives them. */
typedef struct type_operands {
    const scalar *integers;
    const uint32_t *words; /* the dtype, the rank, then a register for each axis */
} type_operands;

static inline void value_release(tensor_value *value, memory_pool *pool)
{
    if (value->block)
        storage_release(value->block, pool);
    value->block = NULL;
}

/* Whether a row-major value may be written. */
static inline bool value_is_writable(const tensor_value *value)
{
    return (uint8_t *)value->view.data - value->memory >= value->frozen ||
           view_element_count(&value->view) == 0;
}

/* The storage to want for a tensor that is growing. */
static inline int64_t room_to_grow(int64_t size)
{
    return int_max(size, int_multiply(size, 2));
}

void value_share(tensor_value *to, const tensor_value *from, memory_pool *pool);
void value_take(tensor_value *to, tensor_value *from, memory_pool *pool);

/* Drops what `value` held and gives it a row-major type, but no memory yet. */
TVMB_MUST_USE tvmb_status value_declare(tensor_value *value, type_operands type, memory_pool *pool,
                                        int64_t *size);
/* Puts a value that holds no block at the start of one, taking over a reference. */
void value_adopt(tensor_value *value, storage *block);
/* Puts a value that holds no block in `size` bytes that outlive the invoke. */
void value_borrow(tensor_value *value, value_origin origin, void *memory, int64_t size);
/* Makes `to` a row-major copy, in `block`, of a view that may be its own. Takes over a reference
 * to the block, even in failure. */
TVMB_MUST_USE tvmb_status value_copy_into(tensor_value *to, storage *block, const workspace *space,
                                          const device *from_device, const tvmb_view *from);

/* The instructions of the same names. `segment` may be NULL. `usual` is for pool_take. */
TVMB_MUST_USE tvmb_status value_allocate(tensor_value *value, type_operands type, int64_t *usual,
                                         memory_pool *pool);
TVMB_MUST_USE tvmb_status value_place(tensor_value *value, storage *segment, int64_t offset,
                                      type_operands type, memory_pool *pool);
/* `words` are the instruction's from its offset on. */
TVMB_MUST_USE tvmb_status value_view(tensor_value *value, const tensor_value *source,
                                     const scalar *integers, const uint32_t *words,
                                     memory_pool *pool);
TVMB_MUST_USE tvmb_status value_unshare(tensor_value *value, int64_t *usual,
                                        const workspace *space);
TVMB_MUST_USE tvmb_status value_grow(tensor_value *value, int64_t length, int64_t *usual,
                                     const workspace *space);

/* `iread` and `fread`. */
TVMB_MUST_USE tvmb_status value_read(const tensor_value *value, uint32_t index, bool is_float,
                                     const device *home, scalar *element);
/* `iwrite` and `fwrite`. `words` are a count, then that many indices into `registers`. */
TVMB_MUST_USE tvmb_status value_write(const tensor_value *value, const scalar *registers,
                                      const uint32_t *words, bool is_float, const device *home);

#endif
