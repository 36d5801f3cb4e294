/* The kernel registry: ops, the implementations of each, and the interface that they are written
 * to. A .tvmb file names ops only; each call site picks an implementation from the operands it
 * meets. Later versions may add fields to the structs that the library hands out. */
#ifndef TVMB_KERNEL_H
#define TVMB_KERNEL_H

#include <tvmb/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Calls ---- */

/* Its lowest 8 bits are one of these. */
typedef uint32_t tvmb_layout;
enum {
    TVMB_LAYOUT_STRIDED = 0,
    /* For weights. Read as a matrix of K rows (all leading axes) by N columns (the last), element
     * (k, n) is at ((n / 16) * K + k) * 16 + n % 16. The last panel is padded with zeros. */
    TVMB_LAYOUT_PANELS = 1,
    /* Weights in fewer bits than their dtype has. Only built-in implementations read them. The
     * higher bits say in which form. */
    TVMB_LAYOUT_NARROW = 2,
};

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

/* An op of a registry. */
typedef struct tvmb_op tvmb_op;

/* The field that suits the attribute holds its value. */
typedef struct tvmb_attribute {
    const char *name;
    const int64_t *integers; /* one integer, bool, dtype or dim, or a list of them */
    size_t count;
    double real;
    const char *word; /* one of several choices */
} tvmb_attribute;

/* Reads one of the `attributes` of a call or a query. The name is NULL if the op has no such one.
 */
TVMB_API tvmb_attribute tvmb_op_attribute(const tvmb_op *op, const void *attributes,
                                          const char *name);

#define TVMB_MAX_KNOBS 4

/* Operands that have passed the op's shape rule. Outputs are row-major, and not all empty. */
typedef struct tvmb_call {
    const void *attributes;
    const tvmb_view *const *inputs;
    const tvmb_view *const *outputs;
    int input_count;
    int output_count;
    int threads; /* the most that tvmb_parallel_for will use */
    const tvmb_op *op;
    int64_t knobs[TVMB_MAX_KNOBS]; /* what tuning chose for each of the implementation's, or 0 */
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
/* The CUstream on which a "cuda" implementation puts its work, without waiting for it. The GPU's
 * primary context is current. Ask at each run. NULL on the CPU. */
TVMB_API void *tvmb_stream(tvmb_context *context);

/* ---- Implementations ---- */

/* Instruction sets. An implementation needs one; TVMB_ISA in the environment caps them. */
typedef enum tvmb_isa {
    TVMB_ISA_PORTABLE = 0,
    TVMB_ISA_AVX2 = 1,   /* with FMA and F16C */
    TVMB_ISA_AVX512 = 2, /* F, VL, BW and DQ */
    TVMB_ISA_NEON = 3,   /* AArch64's */
} tvmb_isa;

/* A setting that tuning may choose, such as the size of a tile. */
typedef struct tvmb_knob {
    const char *name;      /* an identifier */
    const int64_t *values; /* ends with 0 */
} tvmb_knob;

typedef struct tvmb_implementation {
    size_t size; /* sizeof(tvmb_implementation) */
    const char *op;
    const char *name;
    const char *device; /* NULL for "cpu" */
    tvmb_isa isa;
    int priority; /* the highest that supports a call wins */
    /* The packed layouts that it reads, as 1 << TVMB_LAYOUT_PANELS. Weights in any other are
     * unpacked for it, once for each executable. */
    unsigned layouts;
    size_t plan_size;

    /* `supports` and `plan` see dtypes, shapes, strides and attributes, and must not depend on
     * `data`: their answers are cached. Only `run` is required. */
    bool (*supports)(const tvmb_call *call);
    /* Fills `plan_size` bytes, and may raise `*scratch_size` from zero. */
    tvmb_status (*plan)(const tvmb_call *call, void *plan, size_t *scratch_size);
    tvmb_status (*run)(const tvmb_call *call, const void *plan, tvmb_context *context);
    void (*destroy)(void *plan);

    tvmb_knob knobs[TVMB_MAX_KNOBS]; /* those with no name are unused */
} tvmb_implementation;

/* ---- New ops ---- */

/* A size or other integer. From -2^62 up it is that very number. Below, it stands for a formula
 * over sizes that only a run can tell. Equal dims have equal values. */
typedef int64_t tvmb_dim;

typedef struct tvmb_type {
    tvmb_dtype dtype;
    int rank;
    tvmb_dim shape[TVMB_MAX_RANK];
} tvmb_type;

/* What a shape rule is asked. The compiler asks with formulas, and the VM with numbers, so a rule
 * computes with dims only through the two calls below. They may not return: hold no resource. */
typedef struct tvmb_query {
    const tvmb_op *op;
    const void *attributes;
    const tvmb_type *inputs;
    int input_count;
    tvmb_type *outputs; /* to fill in */
} tvmb_query;

typedef enum tvmb_arithmetic {
    TVMB_DIM_ADD = 0,
    TVMB_DIM_SUBTRACT = 1,
    TVMB_DIM_MULTIPLY = 2,
    TVMB_DIM_FLOOR_DIVIDE = 3,
    TVMB_DIM_MODULO = 4,
    TVMB_DIM_MIN = 5,
    TVMB_DIM_MAX = 6,
    TVMB_DIM_BROADCAST = 7, /* the one that is not 1 */
} tvmb_arithmetic;

typedef enum tvmb_relation {
    TVMB_RELATION_EQUAL = 0,
    TVMB_RELATION_AT_MOST = 1,
    TVMB_RELATION_BROADCASTS = 2, /* equal, or either is 1 */
} tvmb_relation;

TVMB_API tvmb_dim tvmb_query_apply(tvmb_query *query, tvmb_arithmetic operation, tvmb_dim left,
                                   tvmb_dim right);
/* Fails if the relation is false. What the compiler cannot decide is checked at run time. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_query_require(tvmb_query *query, tvmb_relation relation,
                                                      tvmb_dim left, tvmb_dim right,
                                                      const char *complaint);

typedef enum tvmb_attribute_kind {
    TVMB_ATTRIBUTE_INTEGER = 0,
    TVMB_ATTRIBUTE_REAL = 1,
    TVMB_ATTRIBUTE_INTEGERS = 2, /* at most TVMB_MAX_RANK */
    TVMB_ATTRIBUTE_WORD = 3,
} tvmb_attribute_kind;

/* One that a model leaves out is zero, empty or the first choice. */
typedef struct tvmb_attribute_declaration {
    const char *name; /* not "op", "inputs", "outputs" or "source", which the JSON form uses */
    tvmb_attribute_kind kind;
    const char *const *choices; /* of a word; ends with NULL */
} tvmb_attribute_declaration;

/* The op is then known as "domain::name@version", or without its version as the newest. */
typedef struct tvmb_op_definition {
    size_t size; /* sizeof(tvmb_op_definition) */
    const char *domain;
    const char *name;
    int version; /* from 1. Files store attributes by position: to change them, raise this */
    int min_inputs;
    int max_inputs;                               /* at most 32; they are all row-major */
    int output_count;                             /* 1 to 4 */
    const tvmb_attribute_declaration *attributes; /* at most 8; ends with a NULL name, or is NULL */
    /* Refuses every operand that the implementations could not take, and types the outputs. */
    tvmb_status (*shape_rule)(tvmb_query *query);
    bool has_effects; /* so it is never folded, merged, moved or dropped */
} tvmb_op_definition;

/* ---- Registries ----
 *
 * Add to one before it is given to a module or an executable. Tables are copied, but not the
 * strings and arrays that they point to. */

/* Makes a registry that holds the built-in ops and implementations. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_registry_create(tvmb_registry **registry);
TVMB_API void tvmb_registry_release(tvmb_registry *registry);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_registry_add_op(tvmb_registry *registry,
                                                        const tvmb_op_definition *definition);
/* It never meets a fused program. The epilogue of a product or convolution is applied after it, and
 * a call with any other program goes elsewhere. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_registry_add_implementation(
    tvmb_registry *registry, const tvmb_implementation *implementation);

/* Lists the implementations by op, then by falling priority; NULL past the last. */
TVMB_API const tvmb_implementation *tvmb_registry_implementation(const tvmb_registry *registry,
                                                                 size_t index);
/* Whether this machine, under TVMB_ISA, can run the implementation. */
TVMB_API bool tvmb_registry_is_available(const tvmb_registry *registry,
                                         const tvmb_implementation *implementation);

/* A call that might be made. */
typedef struct tvmb_workload {
    size_t size; /* sizeof(tvmb_workload) */
    const char *op;
    const tvmb_attribute *attributes; /* ends with a NULL name, or is NULL */
    const tvmb_type *inputs;          /* taken to be row-major */
    int input_count;
    const char *device; /* NULL for "cpu" */
} tvmb_workload;

/* Lists those that could run it here, by falling priority. `*found` is NULL past the last. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_registry_candidate(const tvmb_registry *registry,
                                                           const tvmb_workload *workload,
                                                           size_t index,
                                                           const tvmb_implementation **found);

/* ---- Plug-ins ---- */

/* A plug-in links with nothing, and calls whichever copy of tvmb loaded it through this table. */
typedef struct tvmb_host {
    size_t size;
    tvmb_status (*status_create)(tvmb_code code, const char *message);
    tvmb_status (*registry_add_op)(tvmb_registry *registry, const tvmb_op_definition *definition);
    tvmb_status (*registry_add_implementation)(tvmb_registry *registry,
                                               const tvmb_implementation *implementation);
    tvmb_attribute (*op_attribute)(const tvmb_op *op, const void *attributes, const char *name);
    tvmb_dim (*query_apply)(tvmb_query *query, tvmb_arithmetic operation, tvmb_dim left,
                            tvmb_dim right);
    tvmb_status (*query_require)(tvmb_query *query, tvmb_relation relation, tvmb_dim left,
                                 tvmb_dim right, const char *complaint);
    void (*parallel_for)(tvmb_context *context, int64_t count, tvmb_task *task, void *argument);
    void *(*scratch)(tvmb_context *context);
    void *(*stream)(tvmb_context *context);
} tvmb_host;

/* A plug-in is a shared library that exports such a function as `tvmb_plugin`, with C linkage. */
typedef tvmb_status tvmb_plugin_entry(const tvmb_host *host, tvmb_registry *registry);

/* Runs the library's code, and never unloads it. A failure may leave some of its additions. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_registry_load_plugin(tvmb_registry *registry,
                                                             const char *path);

/* ---- Watching and tuning ---- */

/* A kernel call that has just run. It, and all that it points to, last until the observer returns.
 */
typedef struct tvmb_kernel_run {
    const char *source; /* the node of the model that it came from */
    const char *workload;
    const tvmb_implementation *implementation;
    const tvmb_call *call;
    double seconds;
    size_t instruction; /* where the call stands in its function's disassembly */
    double flops;       /* the op's arithmetic, in which a multiply-add is two */
    double bytes;       /* of the elements that it reads and writes, each counted once */
} tvmb_kernel_run;

/* For an observer: copies an input or output of the run's call, which may be packed or in a
 * device's memory, to a new row-major host tensor. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_kernel_run_copy(const tvmb_kernel_run *run,
                                                        const tvmb_view *operand,
                                                        tvmb_tensor **copy);

/* An error stops the invoke. */
typedef tvmb_status tvmb_observer(const tvmb_kernel_run *run, void *state);

/* Has the observer told of each kernel call, until it is replaced. NULL removes it. */
TVMB_API void tvmb_vm_set_observer(tvmb_vm *vm, tvmb_observer *observer, void *state);

/* Makes an empty set of records. compiler.h reads and writes their files. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tuning_create(tvmb_tuning **tuning);
TVMB_API void tvmb_tuning_free(tvmb_tuning *tuning);

typedef struct tvmb_tune_options {
    size_t size;
    int samples; /* of each promising candidate; 0 for 7 */
    /* Is told, after each invoke, the share of the work that is done. An error stops the tuning. */
    tvmb_status (*progress)(double done, void *state);
    void *state;
} tvmb_tune_options;

/* Invokes a function on its bound inputs again and again, to time the candidates for each kernel
 * call where it stands, and adds a record for each implementation. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_tune(tvmb_vm *vm, const char *function,
                                                const tvmb_tune_options *options,
                                                tvmb_tuning *tuning);

#ifdef __cplusplus
}
#endif

#endif
