/* Executables: a verified image, the bytes under it, and its weights on each device. */
#ifndef TVMB_VM_EXECUTABLE_H
#define TVMB_VM_EXECUTABLE_H

#include "kernels/base/device.h"
#include "loader/image.h"
#include "vm/pool.h"

/* Writes the image and loads the result, exactly as if it had come from a file. */
TVMB_MUST_USE tvmb_status executable_from_image(const image *source, tvmb_registry *registry,
                                                tvmb_executable **executable);

tvmb_executable *executable_retain(tvmb_executable *executable);
const image *executable_image(const tvmb_executable *executable);
const tvmb_registry *executable_registry(const tvmb_executable *executable);
/* NULL if there is none of that name. */
const image_function *executable_find_function(const tvmb_executable *executable, const char *name);

/* A constant as it lies on a device. The first call for a device uploads all the weights. */
TVMB_MUST_USE tvmb_status executable_constant(tvmb_executable *executable, uint32_t index,
                                              const device *home, tvmb_view *constant);
/* The row-major elements of a packed constant, made when first asked for, and charged to `payer`.
 */
TVMB_MUST_USE tvmb_status executable_unpacked(tvmb_executable *executable, const tvmb_view *packed,
                                              memory_pool *payer, void **data);

#endif
