/* `tvmb kernels`: lists the implementations of each op, and which of them this machine can run. */
#include "kernels/registry/builtin.h"
#include "tools/cli/command.h"

#include <stdlib.h>
#include <string.h>
#include <tvmb/kernel.h>

static void print_row(invocation *call, const tvmb_implementation *row, bool available,
                      size_t position)
{
    const char *device = row->device ? row->device : "cpu";
    if (flag_value(call, &json_flag)) {
        text_append(&call->out,
                    "%s\n  {\"op\": %s, \"name\": %s, \"device\": %s, \"isa\": \"%s\", "
                    "\"priority\": %d, \"available\": %s}",
                    position ? "," : "{\"kernels\": [", quoted(&call->memory, row->op),
                    quoted(&call->memory, row->name), quoted(&call->memory, device),
                    isa_names[row->isa], row->priority, available ? "true" : "false");
        return;
    }
    if (position == 0)
        text_append(&call->out, "%-13s %-28s %-7s %-9s %8s  %s\n", "op", "implementation", "device",
                    "isa", "priority", "available");
    text_append(&call->out, "%-13s %-28s %-7s %-9s %8d  %s\n", row->op, row->name, device,
                isa_names[row->isa], row->priority, available ? "yes" : "no");
}

static const flag operand_flag = {"--operand", 0, "DTYPE:SIZES",
                                  "list only those that take these operands"};
static const flag attribute_flag = {"--attribute", 0, "NAME=VALUE",
                                    "and these: integers, a real or a word"};

typedef ARRAY(int64_t) integers;

static integers parse_integers(invocation *call, const flag *owner, const char *list, int64_t least)
{
    integers parsed = {0};
    for (; *list; list += *list == ',') {
        int length = (int)strcspn(list, ",");
        const char *digits = arena_format(&call->memory, "%.*s", length, list);
        ARRAY_PUSH(&call->memory, parsed, parse_integer(call, owner, digits, least, INT64_MAX));
        list += length;
    }
    return parsed;
}

static tvmb_type parse_operand(invocation *call, const char *written)
{
    size_t length = strcspn(written, ":");
    integers sizes = parse_integers(call, &operand_flag, written + length + !!written[length], 0);
    for (tvmb_type type = {TVMB_BOOL, (int)sizes.count}; tvmb_dtype_name(type.dtype);
         type.dtype++) {
        const char *name = tvmb_dtype_name(type.dtype);
        if (strncmp(written, name, length) != 0 || name[length] || sizes.count > TVMB_MAX_RANK)
            continue;
        for (int axis = 0; axis < type.rank; axis++)
            type.shape[axis] = sizes.at[axis];
        return type;
    }
    fail_usage(call, "--operand needs a type such as f32:128,384, not %s",
               quoted(&call->memory, written));
}

static tvmb_attribute parse_attribute(invocation *call, const char *written)
{
    tvmb_attribute attribute = {0};
    const char *value = split_assignment(call, &attribute_flag, written, &attribute.name);
    char *end;
    double real = strtod(value, &end);
    if (!value[strspn(value, "-0123456789,")]) {
        integers list = parse_integers(call, &attribute_flag, value, INT64_MIN);
        return (tvmb_attribute){attribute.name, list.at, list.count};
    }
    return *end ? (tvmb_attribute){attribute.name, .word = value}
                : (tvmb_attribute){attribute.name, .real = real};
}

static size_t list_candidates(invocation *call, const tvmb_registry *registry)
{
    ARRAY(tvmb_type) types = {0};
    ARRAY(tvmb_attribute) attributes = {0};
    for (const flag_use *use = call->flags.at; use < call->flags.at + call->flags.count; use++) {
        if (use->flag == &operand_flag)
            ARRAY_PUSH(&call->memory, types, parse_operand(call, use->value));
        if (use->flag == &attribute_flag)
            ARRAY_PUSH(&call->memory, attributes, parse_attribute(call, use->value));
    }
    ARRAY_PUSH(&call->memory, attributes, (tvmb_attribute){0});
    if (!call->operand)
        fail_usage(call, "--operand and --attribute need an OP");

    tvmb_workload workload = {sizeof workload, call->operand, attributes.at, types.at,
                              (int)types.count};
    for (size_t listed = 0;; listed++) {
        const tvmb_implementation *row;
        arena_check(&call->memory, tvmb_registry_candidate(registry, &workload, listed, &row));
        if (!row)
            return listed;
        print_row(call, row, true, listed);
    }
}

static size_t list_all(invocation *call, const tvmb_registry *registry)
{
    size_t listed = 0;
    const char *wanted = call->operand;
    misspelling word = {wanted};
    const tvmb_implementation *row;
    for (size_t i = 0; (row = tvmb_registry_implementation(registry, i)); i++) {
        size_t length = wanted ? strlen(wanted) : 0;
        if (!wanted || (strncmp(row->op, wanted, length) == 0 && strchr("@", row->op[length])))
            print_row(call, row, tvmb_registry_is_available(registry, row), listed++);
        misspelling_compare(&word, row->op);
    }
    if (!listed)
        fail(call, "there is no op %s; `tvmb kernels` lists them all", misspelt(call, &word));
    return listed;
}

static void list_kernels(invocation *call)
{
    const tvmb_registry *registry = make_registry(call);
    bool has_call = flag_value(call, &operand_flag) || flag_value(call, &attribute_flag);
    if (!(has_call ? list_candidates(call, registry) : list_all(call, registry)))
        fail(call, "no implementation would run that call");
    if (flag_value(call, &json_flag))
        text_append(&call->out, "\n]}\n");
}

const subcommand kernels_command = {
    .name = "kernels",
    .operand = "[OP]",
    .summary = "List the implementations of each op",
    .details = "A call takes the available implementation of highest priority that supports its "
               "operands.\nTVMB_ISA in the environment caps the instruction set.\n\n"
               "  tvmb kernels matmul --operand f32:128,384 --operand f32:384,1536\n"
               "  tvmb kernels conv --operand f32:1,56,56,64 --operand f32:3,3,64,64 \\\n"
               "    --attribute strides=1,1 --attribute dilations=1,1 --attribute groups=1 \\\n"
               "    --attribute pad_low=1,1 --attribute pad_high=1,1\n",
    .flags = (const flag *const[]){&operand_flag, &attribute_flag, &plugin_flag, &json_flag,
                                   &help_flag, NULL},
    .run = list_kernels,
};
