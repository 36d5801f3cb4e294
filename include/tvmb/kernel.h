/* The kernel registry: the implementations of each op, and the interface that they are written to.
 * A .tvmb file names ops only; each call site picks an implementation from the operands it meets.
 */
#ifndef TVMB_KERNEL_H
#define TVMB_KERNEL_H

#include <tvmb/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tvmb_layout {
    TVMB_LAYOUT_STRIDED = 0,
    /* For weights. Read as a matrix of K rows (all leading axes) by N columns (the last), element
     * (k, n) is at ((n / 16) * K + k) * 16 + n % 16. The last panel is padded with zeros. */
    TVMB_LAYOUT_PANELS = 1,
} tvmb_layout;

/* An operand. Strides count elements and may be zero or negative; that of an axis of size 1 means
 * nothing, and neither do those of a packed layout. */
typedef struct tvmb_view {
    void *data;
    tvmb_dtype dtype;
    tvmb_layout layout;
    int rank;
    int64_t shape[TVMB_MAX_RANK];
    int64_t strides[TVMB_MAX_RANK];
} tvmb_view;

/* Operands that have passed the op's shape rule. Outputs are row-major, and not all empty. */
typedef struct tvmb_call {
    const void *attributes;
    const tvmb_view *const *inputs;
    const tvmb_view *const *outputs;
    int input_count;
    int output_count;
    int threads; /* the most that tvmb_parallel_for will use */
} tvmb_call;

/* What a running kernel may ask of its VM. */
typedef struct tvmb_context tvmb_context;

/* `worker` is below the call's `threads`, and no two tasks run at once with the same one. */
typedef void tvmb_task(void *argument, int64_t index, int worker);

/* Runs tasks 0 to count - 1 and waits for them. Cancellation skips those not yet begun. */
TVMB_API void tvmb_parallel_for(tvmb_context *context, int64_t count, tvmb_task *task,
                                void *argument);
/* The device memory that `plan` asked for, aligned to 64 bytes and undefined at each run. */
TVMB_API void *tvmb_scratch(tvmb_context *context);

/* Instruction sets. An implementation needs one; TVMB_ISA in the environment caps them. */
typedef enum tvmb_isa {
    TVMB_ISA_PORTABLE = 0,
    TVMB_ISA_AVX2 = 1,   /* with FMA and F16C */
    TVMB_ISA_AVX512 = 2, /* F, VL, BW and DQ */
} tvmb_isa;

typedef struct tvmb_implementation {
    size_t size; /* sizeof(tvmb_implementation) */
    const char *op;
    const char *name;
    const char *device; /* NULL for "cpu" */
    tvmb_isa isa;
    int priority;     /* the highest that supports a call wins */
    unsigned layouts; /* the packed layouts it reads, as 1 << tvmb_layout */
    size_t plan_size;

    /* `supports` and `plan` see dtypes, shapes, strides and attributes, and must not depend on
     * `data`: their answers are cached. Only `run` is required. */
    bool (*supports)(const tvmb_call *call);
    /* Fills `plan_size` bytes, and may raise `*scratch_size` from zero. */
    tvmb_status (*plan)(const tvmb_call *call, void *plan, size_t *scratch_size);
    tvmb_status (*run)(const tvmb_call *call, const void *plan, tvmb_context *context);
    void (*destroy)(void *plan);
} tvmb_implementation;

/* Makes a registry that holds the built-in implementations. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_registry_create(tvmb_registry **registry);
TVMB_API void tvmb_registry_release(tvmb_registry *registry);
/* Copies the table, but not its strings. Add before the registry is given to compile or load. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_registry_add(tvmb_registry *registry,
                                                     const tvmb_implementation *implementation);
/* Lists the implementations by op, then by falling priority; NULL past the last. */
TVMB_API const tvmb_implementation *tvmb_registry_implementation(const tvmb_registry *registry,
                                                                 size_t index);
/* Whether this machine, under TVMB_ISA, can run the implementation. */
TVMB_API bool tvmb_registry_is_available(const tvmb_registry *registry,
                                         const tvmb_implementation *implementation);

#ifdef __cplusplus
}
#endif

#endif
