/* A thread's floating-point control register. Pool workers take on their caller's. */
#ifndef TVMB_KERNELS_BASE_FLOAT_MODE_H
#define TVMB_KERNELS_BASE_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t float_mode;

#if defined(__x86_64__)
#define FLOAT_MODE_FLUSH 0x8040U /* MXCSR's flush-to-zero and denormals-are-zero bits */
#elif defined(__aarch64__)
#define FLOAT_MODE_FLUSH (1U << 24) /* FPCR.FZ */
#else
#define FLOAT_MODE_FLUSH 0U
#endif

static inline float_mode float_mode_get(void)
{
    float_mode mode = 0;
#if defined(__x86_64__)
    mode = __builtin_ia32_stmxcsr();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static inline void float_mode_set(float_mode mode)
{
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}

/* Makes denormals, which can be a hundred times slower, count as zero. Gives the mode to restore.
 */
static inline float_mode float_mode_flush_denormals(void)
{
    float_mode before = float_mode_get();
    float_mode_set(before | FLOAT_MODE_FLUSH);
    return before;
}

#endif
