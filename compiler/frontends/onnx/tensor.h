/* ONNX's element types, and the many ways in which it stores a tensor. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_TENSOR_H
#define TVMB_COMPILER_FRONTENDS_ONNX_TENSOR_H

#include "compiler/frontends/frontend.h"
#include "compiler/frontends/onnx/model.h"

/* The dtype of a TensorProto.DataType. The others are refused by name, as the type of `owner`. */
tvmb_dtype onnx_element_dtype(arena *memory, int64_t element_type, const char *owner);

/* Finds the constant's type and elements. Raw and external data stay where they are mapped. */
void onnx_decode(import_job *job, onnx_constant *constant);

#endif
