/* Opening a stream, copying through it, waiting for it, and ordering it against others. */
#include "kernels/cuda/stream.h"

#include "kernels/base/view.h"
#include "kernels/cuda/copy.h"
#include "kernels/cuda/gpu/bytes.h"
#include "kernels/ops/faults.h"

#include <stdlib.h>
#include <string.h>

CUDA_MODULE(bytes);

/* `self` is the stream or its device, with which it begins. */
static cuda_stream *queue_of(const void *self)
{
    return (cuda_stream *)self;
}

/* ---- Waiting ---- */

static tvmb_status start_all(cuda_stream *queue)
{
    tvmb_status earlier = queue->unreported;
    queue->unreported = NULL;
    return status_first(earlier, replay_flush(queue));
}

static tvmb_status synchronize(cuda_stream *queue)
{
    tvmb_status started = start_all(queue);
    tvmb_status status = gpu_enter(queue->gpu);
    if (!status)
        status = gpu_leave(DRIVER(cuStreamSynchronize, queue->handle));
    if (!status)
        staging_rewind(&queue->staged);
    return status_first(started, status);
}

static tvmb_status describe_fault(const cuda_fault_record *fault)
{
    const int64_t *details = fault->details;
    if (fault->kind == CUDA_FAULT_TOO_FEW_TRUE)
        return fault_too_few_true(details[0], details[1]);
    if (fault->kind == CUDA_FAULT_NO_IMAGE)
        return fault_no_image(details[0], details[1], details[2]);
    return fault_stray_index(details[0], details[1], details[2], details[3]);
}

/* No kernel that could write the record is under way. */
static tvmb_status find_fault(cuda_stream *queue)
{
    queue->risk.is_unchecked = queue->fault->kind != CUDA_FAULT_NONE;
    if (!queue->risk.is_unchecked)
        return NULL;
    const char *source = queue->fault->source;
    tvmb_status status = describe_fault(queue->fault);
    return source ? status_within(status, "%s", source) : status;
}

static tvmb_status stream_wait(device_stream *self)
{
    cuda_stream *queue = queue_of(self);
    tvmb_status status = synchronize(queue);
    status = status_first(find_fault(queue), status);
    *queue->fault = (cuda_fault_record){0};
    queue->risk.is_unchecked = false;
    return status;
}

static tvmb_status mark_risks(cuda_stream *queue)
{
    TRY(start_all(queue));
    TRY(DRIVER(cuEventRecord, queue->risk.mark, queue->handle));
    queue->risk.is_unmarked = false;
    return NULL;
}

static tvmb_status stream_check(device_stream *self)
{
    cuda_stream *queue = queue_of(self);
    if (!queue->risk.is_unchecked)
        return NULL;
    TRY(queue->risk.is_unmarked ? mark_risks(queue) : start_all(queue));
    TRY(driver_wait_for(queue->risk.mark));
    return find_fault(queue);
}

/* ---- Memory ---- */

static void *queued_allocate(const device *self, size_t size)
{
    const device *home = queue_of(self)->base.home;
    return home->allocate(home, size);
}

/* A graph may refer to the allocation itself, and not just to an address that could come again. */
static void queued_free(const device *self, void *memory)
{
    cuda_stream *queue = queue_of(self);
    queue->unreported = synchronize(queue);
    tvmb_status entered = gpu_enter(queue->gpu);
    replayer_forget_graphs(queue->replayer);
    tvmb_status_free(entered ? entered : gpu_leave(NULL));
    cuda_free(&queue->context, memory);
}

static tvmb_status queued_upload(const device *self, void *to, const void *host, size_t size)
{
    static const cuda_function write = CUDA_FUNCTION(bytes, "write_bytes", write_bytes_parameters);
    cuda_stream *queue = queue_of(self);
    if (size == 0)
        return NULL;
    if (size <= WRITE_BYTES_MOST) {
        write_bytes_parameters parameters = {to, size};
        memcpy(parameters.bytes, host, size);
        return cuda_launch(&queue->context, &write,
                           &(cuda_shape){{1, 1, 1}, {WRITE_BYTES_MOST, 1, 1}}, &parameters);
    }
    TRY(start_all(queue));
    TRY(gpu_enter(queue->gpu));
    return gpu_leave(staging_upload(&queue->staged, queue->handle, to, host, size));
}

static tvmb_status download_entered(CUstream stream, void *host, const void *from, size_t size)
{
    TRY(DRIVER(cuMemcpyDtoHAsync, host, device_address(from), size, stream));
    return DRIVER(cuStreamSynchronize, stream);
}

static tvmb_status stream_read(device_stream *self, void *host, const void *from, size_t size)
{
    cuda_stream *queue = queue_of(self);
    TRY(gpu_enter(queue->gpu));
    pthread_mutex_lock(&queue->lock);
    /* A stream that has closed has no work left. */
    CUstream stream = queue->handle ? queue->handle : CU_STREAM_LEGACY;
    tvmb_status status = download_entered(stream, host, from, size);
    pthread_mutex_unlock(&queue->lock);
    return gpu_leave(status);
}

static tvmb_status queued_download(const device *self, void *host, const void *from, size_t size)
{
    cuda_stream *queue = queue_of(self);
    TRY(start_all(queue));
    TRY(stream_read(&queue->base, host, from, size));
    staging_rewind(&queue->staged);
    return find_fault(queue);
}

static tvmb_status queued_copy_view(const device *self, const tvmb_view *to, const tvmb_view *from)
{
    return cuda_copy(&queue_of(self)->context, to, from);
}

/* By a kernel, which knows only addresses. The driver's copy would tie a graph to the caller's
 * allocation, which may be freed, and another made at the same address. */
static tvmb_status queued_copy(const device *self, void *to, const void *from, size_t size)
{
    const int64_t length = (int64_t)size;
    tvmb_view target = view_dense(to, TVMB_U8, 1, &length);
    tvmb_view source = view_dense((void *)from, TVMB_U8, 1, &length);
    return queued_copy_view(self, &target, &source);
}

/* ---- Running ---- */

/* The caller's graph would go on using memory that the VM has since put to other uses. */
static tvmb_status refuse_capture(const cuda_stream *queue)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    if (queue->handle != queue->own)
        TRY(DRIVER(cuStreamIsCapturing, queue->handle, &state));
    if (state == CU_STREAM_CAPTURE_STATUS_NONE)
        return NULL;
    return status_error(TVMB_UNSUPPORTED, "the stream is being captured into a graph");
}

static tvmb_status stream_enter(device_stream *self)
{
    cuda_stream *queue = queue_of(self);
    TRY(gpu_enter(queue->gpu));
    tvmb_status status = refuse_capture(queue);
    return status ? gpu_leave(status) : NULL;
}

static tvmb_status stream_leave(device_stream *self)
{
    risks *risk = &queue_of(self)->risk;
    risk->usual_count = risk->count;
    risk->count = 0;
    risk->is_in_call = false;
    return gpu_leave(start_all(queue_of(self)));
}

static tvmb_status stream_begin_call(device_stream *self, uint64_t key, const char *source)
{
    cuda_stream *queue = queue_of(self);
    risks *risk = &queue->risk;
    queue->command_key = key;
    queue->call_source = source;
    if (!risk->is_in_call)
        return NULL;
    risk->is_in_call = false;
    return ++risk->count == risk->usual_count ? mark_risks(queue) : NULL;
}

static tvmb_status mark_time(cuda_stream *queue, CUevent *event)
{
    TRY(start_all(queue));
    TRY(driver_make_event(event, CU_EVENT_DEFAULT));
    return DRIVER(cuEventRecord, *event, queue->handle);
}

static tvmb_status stream_start_clock(device_stream *self)
{
    return mark_time(queue_of(self), &queue_of(self)->clock[0]);
}

static tvmb_status stream_stop_clock(device_stream *self, double *seconds)
{
    cuda_stream *queue = queue_of(self);
    float milliseconds = 0;
    TRY(mark_time(queue, &queue->clock[1]));
    TRY(synchronize(queue));
    TRY(DRIVER(cuEventElapsedTime, &milliseconds, queue->clock[0], queue->clock[1]));
    *seconds = milliseconds / 1e3;
    return find_fault(queue);
}

/* ---- Other streams ---- */

static void *stream_handle(device_stream *self)
{
    cuda_stream *queue = queue_of(self);
    queue->unreported = start_all(queue);
    return queue->handle;
}

static tvmb_status link_entered(const cuda_stream *queue, CUstream earlier, CUstream later)
{
    TRY(DRIVER(cuEventRecord, queue->link, earlier));
    return DRIVER(cuStreamWaitEvent, later, queue->link, CU_EVENT_WAIT_DEFAULT);
}

/* The lock is held. */
static tvmb_status link_streams(const cuda_stream *queue, CUstream earlier, CUstream later)
{
    if (!queue->handle || earlier == later)
        return NULL;
    TRY(gpu_enter(queue->gpu));
    return gpu_leave(link_entered(queue, earlier, later));
}

static tvmb_status stream_order_with(device_stream *self, stream_order order, void *other)
{
    cuda_stream *queue = queue_of(self);
    CUstream theirs = other ? other : CU_STREAM_LEGACY;
    pthread_mutex_lock(&queue->lock);
    tvmb_status status = order == STREAM_BEFORE_OTHER ? link_streams(queue, queue->handle, theirs)
                                                      : link_streams(queue, theirs, queue->handle);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

/* It is a blocking stream, so it follows whatever the caller has put on the default one. */
static tvmb_status make_own(cuda_stream *queue)
{
    CUstream made;
    TRY(DRIVER(cuStreamCreate, &made, CU_STREAM_DEFAULT));
    queue->own = made;
    return NULL;
}

static tvmb_status stream_move(device_stream *self, void *handle)
{
    cuda_stream *queue = queue_of(self);
    if (handle == CU_STREAM_PER_THREAD)
        return status_error(TVMB_UNSUPPORTED, "a VM cannot use the per-thread default stream");
    if (!handle && !queue->own) {
        TRY(gpu_enter(queue->gpu));
        TRY(gpu_leave(make_own(queue)));
    }
    CUstream next = handle ? handle : queue->own;
    TRY(start_all(queue));
    pthread_mutex_lock(&queue->lock);
    tvmb_status status = link_streams(queue, queue->handle, next);
    if (!status)
        queue->handle = next;
    pthread_mutex_unlock(&queue->lock);
    return status;
}

/* ---- Lifetime ---- */

static void free_resources(cuda_stream *queue)
{
    replayer_free(queue->replayer);
    if (queue->cublas.destroy) {
        pthread_mutex_lock(&queue->gpu->capture_lock); /* it waits for the whole context */
        queue->cublas.destroy(&queue->context, queue->cublas.state);
        pthread_mutex_unlock(&queue->gpu->capture_lock);
    }
    staging_free(&queue->staged);
    const CUevent events[] = {queue->link, queue->risk.mark, queue->clock[0], queue->clock[1]};
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        if (events[i])
            DRIVER_QUIETLY(cuEventDestroy, events[i]);
    }
    if (queue->fault)
        DRIVER_QUIETLY(cuMemFreeHost, queue->fault);
    if (queue->own)
        DRIVER_QUIETLY(cuStreamDestroy, queue->own);
}

static void stream_close(device_stream *self)
{
    cuda_stream *queue = queue_of(self);
    if (queue->handle)
        tvmb_status_free(synchronize(queue));
    pthread_mutex_lock(&queue->lock);
    queue->handle = NULL;
    pthread_mutex_unlock(&queue->lock);

    /* Without the context the driver refuses each call, but the host's memory is still freed. */
    tvmb_status entered = gpu_enter(queue->gpu);
    free_resources(queue);
    tvmb_status_free(entered ? entered : gpu_leave(NULL));
}

static void stream_destroy(device_stream *self)
{
    pthread_mutex_destroy(&queue_of(self)->lock);
    free(self);
}

static const stream_methods methods = {
    .enter = stream_enter,
    .leave = stream_leave,
    .begin_call = stream_begin_call,
    .wait = stream_wait,
    .check = stream_check,
    .start_clock = stream_start_clock,
    .stop_clock = stream_stop_clock,
    .handle = stream_handle,
    .move = stream_move,
    .order = stream_order_with,
    .read = stream_read,
    .close = stream_close,
    .destroy = stream_destroy,
};

static tvmb_status make_resources(cuda_stream *queue)
{
    queue->replayer = replayer_create();
    if (!queue->replayer)
        return status_out_of_memory();
    TRY(driver_make_event(&queue->link, CU_EVENT_DISABLE_TIMING));
    TRY(driver_make_event(&queue->risk.mark, CU_EVENT_DISABLE_TIMING));

    void *record;
    CUdeviceptr mapped;
    TRY(DRIVER(cuMemHostAlloc, &record, sizeof *queue->fault, CU_MEMHOSTALLOC_DEVICEMAP));
    queue->fault = memset(record, 0, sizeof *queue->fault);
    TRY(DRIVER(cuMemHostGetDevicePointer, &mapped, record, 0));
    queue->fault_on_gpu = device_pointer(mapped);
    return stream_move(&queue->base, queue->options.handle);
}

tvmb_status cuda_open_stream(const device *home, const stream_options *options,
                             device_stream **opened)
{
    *opened = NULL;
    cuda_stream *queue = malloc(sizeof *queue);
    if (!queue)
        return status_out_of_memory();
    device queued = {home->name,      queued_allocate, queued_free,     queued_upload,
                     queued_download, queued_copy,     queued_copy_view};
    *queue = (cuda_stream){
        .base = {queued, home, &methods},
        .gpu = (cuda_device *)home,
        .options = *options,
        .context = {.threads = 1, .stream = &queue->base},
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    tvmb_status status = gpu_enter(queue->gpu);
    if (!status)
        status = gpu_leave(make_resources(queue));
    if (status) {
        stream_close(&queue->base);
        stream_destroy(&queue->base);
        return status;
    }
    *opened = &queue->base;
    return NULL;
}
