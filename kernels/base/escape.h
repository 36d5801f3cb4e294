/* Text that cannot break a line, steer a terminal or reorder what stands round it. */
#ifndef TVMB_KERNELS_BASE_ESCAPE_H
#define TVMB_KERNELS_BASE_ESCAPE_H

#include "kernels/base/text.h"

bool is_printable(const char *string);
/* With JSON's escapes for what is not printable. Quotes and backslashes stay as they are, so
 * escaping twice changes nothing. */
void text_append_escaped(text *out, const char *string);

#endif
