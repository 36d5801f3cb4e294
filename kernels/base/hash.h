/* xxHash, used as a header so that the libraries need not link it. */
#ifndef TVMB_KERNELS_BASE_HASH_H
#define TVMB_KERNELS_BASE_HASH_H

/* Shown the bodies, the static analyser reports paths that xxHash's own contracts rule out. */
#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#endif
