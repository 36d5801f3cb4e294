/* Load a .tvmb file and run it.
 *
 * A call that can fail returns a tvmb_status: NULL for success, otherwise an error that the caller
 * frees. An options struct begins with its own size; zero selects the default for every other
 * field, and a NULL pointer for all of them. Every `free` and `release` function accepts NULL. No
 * other pointer may be NULL, unless its comment says so. */
#ifndef TVMB_RUNTIME_H
#define TVMB_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TVMB_API __attribute__((visibility("default")))
#define TVMB_MUST_USE __attribute__((warn_unused_result))

#define TVMB_MAX_RANK 12

/* The library's version, as "major.minor.patch". */
TVMB_API const char *tvmb_version(void);

/* ---- Errors ---- */

typedef struct tvmb_error *tvmb_status;

typedef enum tvmb_code {
    TVMB_OK = 0,
    TVMB_INVALID_ARGUMENT = 1, /* the call's arguments or the model's inputs are wrong */
    TVMB_INVALID_MODEL = 2,    /* a model or .tvmb file is malformed */
    TVMB_UNSUPPORTED = 3,      /* well formed, but beyond this build */
    TVMB_NOT_FOUND = 4,        /* no such file, function, input, output or device */
    TVMB_IO_ERROR = 5,
    TVMB_OUT_OF_MEMORY = 6,
    TVMB_INVALID_STATE = 7, /* calls came in the wrong order */
    TVMB_CANCELLED = 8,
    TVMB_INTERNAL = 9,
    TVMB_DEVICE_ERROR = 10, /* a GPU or its driver failed */
    TVMB_TIMED_OUT = 11,
} tvmb_code;

TVMB_API tvmb_code tvmb_status_code(tvmb_status status);
/* Valid until the status is freed. */
TVMB_API const char *tvmb_status_message(tvmb_status status);
TVMB_API void tvmb_status_free(tvmb_status status);
/* Makes an error, for a callback to return. The message is copied. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_status_create(tvmb_code code, const char *message);

/* ---- Tensors ---- */

typedef enum tvmb_dtype {
    TVMB_BOOL = 1, /* one byte; zero is false */
    TVMB_I8 = 2,
    TVMB_I16 = 3,
    TVMB_I32 = 4,
    TVMB_I64 = 5,
    TVMB_U8 = 6,
    TVMB_U16 = 7,
    TVMB_U32 = 8,
    TVMB_U64 = 9,
    TVMB_F16 = 10,
    TVMB_BF16 = 11,
    TVMB_F32 = 12,
    TVMB_F64 = 13,
} tvmb_dtype;

/* "f32" and so on; NULL for a number that is no dtype. */
TVMB_API const char *tvmb_dtype_name(tvmb_dtype dtype);
/* Bytes per element; 0 for a number that is no dtype. */
TVMB_API size_t tvmb_dtype_size(tvmb_dtype dtype);

/* A reference-counted handle. Any thread may retain or release it. */
typedef struct tvmb_tensor tvmb_tensor;

/* Describes memory that the caller owns. */
typedef struct tvmb_buffer {
    size_t size; /* sizeof(tvmb_buffer) */
    void *data;  /* the first element, aligned to the element's size */
    tvmb_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL for row-major */
    const char *device;     /* "cuda" or "cuda:N"; NULL for "cpu" */
    bool read_only;
    void (*release)(void *owner); /* called once the last reference has gone; may be NULL */
    void *owner;
} tvmb_buffer;

/* Makes a row-major host tensor full of zeros. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_create(tvmb_dtype dtype, int rank,
                                                      const int64_t *shape, tvmb_tensor **tensor);
/* Makes a tensor over the caller's memory, without a copy. A failure does not call `release`. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_wrap(const tvmb_buffer *buffer,
                                                    tvmb_tensor **tensor);
/* Makes a row-major copy on a device (NULL for "cpu"), and waits until it is done. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_copy(const tvmb_tensor *tensor,
                                                    const char *device_name, tvmb_tensor **copy);
TVMB_API tvmb_tensor *tvmb_tensor_retain(tvmb_tensor *tensor);
TVMB_API void tvmb_tensor_release(tvmb_tensor *tensor);

TVMB_API tvmb_dtype tvmb_tensor_dtype(const tvmb_tensor *tensor);
TVMB_API int tvmb_tensor_rank(const tvmb_tensor *tensor);
TVMB_API const int64_t *tvmb_tensor_shape(const tvmb_tensor *tensor);
TVMB_API const int64_t *tvmb_tensor_strides(const tvmb_tensor *tensor);
TVMB_API int64_t tvmb_tensor_element_count(const tvmb_tensor *tensor);
/* "cpu" or "cuda:N". */
TVMB_API const char *tvmb_tensor_device(const tvmb_tensor *tensor);
/* The first element, in the memory of the tensor's device. */
TVMB_API void *tvmb_tensor_data(const tvmb_tensor *tensor);
/* Copies the elements to the host in row-major order, once the device has written them. `size` is
 * their exact size in bytes. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_read(const tvmb_tensor *tensor, void *destination,
                                                    size_t size);

/* These go round work on a VM's output in a CUDA stream (a CUstream; NULL for the legacy default
 * one) other than that VM's. The first makes the stream wait until the elements are written. The
 * second, called before the tensor is released, keeps the VM from reusing the memory until the
 * stream's work so far is done. The host waits in neither, and other tensors need neither. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_begin_use(const tvmb_tensor *tensor, void *stream);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_end_use(const tvmb_tensor *tensor, void *stream);

/* DLPack 1.x, whose own header declares the struct. Neither call copies the elements. */
struct DLManagedTensorVersioned;
/* The tensor takes `managed` over, and calls its deleter in the end. A failure does not. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_from_dlpack(struct DLManagedTensorVersioned *managed,
                                                           tvmb_tensor **tensor);
/* Retains the tensor until the deleter of `*managed` is called. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tensor_to_dlpack(tvmb_tensor *tensor,
                                                         struct DLManagedTensorVersioned **managed);

/* ---- Executables ---- */

/* A compiled model. It is immutable, and threads may share it. */
typedef struct tvmb_executable tvmb_executable;
typedef struct tvmb_registry tvmb_registry; /* see kernel.h */

typedef struct tvmb_load_options {
    size_t size;
    tvmb_registry *registry; /* retained; NULL for the built-in kernels */
    bool verify_weights;     /* checksum the weights too, which reads the whole file */
} tvmb_load_options;

TVMB_API TVMB_MUST_USE tvmb_status tvmb_executable_load(const char *path,
                                                        const tvmb_load_options *options,
                                                        tvmb_executable **executable);
/* Bytes aligned to 64 are used in place and must outlive the executable; others are copied. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_executable_load_memory(const void *bytes, size_t size,
                                                               const tvmb_load_options *options,
                                                               tvmb_executable **executable);
/* Replaces `path` in one step: a failure leaves an existing file whole. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_executable_save(const tvmb_executable *executable,
                                                        const char *path);
/* The executable lives on until its last VM is freed. */
TVMB_API void tvmb_executable_release(tvmb_executable *executable);

/* An input or output. The executable owns it, and later versions may add fields. */
typedef struct tvmb_parameter {
    const char *name;
    tvmb_dtype dtype;
    int rank;
    int64_t shape[TVMB_MAX_RANK];          /* -1 where the size is not fixed */
    const char *dimensions[TVMB_MAX_RANK]; /* there, its symbol or formula; elsewhere NULL */
    bool mutated;                          /* an input that a successful invoke overwrites */
    bool has_default;                      /* an input that may be left unbound */
    /* Of a cache, the axis that is outermost in memory once it has been fed back; else 0. */
    int outer_axis;
} tvmb_parameter;

/* These return NULL past the last entry, and for a function that does not exist. */
TVMB_API const char *tvmb_executable_function(const tvmb_executable *executable, size_t index);
TVMB_API const tvmb_parameter *tvmb_executable_input(const tvmb_executable *executable,
                                                     const char *function, size_t index);
TVMB_API const tvmb_parameter *tvmb_executable_output(const tvmb_executable *executable,
                                                      const char *function, size_t index);
TVMB_API const char *tvmb_executable_metadata_key(const tvmb_executable *executable, size_t index);
/* The model's value for a metadata key, or NULL. */
TVMB_API const char *tvmb_executable_metadata(const tvmb_executable *executable, const char *key);

/* Lists the ops of the model that have no kernel for a device, and so run on the CPU; NULL past the
 * last. The device need not be present. */
TVMB_API const char *tvmb_executable_cpu_op(const tvmb_executable *executable,
                                            const char *device_name, size_t index);

/* Writes the constants and bytecode as text, which the caller passes to free(). */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_executable_disassemble(const tvmb_executable *executable,
                                                               char **listing);

/* ---- The virtual machine ---- */

/* Runs one executable. It belongs to one thread at a time. */
typedef struct tvmb_vm tvmb_vm;
typedef struct tvmb_tuning tvmb_tuning; /* see kernel.h */

typedef struct tvmb_vm_options {
    size_t size;
    const char *device;        /* "cuda" or "cuda:N"; NULL for "cpu" */
    int threads;               /* 0 for as many as the process may use */
    size_t memory_limit;       /* bytes of tensors and scratch; 0 for no limit */
    double timeout;            /* see tvmb_vm_set_timeout */
    const tvmb_tuning *tuning; /* records to add to the executable's own; copied */

    /* For a GPU. The CPU ignores them. */
    void *stream;    /* see tvmb_vm_set_stream */
    bool allow_tf32; /* f32 products and convolutions may round their operands to 11 bits */
    bool no_graphs;  /* launch every kernel by itself, and never as part of a CUDA graph */
} tvmb_vm_options;

TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_create(tvmb_executable *executable,
                                                  const tvmb_vm_options *options, tvmb_vm **vm);
TVMB_API void tvmb_vm_free(tvmb_vm *vm);

/* Has later invokes put their work on a CUstream of the VM's GPU, after the work so far. It must
 * last until it is replaced or the VM is freed. NULL is a stream of the VM's own, which waits for
 * the legacy default stream and is waited for by it. The CPU ignores it. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_set_stream(tvmb_vm *vm, void *stream);
/* The CUstream in use; NULL on the CPU. */
TVMB_API void *tvmb_vm_stream(const tvmb_vm *vm);
/* Waits until the device has done all of the VM's work. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_synchronize(tvmb_vm *vm);

/* Binds an input until it is replaced. The VM retains the tensor and reads it during each invoke.
 * A scalar input takes any tensor of one element. NULL unbinds. An invoke binds an input that has
 * no tensor to its default, if it has one: the output of that name of "FUNCTION.defaults". */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_set_input(tvmb_vm *vm, const char *function,
                                                     const char *name, tvmb_tensor *tensor);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_set_input_at(tvmb_vm *vm, const char *function,
                                                        size_t index, tvmb_tensor *tensor);

/* Supplies a row-major buffer for an output, until it is replaced. An invoke whose result has
 * another shape fails. NULL goes back to tensors that the VM allocates. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_set_output(tvmb_vm *vm, const char *function,
                                                      const char *name, tvmb_tensor *tensor);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_set_output_at(tvmb_vm *vm, const char *function,
                                                         size_t index, tvmb_tensor *tensor);

/* Runs a function on its bound inputs. A failure clears the outputs and leaves the VM usable. On a
 * GPU it is done with the host's memory when it returns, but may leave work on the VM's stream. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_invoke(tvmb_vm *vm, const char *function);

/* Lends the outputs of the function's last invoke, until its next or a trim. A retained output
 * outlives later calls and the VM, never changes, and may be bound as an input. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_get_outputs(tvmb_vm *vm, const char *function,
                                                       tvmb_tensor *const **outputs, size_t *count);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_get_output(tvmb_vm *vm, const char *function,
                                                      const char *name, tvmb_tensor **output);

/* A model's `callback` node, as it runs. Later versions may add fields. */
typedef struct tvmb_event {
    const char *source;         /* the node's name */
    tvmb_tensor *const *values; /* host copies of its operands, which may be retained */
    size_t count;
} tvmb_event;

/* Is called on the thread of the invoke, and may set the node's result, which starts as 0. An error
 * fails the invoke. It must not free the VM, and cannot invoke it or bind its tensors. */
typedef tvmb_status tvmb_callback(const tvmb_event *event, int64_t *reply, void *state);
/* With NULL, as at first, every such node gives 0. */
TVMB_API void tvmb_vm_set_callback(tvmb_vm *vm, tvmb_callback *callback, void *state);

/* Makes the running invoke fail with TVMB_CANCELLED. Safe from any thread or a signal handler. */
TVMB_API void tvmb_vm_cancel(tvmb_vm *vm);
/* Makes each later invoke fail with TVMB_TIMED_OUT once it has run that long. 0 sets no limit. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_set_timeout(tvmb_vm *vm, double seconds);

/* Is called on the thread of a long invoke, about every 25 ms, perhaps from within a kernel. It may
 * call tvmb_vm_cancel, and do nothing else with the VM. */
typedef void tvmb_heartbeat(void *state);
/* NULL, as at first, removes it. */
TVMB_API void tvmb_vm_set_heartbeat(tvmb_vm *vm, tvmb_heartbeat *heartbeat, void *state);

/* Readies a function for real-time use. It runs it on the bound inputs, of the largest shapes, but
 * writes none of the caller's tensors and calls no callback. The memory stays until a trim. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_prepare(tvmb_vm *vm, const char *function);
/* Gives back the memory that the VM keeps from one invoke to the next, its last outputs too. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_vm_trim(tvmb_vm *vm);

#ifdef __cplusplus
}
#endif

#endif
