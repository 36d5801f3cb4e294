/* NumPy's .npy and .npz formats. */
#ifndef TVMB_TOOLS_CLI_NPY_H
#define TVMB_TOOLS_CLI_NPY_H

#include "compiler/frontends/json/safetensors.h"

bool npy_detect(byte_span content);
/* Reads versions 1 to 3. The view is in the host's byte order, but may be column-major or
 * misaligned, and may point into `content`. Errors begin with `path`. */
tvmb_view npy_read(arena *memory, byte_span content, const char *path);
/* The arrays of numpy.savez or savez_compressed, in order, each as npy_read gives it. There are
 * none in a zip archive of another kind. If one is named `only`, which may be NULL, it comes alone.
 */
named_tensors npz_read(arena *memory, byte_span content, const char *path, const char *only);
/* Replaces the file in one step. NumPy has no bf16, so that is widened to f32. */
void npy_write(arena *memory, const char *path, const tvmb_view *row_major);
/* NumPy's name, as in "float32". */
const char *npy_dtype_name(tvmb_dtype dtype);

#endif
