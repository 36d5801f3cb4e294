/* Read a model and compile it to an executable. Link with libtvmb-compiler, which includes the
 * runtime. The conventions are those of runtime.h. */
#ifndef TVMB_COMPILER_H
#define TVMB_COMPILER_H

#include <tvmb/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model as a graph. It belongs to one thread at a time. */
typedef struct tvmb_module tvmb_module;

typedef enum tvmb_format {
    TVMB_FORMAT_DETECT = 0, /* from the content */
    TVMB_FORMAT_JSON = 1,
    TVMB_FORMAT_ONNX = 2,
} tvmb_format;

/* Changes one input of the model as it is read. Give one of `shape`, `value` and `literal`. */
typedef struct tvmb_input_override {
    const char *name;
    const char *shape;        /* sizes and symbols, as in "batch,3,224,224" */
    const tvmb_tensor *value; /* makes the input a constant; copied */
    const char *literal;      /* likewise, from JSON such as "[[1, 2]]", in the input's dtype */
} tvmb_input_override;

typedef struct tvmb_import_options {
    size_t size;
    tvmb_format format;
    tvmb_registry *registry; /* the kernels that fold constants; NULL for the built-in ones */
    const char *directory;   /* where external weights lie; NULL for beside the model's file */
    const tvmb_input_override *overrides;
    size_t override_count;
} tvmb_import_options;

/* The files are mapped: do not write into them while this module, or one made from it, lives. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_load(const char *path,
                                                    const tvmb_import_options *options,
                                                    tvmb_module **module);
/* The bytes are copied. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_load_memory(const void *bytes, size_t size,
                                                           const tvmb_import_options *options,
                                                           tvmb_module **module);
TVMB_API void tvmb_module_release(tvmb_module *module);

/* Writes the JSON form. Large weights go to a .safetensors file beside it. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_save(const tvmb_module *module, const char *path);
/* Writes the readable form, which the caller passes to free(). */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_print(const tvmb_module *module, char **text);
/* The dtype that a value must have to be bound to an input; 0 if there is no such input. */
TVMB_API tvmb_dtype tvmb_module_input_dtype(const tvmb_module *module, const char *function,
                                            const char *input);
/* Makes a module in which one input of `function` is a constant. The value is copied. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_bind(const tvmb_module *module, const char *function,
                                                    const char *input, const tvmb_tensor *value,
                                                    tvmb_module **bound);
/* Whether two modules hold the same graphs, whatever their values and symbols are called. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_equal(const tvmb_module *left,
                                                     const tvmb_module *right, bool *equal);

typedef enum tvmb_optimization {
    TVMB_OPTIMIZE_DEFAULT = 0, /* the same as TVMB_OPTIMIZE_FULL */
    TVMB_OPTIMIZE_NONE = 1,    /* -O0: only what code generation needs */
    TVMB_OPTIMIZE_BASIC = 2,   /* -O1: folding, simplification and packing, but no fusion */
    TVMB_OPTIMIZE_FULL = 3,    /* -O2 */
} tvmb_optimization;

typedef struct tvmb_compile_options {
    size_t size;
    tvmb_optimization optimization;
} tvmb_compile_options;

/* Makes the module that tvmb_compile would generate code from. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_optimize(const tvmb_module *module,
                                                        const tvmb_compile_options *options,
                                                        tvmb_module **optimized);
/* The executable uses the module's registry, and does not need the module. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_compile(const tvmb_module *module,
                                                const tvmb_compile_options *options,
                                                tvmb_executable **executable);

#ifdef __cplusplus
}
#endif

#endif
