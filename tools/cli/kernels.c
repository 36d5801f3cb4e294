/* `tvmb kernels`: lists the implementations of each op, and which of them this machine can run. */
#include "tools/cli/command.h"

#include <string.h>
#include <tvmb/kernel.h>

static const char *const isa_names[] = {
    [TVMB_ISA_PORTABLE] = "portable",
    [TVMB_ISA_AVX2] = "avx2",
    [TVMB_ISA_AVX512] = "avx512",
};

static void print_row(invocation *call, const tvmb_implementation *row, bool available,
                      size_t position)
{
    const char *device = row->device ? row->device : "cpu";
    if (flag_value(call, &json_flag)) {
        text_append(&call->out,
                    "%s\n  {\"op\": \"%s\", \"name\": \"%s\", \"device\": \"%s\", \"isa\": \"%s\", "
                    "\"priority\": %d, \"available\": %s}",
                    position ? "," : "{\"kernels\": [", row->op, row->name, device,
                    isa_names[row->isa], row->priority, available ? "true" : "false");
        return;
    }
    if (position == 0)
        text_append(&call->out, "%-11s %-28s %-7s %-9s %8s  %s\n", "op", "implementation", "device",
                    "isa", "priority", "available");
    text_append(&call->out, "%-11s %-28s %-7s %-9s %8d  %s\n", row->op, row->name, device,
                isa_names[row->isa], row->priority, available ? "yes" : "no");
}

static void release_registry(void *registry)
{
    tvmb_registry_release(registry);
}

static void list_kernels(invocation *call)
{
    tvmb_registry *registry;
    arena_check(&call->memory, tvmb_registry_create(&registry));
    arena_defer(&call->memory, release_registry, registry);

    size_t listed = 0;
    const tvmb_implementation *row;
    for (size_t i = 0; (row = tvmb_registry_implementation(registry, i)); i++) {
        if (!call->operand || strcmp(row->op, call->operand) == 0)
            print_row(call, row, tvmb_registry_is_available(registry, row), listed++);
    }
    if (call->operand && !listed)
        fail(call, "there is no op %s; `tvmb kernels` lists them all",
             quoted(&call->memory, call->operand));
    if (flag_value(call, &json_flag))
        text_append(&call->out, "\n]}\n");
}

const subcommand kernels_command = {
    .name = "kernels",
    .operand = "[OP]",
    .summary = "List the implementations of each op",
    .details = "A call takes the available implementation of highest priority that supports its "
               "operands.\nTVMB_ISA in the environment caps the instruction set.\n\n"
               "  TVMB_ISA=avx2 tvmb kernels matmul\n",
    .flags = (const flag *const[]){&json_flag, &help_flag, NULL},
    .run = list_kernels,
};
