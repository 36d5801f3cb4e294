/* An image as text. */
#ifndef TVMB_LOADER_DISASSEMBLER_H
#define TVMB_LOADER_DISASSEMBLER_H

#include "loader/image.h"

/* Lists the constants, the kernels and each function of a verified image. */
void image_disassemble(text *out, const image *content);

/* As in "f32[batch, 3]". */
void parameter_print_type(text *out, const tvmb_parameter *parameter);

#endif
