/* Placing, viewing, growing, reading and writing tensors, with the checks that keep a hostile
 * program inside its memory. */
#include "vm/value.h"

#include "kernels/base/checked.h"
#include "kernels/base/element.h"
#include "kernels/base/integer.h"
#include "kernels/base/text.h"

#include <inttypes.h>

#define misuse(...) status_error(TVMB_INVALID_MODEL, __VA_ARGS__)

enum {
    COPY_PIECE = 4 << 20, /* a millisecond or two, or ten where each element misses the cache */
};

static int64_t offset_of(const tensor_value *value)
{
    return (uint8_t *)value->view.data - value->memory;
}

static tvmb_status require_dense(const tensor_value *value)
{
    return view_is_dense(&value->view) ? NULL : misuse("the tensor is not row-major");
}

NEVER_NULL static tvmb_status impossible_shape(const tvmb_view *view)
{
    bool negative = false;
    for (int axis = 0; axis < view->rank; axis++)
        negative |= view->shape[axis] < 0;

    text message = {0};
    text_append(&message, "the shape ");
    text_append_integers(&message, view->shape, view->rank);
    text_append(&message, " %s", negative ? "has a negative size" : "is too large");
    return text_to_error(&message, TVMB_INVALID_ARGUMENT);
}

/* Gives a view that has its dtype and shape row-major strides, and measures it. */
static inline tvmb_status lay_out(tvmb_view *view, int64_t *size)
{
    if (!checked_product(view->rank, view->shape, element_size(view->dtype), size))
        return impossible_shape(view);
    view_make_dense(view);
    return NULL;
}

/* ---- Moving values ---- */

/* Copies only the axes in use: the whole struct is four cache lines. */
static inline void assign(tensor_value *to, const tensor_value *from)
{
    to->block = from->block;
    to->memory = from->memory;
    to->size = from->size;
    to->frozen = from->frozen;
    to->origin = from->origin;
    to->view.data = from->view.data;
    to->view.dtype = from->view.dtype;
    to->view.layout = from->view.layout;
    to->view.rank = from->view.rank;
    for (int axis = 0; axis < from->view.rank; axis++) {
        to->view.shape[axis] = from->view.shape[axis];
        to->view.strides[axis] = from->view.strides[axis];
    }
}

void value_share(tensor_value *to, const tensor_value *from, memory_pool *pool)
{
    if (to->block != from->block) {
        value_release(to, pool);
        if (from->block)
            storage_retain(from->block);
    }
    assign(to, from);
}

void value_take(tensor_value *to, tensor_value *from, memory_pool *pool)
{
    if (to == from)
        return;
    value_release(to, pool);
    assign(to, from);
    from->block = NULL;
}

/* ---- Giving values memory ---- */

static inline tvmb_status read_type(tvmb_view *view, type_operands type, int64_t *size)
{
    view->dtype = (tvmb_dtype)type.words[0];
    view->rank = (int)type.words[1];
    for (int axis = 0; axis < view->rank; axis++)
        view->shape[axis] = type.integers[type.words[2 + axis]].i;
    return lay_out(view, size);
}

tvmb_status value_declare(tensor_value *value, type_operands type, memory_pool *pool, int64_t *size)
{
    value_release(value, pool);
    return read_type(&value->view, type, size);
}

void value_borrow(tensor_value *value, value_origin origin, void *memory, int64_t size)
{
    value->memory = memory;
    value->size = size;
    value->frozen = origin == ORIGIN_CONSTANT || origin == ORIGIN_INPUT ? ALL_FROZEN : 0;
    value->origin = origin;
    value->view.data = memory;
}

void value_adopt(tensor_value *value, storage *block)
{
    value_borrow(value, ORIGIN_POOL, block->data, block->capacity);
    value->block = block;
}

/* Halves the outermost axis, until a piece is too short to delay a stop. */
static tvmb_status copy_in_pieces(const workspace *space, tvmb_view to, const device *from_device,
                                  tvmb_view from)
{
    if (must_stop(space->stop))
        return stop_error(space->stop);
    if (view_byte_size(&from) <= COPY_PIECE || space->home != &host_device ||
        from_device != &host_device || from.layout != TVMB_LAYOUT_STRIDED)
        return transfer(space->queued, &to, from_device, &from);

    int axis = 0;
    while (from.shape[axis] == 1)
        axis++;
    int64_t length = from.shape[axis];
    int64_t half = length / 2;
    to.shape[axis] = from.shape[axis] = half;
    TRY(copy_in_pieces(space, to, from_device, from));
    to.data = element_address(to.dtype, to.data, half * to.strides[axis]);
    from.data = element_address(from.dtype, from.data, half * from.strides[axis]);
    to.shape[axis] = from.shape[axis] = length - half;
    return copy_in_pieces(space, to, from_device, from);
}

tvmb_status value_copy_into(tensor_value *to, storage *block, const workspace *space,
                            const device *from_device, const tvmb_view *from)
{
    tvmb_view copy = view_dense(block->data, from->dtype, from->rank, from->shape);
    tvmb_status status = copy_in_pieces(space, copy, workspace_route(space, from_device), *from);
    value_release(to, space->pool);
    value_adopt(to, block);
    to->view = copy;
    return status;
}

tvmb_status value_allocate(tensor_value *value, type_operands type, int64_t *usual,
                           memory_pool *pool)
{
    int64_t size;
    storage *block;
    TRY(value_declare(value, type, pool, &size));
    TRY(pool_take(pool, size, size, usual, &block));
    value_adopt(value, block);
    return NULL;
}

tvmb_status value_place(tensor_value *value, storage *segment, int64_t offset, type_operands type,
                        memory_pool *pool)
{
    int64_t size;
    TRY(read_type(&value->view, type, &size));
    if (!segment)
        return misuse("the segment is not reserved");
    if (size == 0)
        offset = 0;
    if (offset < 0 || size > segment->filled - offset)
        return misuse("the tensor lies outside its segment");
    if (offset & (element_size(value->view.dtype) - 1))
        return misuse("the tensor is not aligned");

    if (value->block != segment) {
        value_release(value, pool);
        storage_retain(segment);
    }
    value_adopt(value, segment);
    value->origin = ORIGIN_ARENA;
    value->view.data = segment->data + offset;
    return NULL;
}

tvmb_status value_view(tensor_value *value, const tensor_value *source, const scalar *integers,
                       const uint32_t *words, memory_pool *pool)
{
    if (source->view.layout != TVMB_LAYOUT_STRIDED)
        return misuse("the tensor is packed");
    value_share(value, source, pool);

    tvmb_view *view = &value->view;
    view->rank = (int)words[1];
    const uint32_t *shape = words + 2;
    const uint32_t *strides = shape + view->rank + 1;
    for (int axis = 0; axis < view->rank; axis++) {
        view->shape[axis] = integers[shape[axis]].i;
        view->strides[axis] = integers[strides[axis]].i;
    }

    extent touched;
    bool measured = view_extent(view, &touched);
    if (!measured || touched.high == 0) {
        int64_t size;
        TRY(lay_out(view, &size));
        if (size == 0)
            return NULL;
    }
    int64_t first;
    if (!measured || !checked_multiply(integers[words[0]].i, element_size(view->dtype), &first) ||
        !checked_add(first, offset_of(value), &first) || first < -touched.low ||
        touched.high > value->size - first)
        return misuse("the view lies outside its storage");
    view->data = value->memory + first;

    /* The stride of an axis of size 1 means nothing, but kernels should not meet a wild one. */
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->strides[axis] > value->size || view->strides[axis] < -value->size)
            view->strides[axis] = 0;
    }
    return NULL;
}

tvmb_status value_unshare(tensor_value *value, int64_t *usual, const workspace *space)
{
    TRY(require_dense(value));
    if (value->origin == ORIGIN_POOL && storage_is_unique(value->block))
        return NULL;

    int64_t size = view_byte_size(&value->view);
    storage *block;
    TRY(pool_take(space->pool, size, size, usual, &block));
    return value_copy_into(value, block, space, space->home, &value->view);
}

/* Tries to claim the bytes after a value. The exchange settles a race between VMs that were fed
 * the same output. */
static bool claim_tail(tensor_value *value, int64_t old_size, int64_t new_size)
{
    int64_t start = offset_of(value);
    int64_t end = start + old_size;
    if (!value->block || value->origin == ORIGIN_ARENA || new_size > value->size - start ||
        !atomic_compare_exchange_strong(&value->block->filled, &end, start + new_size))
        return false;
    if (value->origin == ORIGIN_INPUT) {
        value->origin = ORIGIN_GROWN;
        value->frozen = end;
    }
    return true;
}

/* Nothing that grows will fit a large block that it has left. Kept idle, such blocks would hold as
 * much memory as the tensors do. */
static tvmb_status move_to_larger(tensor_value *value, int64_t size, int64_t *usual,
                                  const workspace *space)
{
    storage *block;
    TRY(pool_take(space->pool, size, room_to_grow(size), usual, &block));
    if (pool_is_pinned(space->pool))
        return value_copy_into(value, block, space, space->home, &value->view);

    /* Half of a huge page would lie unused behind each of a model's caches. */
    if (space->home == &host_device && block->capacity >= (int64_t)HUGE_PAGE_SIZE)
        machine_prefer_small_pages(block->data + size, (size_t)(block->capacity - size));
    bool frees = value->origin == ORIGIN_POOL && value->size >= LARGE_BLOCK && !space->stream;
    storage *outgrown = frees ? value->block : NULL;
    if (outgrown)
        storage_retain(outgrown);
    tvmb_status status = value_copy_into(value, block, space, space->home, &value->view);
    pool_discard(space->pool, outgrown);
    return status;
}

tvmb_status value_grow(tensor_value *value, int64_t length, int64_t *usual, const workspace *space)
{
    TRY(require_dense(value));
    if (value->view.rank == 0 || length < value->view.shape[0])
        return misuse("the tensor cannot grow to length %" PRId64, length);

    int64_t old_size = view_byte_size(&value->view);
    int64_t new_size = 0;
    tvmb_view grown = value->view;
    grown.shape[0] = length;
    TRY(lay_out(&grown, &new_size));

    if (!claim_tail(value, old_size, new_size))
        TRY(move_to_larger(value, new_size, usual, space));
    pool_note_use(space->pool, value->block, new_size);
    grown.data = value->view.data;
    value->view = grown;
    return NULL;
}

/* ---- Single elements ---- */

static tvmb_status require_elements(const tensor_value *value, bool is_float)
{
    if (dtype_is_float(value->view.dtype) != is_float)
        return misuse("the tensor is %s", tvmb_dtype_name(value->view.dtype));
    return require_dense(value);
}

tvmb_status value_read(const tensor_value *value, uint32_t index, bool is_float, const device *home,
                       scalar *element)
{
    const tvmb_view *view = &value->view;
    TRY(require_elements(value, is_float));
    if (index >= view_element_count(view)) {
        return status_error(TVMB_INVALID_ARGUMENT,
                            "a tensor of %" PRId64 " elements has no element %u",
                            view_element_count(view), index);
    }

    const void *address = element_address(view->dtype, view->data, index);
    any_element downloaded;
    if (home != &host_device) {
        TRY(home->download(home, &downloaded, address, (size_t)element_size(view->dtype)));
        address = &downloaded;
    }
    *element = element_load(view->dtype, address, 0);
    return NULL;
}

tvmb_status value_write(const tensor_value *value, const scalar *registers, const uint32_t *words,
                        bool is_float, const device *home)
{
    const tvmb_view *view = &value->view;
    int64_t count = words[0];
    TRY(require_elements(value, is_float));
    if (count != view_element_count(view))
        return misuse("the tensor has %" PRId64 " elements, not %u", view_element_count(view),
                      words[0]);
    if (!value_is_writable(value))
        return misuse("the tensor is a constant or an input");

    if (home == &host_device) {
        for (int64_t i = 0; i < count; i++)
            element_store(view->dtype, view->data, i, registers[words[1 + i]]);
        return NULL;
    }
    any_element batch[TVMB_MAX_RANK]; /* a shape goes up in one piece */
    for (int64_t first = 0; first < count; first += TVMB_MAX_RANK) {
        int64_t length = int_min(count - first, TVMB_MAX_RANK);
        for (int64_t i = 0; i < length; i++)
            scalar_store(view->dtype, batch, i, registers[words[1 + first + i]]);
        TRY(home->upload(home, element_address(view->dtype, view->data, first), batch,
                         (size_t)(length * element_size(view->dtype))));
    }
    return NULL;
}
