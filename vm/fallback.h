/* A call that its device has no kernel for runs on the CPU, over copies of its operands. */
#ifndef TVMB_VM_FALLBACK_H
#define TVMB_VM_FALLBACK_H

#include "vm/value.h"

/* The host's memory for one such call at a time. Starts as {0}. */
typedef struct host_room {
    void *memory;
    int64_t size;
    unsigned needed_in; /* as for storage */
} host_room;

void host_room_free(host_room *room, memory_pool *pool);

typedef struct fallback fallback;

/* Points the call at views of its own, with the same shapes and strides. NULL with no memory. */
fallback *fallback_begin(tvmb_call *call);
/* Points it back at its operands, and frees `self`, which may be NULL. */
void fallback_end(fallback *self, tvmb_call *call);

/* Gives the views and the scratch their places in the room, and copies the inputs there. */
TVMB_MUST_USE tvmb_status fallback_fetch(fallback *self, const workspace *space, host_room *room,
                                         size_t scratch_size, void **scratch);
/* Copies the outputs to the device. */
TVMB_MUST_USE tvmb_status fallback_deliver(const fallback *self, const workspace *space);

#endif
