/* `tvmb passes`: lists the optimiser's passes. */
#include "tools/cli/command.h"

#include <tvmb/compiler.h>

static void list_passes(invocation *call)
{
    bool as_json = flag_value(call, &json_flag);
    const tvmb_pass *pass;
    for (size_t i = 0; (pass = tvmb_compiler_pass(i)); i++) {
        int level = (int)pass->level - TVMB_OPTIMIZE_NONE;
        if (as_json)
            text_append(&call->out, "%s\n  {\"name\": \"%s\", \"level\": %d, \"description\": %s}",
                        i ? "," : "{\"passes\": [", pass->name, level,
                        quoted(&call->memory, pass->description));
        else
            text_append(&call->out, "%-24s -O%d  %s\n", pass->name, level, pass->description);
    }
    text_append(&call->out, "%s", as_json ? "\n]}\n" : "");
}

const subcommand passes_command = {
    .name = "passes",
    .operand = "",
    .summary = "List the optimiser's passes",
    .details = "Each is shown with the lowest level at which it runs. `tvmb compile` takes their "
               "names:\n\n"
               "  tvmb compile model.onnx --pass combine-parallel-matmul --emit text\n",
    .flags = (const flag *const[]){&json_flag, &help_flag, NULL},
    .run = list_passes,
};
