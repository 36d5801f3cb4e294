/* Tensors from the command line: inline arrays, and .npy, .npz and safetensors files. Each
 * lives as long as the invocation. */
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
/* Every tensor in a file. The one in a .npy file has NULL for a name. */
named_tensors read_tensors(invocation *call, const char *path);
/* The value for the input `name`. */
tvmb_view read_tensor_file(invocation *call, const char *path, const char *name);

#endif
