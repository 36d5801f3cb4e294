/* The bytes under an executable, for a binding that sends it elsewhere. */
#ifndef TVMB_VM_CONTENT_H
#define TVMB_VM_CONTENT_H

#include <tvmb/runtime.h>

/* What tvmb_executable_save would write. It lives as long as the executable. */
const void *executable_content(const tvmb_executable *executable, size_t *size);

#endif
