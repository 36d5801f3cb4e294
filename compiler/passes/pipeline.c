/* The order of the passes, and the level at which each starts to run. */
#include "compiler/passes/passes.h"

typedef struct pass {
    tvmb_optimization level;
    void (*run)(ir_module *module);
} pass;

/* clang-format off */
static const pass pipeline[] = {
    {TVMB_OPTIMIZE_NONE,  tidy},
    {TVMB_OPTIMIZE_BASIC, simplify_control},
    {TVMB_OPTIMIZE_BASIC, simplify},
    {TVMB_OPTIMIZE_BASIC, fold_weights},
    {TVMB_OPTIMIZE_BASIC, sink_transposes},
    {TVMB_OPTIMIZE_BASIC, simplify},
    {TVMB_OPTIMIZE_BASIC, tidy},
    {TVMB_OPTIMIZE_FULL,  recognize_activations}, /* before their constants go into weights */
    {TVMB_OPTIMIZE_FULL,  recognize_norms},
    {TVMB_OPTIMIZE_FULL,  recognize_attention},
    {TVMB_OPTIMIZE_BASIC, fold_into_products},
    {TVMB_OPTIMIZE_NONE,  grow_along_first_axis},
    {TVMB_OPTIMIZE_BASIC, simplify},
    {TVMB_OPTIMIZE_FULL,  tidy}, /* each layer's attention has made the same mask */
    {TVMB_OPTIMIZE_BASIC, hoist_invariants}, /* before fusion ties invariants to what varies */
    {TVMB_OPTIMIZE_FULL,  fuse},
    {TVMB_OPTIMIZE_FULL,  combine_parallel_matmul},
    {TVMB_OPTIMIZE_FULL,  use_winograd},
    {TVMB_OPTIMIZE_BASIC, pack_weights},
    {TVMB_OPTIMIZE_BASIC, tidy},
};
/* clang-format on */

void optimize(ir_module *module, tvmb_optimization level)
{
    if (level == TVMB_OPTIMIZE_DEFAULT)
        level = TVMB_OPTIMIZE_FULL;
    for (size_t i = 0; i < COUNT_OF(pipeline); i++) {
        if (pipeline[i].level <= level)
            pipeline[i].run(module);
    }
}
