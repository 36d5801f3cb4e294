/* Tensor elements as JSON, read and written so that every bit survives. */
#ifndef TVMB_COMPILER_FRONTENDS_JSON_ELEMENTS_H
#define TVMB_COMPILER_FRONTENDS_JSON_ELEMENTS_H

#include "compiler/frontends/json/field.h"
#include "kernels/base/dtype.h"
#include "kernels/base/text.h"
#include "kernels/base/view.h"

/* One element, or nested arrays of them, as a row-major tensor in the arena. */
tvmb_view elements_read(const field *value, tvmb_dtype dtype);
/* The same from text, as the value of the model's input of this name. */
tvmb_view elements_parse(arena *memory, const char *literal, tvmb_dtype dtype, const char *input);
scalar element_read(const field *value, tvmb_dtype dtype);
/* A row-major view with this array of sizes as its shape, and no data yet. */
tvmb_view elements_read_shape(const field *shape, tvmb_dtype dtype);

/* Floats get the fewest digits that read back as the same element. */
void element_write(text *out, tvmb_dtype dtype, const void *elements, int64_t index);

#endif
