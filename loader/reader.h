/* Reading a .tvmb file, which may be hostile, into a verified image. */
#ifndef TVMB_LOADER_READER_H
#define TVMB_LOADER_READER_H

#include "loader/image.h"

/* The constants point into `weights`, which is part of the file. All else is a private copy, so a
 * file that changes under its mapping can alter values but not what was verified. */
typedef struct loaded_image {
    image content;
    byte_span weights;
    struct image_chunk *chunks;
} loaded_image;

/* The file is aligned to TENSOR_ALIGNMENT. The registry has the ops, and must outlive the image. A
 * failure leaves nothing to free. */
TVMB_MUST_USE tvmb_status image_read(byte_span file, const tvmb_registry *registry,
                                     bool verify_weights, loaded_image *loaded);
void image_free(loaded_image *loaded);

#endif
