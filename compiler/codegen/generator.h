/* The state of code generation, and the operands that instructions are made of. */
#ifndef TVMB_COMPILER_CODEGEN_GENERATOR_H
#define TVMB_COMPILER_CODEGEN_GENERATOR_H

#include "compiler/codegen/assembly.h"
#include "compiler/codegen/placement.h"

/* What all of a module's functions share, each entry once. */
typedef struct pools {
    arena *memory;
    ARRAY(tvmb_view) constants;
    ARRAY(image_kernel) kernels;
    ARRAY(const char *) strings;
    table constant_numbers, kernel_numbers, string_numbers;
} pools;

uint32_t pool_constant(pools *shared, const ir_value *constant);
/* The dims among the attributes must be zero. */
uint32_t pool_kernel(pools *shared, const op_info *op, const void *attributes);
uint32_t pool_string(pools *shared, const char *string);

typedef struct generator {
    ir_module *module;
    pools *shared;
    placements *places;
    assembly code;
    table dim_registers;
} generator;

/* An instruction with lists among its operands, as it is put together. */
typedef ARRAY(uint32_t) word_list;

void push_word(generator *g, word_list *words, uint32_t word);
/* These push a count, then the registers. */
void push_dims(generator *g, word_list *words, const dim *dims, int count);
void push_tensors(generator *g, word_list *words, ir_value *const *values, int count);

/* Each of these makes its register on first use, in the outermost region that can. */
reg dim_register(generator *g, dim value);
reg tensor_register(generator *g, const ir_value *value); /* or list */
reg scalar_register(generator *g, const ir_value *value);
/* Of an element of a row-major tensor. */
reg element_register(generator *g, const ir_value *value, int64_t index);

void bind_symbol_register(generator *g, dim symbol, reg holder);
/* Says that the value is now in `holder`, and reads the symbols that it binds. */
void define_value(generator *g, const ir_value *value, reg holder);
/* A register of the kind that the value's home calls for. */
reg register_for(generator *g, const ir_value *value);

/* Gives the function's caches their outer axes in its signature, and makes its parameters and
 * results the tensors that registers then hold. It comes before values are placed. */
void turn_caches(generator *g, ir_function *function, tvmb_parameter *inputs,
                 tvmb_parameter *outputs);

/* A view of another tensor register's storage. */
reg emit_view(generator *g, int depth, reg base, const tensor_type *type,
              const ir_strides *strides);
void emit_region(generator *g, const ir_region *region);
void emit_if(generator *g, const ir_node *node);
void emit_while(generator *g, const ir_node *node);
void emit_call(generator *g, const ir_node *node);

#endif
