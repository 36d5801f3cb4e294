/* The map kernel, which instruction sets share but for their loops. Its plan is a `mapping`. */
#ifndef TVMB_KERNELS_CPU_MAP_H
#define TVMB_KERNELS_CPU_MAP_H

#include "kernels/cpu/evaluate.h"

void map_plan(mapping *plan, const tvmb_call *call, loop_finder *find_loop);
tvmb_status map_run(const tvmb_call *call, const void *plan, tvmb_context *context);

#endif
