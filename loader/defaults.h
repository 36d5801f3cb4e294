/* The function "NAME.defaults" gives, as its outputs, values for the inputs of "NAME". */
#ifndef TVMB_LOADER_DEFAULTS_H
#define TVMB_LOADER_DEFAULTS_H

#include "loader/image.h"

/* The function that gives the defaults of another, or NULL. */
const image_function *image_find_defaults(const image *content, const image_function *function);
/* Sets `has_default`, in an image whose parameters are the caller's to write. */
TVMB_MUST_USE tvmb_status image_mark_defaults(image *content);

#endif
