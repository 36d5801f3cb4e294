/* Read a model and compile it to an executable. Link with libtvmb-compiler, which includes the
 * runtime. The conventions are those of runtime.h. */
#ifndef TVMB_COMPILER_H
#define TVMB_COMPILER_H

#include <tvmb/kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model as a graph. It belongs to one thread at a time. */
typedef struct tvmb_module tvmb_module;

typedef enum tvmb_format {
    TVMB_FORMAT_DETECT = 0, /* from the content */
    TVMB_FORMAT_JSON = 1,
    TVMB_FORMAT_ONNX = 2,
    TVMB_FORMAT_STABLEHLO = 3, /* as MLIR text */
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
    tvmb_registry *registry; /* its ops, and the kernels that fold; NULL for the built-in */
    const char *directory;   /* where external weights lie; NULL for beside the model's file */
    const tvmb_input_override *overrides;
    size_t override_count;
    /* The names of values in the model, which "main" then returns in place of its own outputs. */
    const char *const *outputs;
    size_t output_count;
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
/* NULL if there is no such input. The name lives as long as the module. */
TVMB_API const char *tvmb_module_input_name(const tvmb_module *module, const char *function,
                                            size_t index);
/* The dtype that a value must have to be bound to an input; 0 if there is no such input. */
TVMB_API tvmb_dtype tvmb_module_input_dtype(const tvmb_module *module, const char *function,
                                            const char *input);

typedef struct tvmb_binding {
    const char *name;
    const tvmb_tensor *value;
} tvmb_binding;

/* Makes a module in which these inputs of `function` are constants. The values are copied. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_bind(const tvmb_module *module, const char *function,
                                                    const tvmb_binding *bindings, size_t count,
                                                    tvmb_module **bound);
/* Whether two modules hold the same graphs, whatever their values and symbols are called. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_equal(const tvmb_module *left,
                                                     const tvmb_module *right, bool *equal);
/* Equal modules have equal hashes. `with_names` adds what else a caller of the compiled model can
 * see: the names of inputs, outputs and sizes, the metadata, and the messages of checks. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_hash(const tvmb_module *module, bool with_names,
                                                    uint64_t *hash);

/* ---- Compiling ---- */

typedef enum tvmb_optimization {
    TVMB_OPTIMIZE_DEFAULT = 0, /* the same as TVMB_OPTIMIZE_FULL */
    TVMB_OPTIMIZE_NONE = 1,    /* -O0: only what code generation needs */
    TVMB_OPTIMIZE_BASIC = 2,   /* -O1: folding, simplification and packing, but no fusion */
    TVMB_OPTIMIZE_FULL = 3,    /* -O2 */
} tvmb_optimization;

/* How the weights of products, convolutions and embeddings are stored. */
typedef enum tvmb_weights {
    TVMB_WEIGHTS_AS_GIVEN = 0,
    TVMB_WEIGHTS_F16 = 1,
    TVMB_WEIGHTS_BF16 = 2,
    TVMB_WEIGHTS_INT8 = 3,
    TVMB_WEIGHTS_INT4 = 4, /* embeddings and the output head keep 8 bits */
} tvmb_weights;

/* The library owns it, and later versions may add fields. */
typedef struct tvmb_pass {
    const char *name;
    const char *description;
    tvmb_optimization level; /* the lowest at which it runs */
} tvmb_pass;

/* Lists the passes; NULL past the last. */
TVMB_API const tvmb_pass *tvmb_compiler_pass(size_t index);

/* A matrix product, whose right operand is `depth` by `width`. A size that is not fixed is -1. */
typedef struct tvmb_product {
    const char *source;
    int64_t depth;
    int64_t width;
} tvmb_product;

typedef struct tvmb_compile_options {
    size_t size;
    tvmb_optimization optimization;
    /* Lists of names, which end with NULL. */
    const char *const *passes; /* to run in this order, in place of the level's */
    const char *const *disabled_passes;

    /* Is lent the graph after each pass, to print or save. An error stops the compilation. */
    tvmb_status (*after_pass)(const char *pass, const tvmb_module *module, void *state);
    /* Can veto each group that combine-parallel-matmul would make one product of. */
    bool (*may_combine)(const tvmb_product *products, size_t count, void *state);
    void *state;

    const tvmb_tuning *tuning; /* records for the executable to carry */
    tvmb_weights weights;      /* any but the first needs the pass narrow-weights */
} tvmb_compile_options;

/* Makes the module that tvmb_compile would generate code from. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_module_optimize(const tvmb_module *module,
                                                        const tvmb_compile_options *options,
                                                        tvmb_module **optimized);
/* The executable uses the module's registry, and does not need the module. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_compile(const tvmb_module *module,
                                                const tvmb_compile_options *options,
                                                tvmb_executable **executable);

/* Adds the records of a file, or none if it is damaged. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tuning_load(tvmb_tuning *tuning, const char *path);
/* Adds the records to a file, which is made if need be. A damaged one is refused. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_tuning_append(const tvmb_tuning *tuning, const char *path);

/* ---- Building a module ----
 *
 * A builder makes the graphs of the JSON form, a node at a time, and belongs to one thread at a
 * time. It types and folds each node as it comes. A call that fails adds no node. */

typedef struct tvmb_builder tvmb_builder;

/* A tensor or a list of tensors. Like a symbol, it is valid until the region or function that made
 * it ends. */
typedef int64_t tvmb_value;

/* Arrays that the builder gives out live as long as it does. */
typedef struct tvmb_values {
    const tvmb_value *at;
    size_t count;
} tvmb_values;

typedef struct tvmb_value_type {
    tvmb_dtype dtype;
    int rank;              /* of a list's items, or -1 if it has never held one */
    const tvmb_dim *shape; /* NULL for a list */
    bool is_list;
} tvmb_value_type;

/* The registry has the ops, and the kernels that fold constants; NULL gives the built-in ones. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_create(tvmb_registry *registry,
                                                       tvmb_builder **builder);
/* After this the builder can only be freed. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_finish(tvmb_builder *builder, tvmb_module **module);
TVMB_API void tvmb_builder_free(tvmb_builder *builder);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_metadata(tvmb_builder *builder, const char *key,
                                                         const char *value);

/* Begins a function, and ends the one before. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_function(tvmb_builder *builder, const char *name);
/* A new size, for the shapes of inputs. A name that is taken gets a suffix. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_symbol(tvmb_builder *builder, const char *name,
                                                       tvmb_dim *symbol);
/* Each size is a number or a symbol. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_input(tvmb_builder *builder, const char *name,
                                                      const tvmb_value_type *type,
                                                      tvmb_value *value);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_output(tvmb_builder *builder, const char *name,
                                                       tvmb_value value);
/* A call that succeeds writes the value over this input. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_update(tvmb_builder *builder, const char *input,
                                                       tvmb_value value);

/* Names the nodes that follow, in errors and profiles. NULL leaves them nameless. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_source(tvmb_builder *builder, const char *source);
/* The elements are copied. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_constant(tvmb_builder *builder,
                                                         const tvmb_tensor *tensor,
                                                         tvmb_value *value);
/* Any op of the JSON form that has no call of its own here. `attributes` ends with a NULL name, or
 * is NULL. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_op(tvmb_builder *builder, const char *op,
                                                   tvmb_values inputs,
                                                   const tvmb_attribute *attributes,
                                                   tvmb_values *outputs);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_type(const tvmb_builder *builder, tvmb_value value,
                                                     tvmb_value_type *type);

/* A formula of the JSON form in which a, b, c and so on are the operands, as in "min(a + 1, b)". */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_formula(tvmb_builder *builder, const char *formula,
                                                        const tvmb_dim *operands, size_t count,
                                                        tvmb_dim *result);
/* The one element of an integer or bool tensor, checked to lie from `low` to `high`; or the length
 * of a list. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_read(tvmb_builder *builder, tvmb_value value,
                                                     int64_t low, int64_t high, tvmb_dim *result);
/* Makes a run fail with the message unless the relation holds. If every run would, this call does.
 */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_check(tvmb_builder *builder, tvmb_relation relation,
                                                      tvmb_dim left, tvmb_dim right,
                                                      const char *message);

/* Builds a branch or a loop's body, which may use outer values, and yields its results. */
typedef tvmb_status tvmb_region(tvmb_builder *builder, tvmb_values parameters, void *state);
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_yield(tvmb_builder *builder, tvmb_values results);

/* If the condition is known, only its branch is built. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_if(tvmb_builder *builder, tvmb_value condition,
                                                   tvmb_region *if_true, tvmb_region *if_false,
                                                   void *state, tvmb_values *outputs);
/* The body yields whether another trip follows, the values that it would start with, and any
 * tensors to stack. The outputs are the last carried values, then the stacks. Where a trip changes
 * a size, the body is built again with a symbol for it. */
TVMB_API TVMB_MUST_USE tvmb_status tvmb_builder_while(tvmb_builder *builder, tvmb_value condition,
                                                      tvmb_values initial, tvmb_region *body,
                                                      void *state, tvmb_values *outputs);

#ifdef __cplusplus
}
#endif

#endif
