/* Executables: a verified image, the bytes under it, and its weights on each device. */
#ifndef TVMB_VM_EXECUTABLE_H
#define TVMB_VM_EXECUTABLE_H

#include "loader/image.h"

/* Writes the image and loads the result, exactly as if it had come from a file. */
TVMB_MUST_USE tvmb_status executable_from_image(const image *source, tvmb_registry *registry,
                                                tvmb_executable **executable);

#endif
