/* Tensors from the command line: inline arrays, .npy files and safetensors files. Each lives as
 * long as the invocation. */
#ifndef TVMB_TOOLS_CLI_TENSORS_H
#define TVMB_TOOLS_CLI_TENSORS_H

#include "compiler/frontends/json/safetensors.h"
#include "tools/cli/command.h"

/* Full of zeros. */
tvmb_tensor *make_tensor(invocation *call, tvmb_dtype dtype, int rank, const int64_t *shape);
tvmb_tensor *copy_to_tensor(invocation *call, tvmb_view view);
/* A row-major copy on the host. */
tvmb_view copy_from_tensor(invocation *call, const tvmb_tensor *tensor);

/* Whether the argument is a number or an array, and so no path. */
bool is_inline(const char *argument);
/* Whether the argument is a safetensors file, and if so its tensors. */
bool read_named_tensors(invocation *call, const char *argument, named_tensors *tensors);
/* The value for the input `name`. */
tvmb_view read_tensor_file(invocation *call, const char *path, const char *name);

#endif
