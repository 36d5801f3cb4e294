/* From a graph to bytecode. */
#ifndef TVMB_COMPILER_CODEGEN_CODEGEN_H
#define TVMB_COMPILER_CODEGEN_CODEGEN_H

#include "compiler/ir/ir.h"
#include "loader/image.h"

/* The image lives in the module's arena. The graph gains the copies that the code makes. */
image generate_image(ir_module *module);

#endif
