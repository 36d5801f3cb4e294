/* The safetensors format: the length of a JSON header, the header, then the tensors' elements. */
#ifndef TVMB_COMPILER_FRONTENDS_JSON_SAFETENSORS_H
#define TVMB_COMPILER_FRONTENDS_JSON_SAFETENSORS_H

#include "compiler/ir/arena.h"
#include "kernels/base/view.h"

typedef struct named_tensor {
    const char *name;
    tvmb_view view; /* row-major */
} named_tensor;

typedef ARRAY(named_tensor) named_tensors;

bool safetensors_detect(byte_span content);
/* The views point into `content`, and may be misaligned. Errors begin with `file_name`. */
named_tensors safetensors_read(arena *memory, byte_span content, const char *file_name);
/* Replaces the file in one step. The names must differ. */
void safetensors_write(arena *memory, const char *path, named_tensors tensors);

#endif
