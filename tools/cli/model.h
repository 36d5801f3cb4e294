/* Reading the model that a subcommand's operand names. */
#ifndef TVMB_TOOLS_CLI_MODEL_H
#define TVMB_TOOLS_CLI_MODEL_H

#include "tools/cli/command.h"

#include <tvmb/compiler.h>

/* Each lives as long as the invocation. `options` may be NULL. */
const tvmb_module *keep_module(invocation *call, tvmb_module *module);
const tvmb_module *read_model(invocation *call, tvmb_import_options import);
tvmb_executable *compile_model(invocation *call, const tvmb_module *module,
                               const tvmb_compile_options *options);
tvmb_executable *load_executable(invocation *call, bool verify_weights);

/* ---- PyTorch's .pt2 files: pytorch.c ---- */

/* By its name alone: PyTorch unpickles the file, which one that passes for ONNX must not cause. */
bool is_exported_program(const char *path);
/* The caller releases the module. */
tvmb_module *read_exported_program(invocation *call, tvmb_import_options import);

#endif
