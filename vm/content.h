/* The bytes under an executable, for the tools that measure it or send it elsewhere. */
#ifndef TVMB_VM_CONTENT_H
#define TVMB_VM_CONTENT_H

#include "kernels/base/file.h"

/* What tvmb_executable_save would write. It lives as long as the executable. */
byte_span executable_content(const tvmb_executable *executable);

#endif
