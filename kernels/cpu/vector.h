/* The implementations under vector/, which is compiled once per instruction set. */
#ifndef TVMB_KERNELS_CPU_VECTOR_H
#define TVMB_KERNELS_CPU_VECTOR_H

#include <tvmb/kernel.h>

/* The plain reference kernels have priority 0. A wider instruction set ranks higher, and leaves
 * room for a special case to rank a few steps above its general kernel. */
#define VECTOR_PRIORITY(isa) (10 + 10 * (int)(isa))

/* Each table is ended by NULL. */
extern const tvmb_implementation *const vector_implementations_simd128[];
#if defined(__x86_64__)
extern const tvmb_implementation *const vector_implementations_avx2[];
extern const tvmb_implementation *const vector_implementations_avx512[];
#endif

#endif
