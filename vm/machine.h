/* The state of a VM, and the steps of an invoke. */
#ifndef TVMB_VM_MACHINE_H
#define TVMB_VM_MACHINE_H

#include "kernels/base/context.h"
#include "vm/dispatch.h"
#include "vm/executable.h"
#include "vm/fallback.h"
#include "vm/list.h"
#include "vm/tensor.h"

typedef struct call_site call_site;
typedef struct tuner tuner;

/* A tensor that the caller has bound to an input or output. */
typedef struct binding {
    tvmb_tensor *tensor; /* retained; NULL if there is none */
    const device *home;
    /* With a stream, an input's copy keeps its block, since work repeats only if addresses do. */
    storage *copy;
    int64_t usual; /* for a copy, in a prepared function; see pool_take */
} binding;

/* An axis of an input, among those that carry a symbol. */
typedef struct symbol_use {
    const char *symbol;
    uint32_t input;
    int axis;
    bool repeats; /* the use before it has the same symbol */
} symbol_use;

/* One of the things that `return` gives: an output, or the new value of a mutated input. */
typedef struct result_slot {
    const tvmb_parameter *parameter;
    const binding *destination; /* where it is copied to, if a tensor is bound there */
    bool buffer_is_free;        /* for `allocate_output` to use, once in this invoke */
    int64_t largest;            /* see pool_take_output */
    tensor_value value;         /* during `return` */
} result_slot;

/* What a VM keeps for one function. The registers never move. */
typedef struct frame {
    const image_function *function;
    scalar *integers;
    scalar *floats;
    tensor_value *tensors;
    /* `list_take` swaps pointers. They are put back after each invoke, so that every list finds the
     * capacity that it had the time before. */
    tensor_list **lists;
    tensor_list *list_bodies;
    call_site **sites; /* by code offset / SHORTEST_CALL; NULL until first run */
    /* For pool_take, by code offset / SHORTEST_TAKER; NULL unless it has been prepared. */
    int64_t *usual_sizes;
    bool is_rehearsal; /* nothing of the caller's is written */

    binding *inputs;
    binding *buffers;
    symbol_use *symbol_uses; /* sorted by symbol */
    size_t symbol_use_count;

    result_slot *results;
    uint32_t result_count;
    tvmb_tensor **outputs; /* retained */
    bool has_outputs;
} frame;

enum {
    SHORTEST_CALL = 6,  /* words */
    SHORTEST_TAKER = 2, /* of the instructions that take from the pool */
};

struct tvmb_vm {
    tvmb_executable *executable;
    const image *content;
    workspace space;
    frame *frames;      /* ended by one without a function */
    storage **segments; /* the functions share them, since only one runs at a time */
    uint32_t segment_count;
    storage *scratch;
    tvmb_context context;
    bool is_invoking;
    unsigned invokes;
    stop_signal stop;
    double timeout;  /* of later invokes */
    int cpu_threads; /* as asked for; on a GPU, only a call that falls back starts them */
    host_room fallback_room;

    tvmb_callback *callback;
    void *callback_state;

    tvmb_observer *observer;
    void *observer_state;
    tuner *tuner; /* while it is being tuned */
    tuned_choices tuned;
    text workload; /* kept, so that naming one allocates nothing */
};

/* ---- vm.c ---- */

/* Fails in host code that an invoke has called, since that still uses its tensors and plans. */
TVMB_MUST_USE tvmb_status require_idle(const tvmb_vm *vm);
TVMB_MUST_USE tvmb_status find_frame(const tvmb_vm *vm, const char *name, frame **found);
TVMB_MUST_USE tvmb_status bind_input(const tvmb_vm *vm, frame *current, size_t index,
                                     tvmb_tensor *tensor);

/* ---- invoke.c ---- */

/* Starts a public call that makes one invoke or several. A cancel from here on stops them all. */
TVMB_MUST_USE tvmb_status begin_invokes(tvmb_vm *vm, const char *function, frame **found);
TVMB_MUST_USE tvmb_status invoke_frame(tvmb_vm *vm, frame *current);
/* From the bound inputs to the outputs. */
TVMB_MUST_USE tvmb_status run_function(tvmb_vm *vm, frame *current);

/* ---- streams.c ---- */

/* The same, for a VM that has a stream. After a failure, no work is under way. */
TVMB_MUST_USE tvmb_status run_function_in_stream(tvmb_vm *vm, frame *current);

/* ---- frame.c ---- */

/* A failure leaves a frame to be closed, or one without a function. */
TVMB_MUST_USE tvmb_status frame_open(tvmb_vm *vm, const image_function *function, frame *opened);
/* Drops whatever the registers hold. */
void frame_reset(frame *current, memory_pool *pool);
void frame_clear_outputs(frame *current);
/* Has every call site choose and plan afresh. */
void frame_forget_plans(frame *current);
size_t frame_site_count(const frame *current);
/* Starts to keep `usual_sizes`, unless it does already. */
TVMB_MUST_USE tvmb_status frame_remember_sizes(frame *current);
/* Ends that, and forgets how large the outputs have been. */
void frame_forget_sizes(frame *current);
/* Its lists have been freed. */
void frame_close(frame *current);

/* ---- signature.c ---- */

/* Checks a dtype, rank and fixed sizes. `role` is "input" or "output". */
TVMB_MUST_USE tvmb_status check_parameter(const char *role, const tvmb_parameter *parameter,
                                          const tvmb_view *view);
/* The error lists the names that there are. */
TVMB_MUST_USE tvmb_status find_parameter(const char *role, const tvmb_parameter *parameters,
                                         uint32_t count, const char *name, size_t *index);
/* Appends the name at `position` of a list, as in `"a", "b"`. */
void append_listed_name(text *out, size_t position, const char *name);

TVMB_MUST_USE tvmb_status find_symbol_uses(frame *current);
/* Checks that every input is bound and that they agree, and puts them in their registers. */
TVMB_MUST_USE tvmb_status load_inputs(frame *current, const workspace *space);

/* ---- results.c ---- */

/* Refuses destinations that overlap, and decides which buffers the code may write directly. */
TVMB_MUST_USE tvmb_status offer_buffers(frame *current, const workspace *space);
TVMB_MUST_USE tvmb_status allocate_result(result_slot *slot, tensor_value *value,
                                          type_operands type, memory_pool *pool);
/* `return`, of the tensors in `registers`. */
TVMB_MUST_USE tvmb_status deliver_results(frame *current, const uint32_t *registers,
                                          const workspace *space);

/* ---- call.c ---- */

/* Runs the `call` at `*instruction`, and steps past it. */
TVMB_MUST_USE tvmb_status run_call(tvmb_vm *vm, frame *current, const uint32_t **instruction);
void call_site_free(call_site *site);
/* Allocates now what its plans for other shapes would. `site` may be NULL. */
TVMB_MUST_USE tvmb_status call_site_prepare(tvmb_vm *vm, call_site *site);

/* ---- reserves.c ---- */

TVMB_MUST_USE tvmb_status reserve_segment(storage **segment, int64_t size, memory_pool *pool);
TVMB_MUST_USE tvmb_status reserve_scratch(tvmb_vm *vm, size_t bytes);

static inline TVMB_MUST_USE tvmb_status reserve_scratch_for(tvmb_vm *vm, const dispatch *ready)
{
    return ready->scratch_size && !ready->fallback ? reserve_scratch(vm, ready->scratch_size)
                                                   : NULL;
}

/* Ends a period, and gives back what it did not need. */
void review_reserves(tvmb_vm *vm);
/* Frees the segments, the scratch, the lists and the room for copies. */
void free_reserves(tvmb_vm *vm);
/* Frees the pool's idle blocks too, and undoes every prepare. */
void trim_reserves(tvmb_vm *vm);

/* ---- callback.c ---- */

/* `words` are a string, a count, then that many tensor registers. */
TVMB_MUST_USE tvmb_status run_callback(tvmb_vm *vm, const frame *current, const uint32_t *words,
                                       int64_t *reply);

/* ---- observe.c ---- */

/* Runs a prepared call, and tells the VM's observer. */
TVMB_MUST_USE tvmb_status run_observed(tvmb_vm *vm, dispatch *ready, const char *source,
                                       size_t instruction);

/* ---- tuner.c ---- */

/* Runs a prepared call, which it may prepare anew for a trial of another kernel. */
TVMB_MUST_USE tvmb_status tuner_run(tvmb_vm *vm, dispatch *ready);

/* ---- interpreter.c ---- */

TVMB_MUST_USE tvmb_status interpret(tvmb_vm *vm, frame *current);

#endif
