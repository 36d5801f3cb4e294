/* Elementwise programs on single elements, as integer and float instructions. */
#ifndef TVMB_COMPILER_CODEGEN_SCALARS_H
#define TVMB_COMPILER_CODEGEN_SCALARS_H

#include "compiler/codegen/assembly.h"

/* Whether the instructions can give exactly what the program's kernel would. */
bool is_scalar_program(program body);
/* `registers` has one for each step, and starts with the inputs. Returns the result's. */
reg emit_scalar_program(assembly *code, program body, reg *registers);
reg scalar_constant_register(assembly *code, tvmb_dtype dtype, scalar value);

#endif
