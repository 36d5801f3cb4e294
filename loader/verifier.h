/* The checks that let the interpreter trust an image's code. What depends on sizes or values is
 * left to the instructions themselves. */
#ifndef TVMB_LOADER_VERIFIER_H
#define TVMB_LOADER_VERIFIER_H

#include "loader/image.h"

TVMB_MUST_USE tvmb_status image_verify(const image *content);

/* What the verifier knows of each word of a function's code. */
enum {
    WORD_STARTS_INSTRUCTION = 1,
    WORD_STARTS_BLOCK = 2, /* a jump leads here, or comes just before, or a return does */
};

/* Checks that every path assigns a register before reading it. The code has passed every other
 * check, and `marks` has an entry for each of its words. */
TVMB_MUST_USE tvmb_status verify_assignment(const image_function *function, const uint8_t *marks);

/* How many tensors `return` takes. */
uint32_t function_result_count(const image_function *function);

/* Consumes `status`, and adds the function, offset and name of the instruction at fault. */
TVMB_MUST_USE tvmb_status status_at_instruction(tvmb_status status, const image_function *function,
                                                size_t offset);

#endif
