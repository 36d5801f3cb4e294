/* Knows the files that people pass by mistake by their first bytes, so that a message can say what
 * one is and what to do. */
#ifndef TVMB_KERNELS_BASE_MAGIC_H
#define TVMB_KERNELS_BASE_MAGIC_H

#include "kernels/base/file.h"

bool magic_at(byte_span content, size_t offset, const char *bytes);
/* Fails if the content is empty or of a well-known kind, so a caller tries its own formats first.
 * No ONNX model and no UTF-8 text of a model is taken for one. `wanted` is as in "a model". */
TVMB_MUST_USE tvmb_status magic_refuse(byte_span content, const char *wanted);

#endif
