/* The order of the passes, and the level at which each starts to run. */
#include "compiler/passes/passes.h"

typedef struct pass {
    tvmb_optimization level;
    void (*run)(ir_module *module);
} pass;

/* clang-format off */
static const pass pipeline[] = {
    {TVMB_OPTIMIZE_NONE,  tidy},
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
