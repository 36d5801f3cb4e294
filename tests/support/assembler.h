/* Assembles a one-function image, "main", from text. Depend on `assembler`.
 *
 *     input x f32[n, 3];  mutated state f32[3];  output y f32[n, 3];
 *     again:  dimension n, x, 0;  allocate y, f32, [n, 3];  call add, [x, x], [y], [], "source";
 *
 * A register is any name, a number is a constant register, and #5 is the raw word 5.
 *
 * The tensor constants are `three` (f32[] 3), `ramp` (f32[6] 0 to 5) and `packed` (f32[2, 3] 0 to
 * 5, in panels). The kernels are `add`, `subtract`, `multiply`, `negate`, `sum` (over axes 0 and 1)
 * and `matmul` on f32, `iota` of i64, and `gather` of rows. */
#ifndef TVMB_TESTS_SUPPORT_ASSEMBLER_H
#define TVMB_TESTS_SUPPORT_ASSEMBLER_H

#include "loader/image.h"

/* Both point into static memory, which a test may change, until the next assembly. */
typedef struct assembly {
    image *content;
    image_function *function;
} assembly;

assembly assemble(const char *source);

#endif
