/* `tvmb inspect`: shows the signatures, metadata and bytecode of a .tvmb file. */
#include "kernels/base/escape.h"
#include "kernels/registry/registry.h"
#include "tools/cli/command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const flag brief_flag = {"--brief", 0, NULL, "leave out the constants and bytecode"};
static const flag verify_flag = {"--verify", 0, NULL, "checksum the weights too"};
static const flag target_flag = {"--device", 0, "NAME", "list the ops that it leaves to the CPU"};

static const char assumptions_key[] = "tvmb.assumptions.";

typedef const tvmb_parameter *parameter_list(const tvmb_executable *executable,
                                             const char *function, size_t index);

static void print_shape(invocation *call, const tvmb_parameter *parameter, bool as_json)
{
    text_append(&call->out, "[");
    for (int axis = 0; axis < parameter->rank; axis++) {
        const char *formula = parameter->dimensions[axis];
        text_append(&call->out, "%s", axis ? ", " : "");
        if (!formula)
            text_append(&call->out, "%" PRId64, parameter->shape[axis]);
        else if (as_json)
            text_append_quoted(&call->out, formula);
        else
            text_append_escaped(&call->out, formula);
    }
    text_append(&call->out, "]");
}

static void print_parameters(invocation *call, const tvmb_executable *executable,
                             const char *function, parameter_list *list)
{
    const char *role = list == tvmb_executable_input ? "input " : "output";
    const tvmb_parameter *parameter;
    for (size_t i = 0; (parameter = list(executable, function, i)); i++) {
        text_append(&call->out, "  %s %s: %s", role, display_name(call, parameter->name),
                    tvmb_dtype_name(parameter->dtype));
        print_shape(call, parameter, false);
        text_append(&call->out, "%s\n", parameter->mutated ? " (updated)" : "");
    }
}

static void print_assumptions(invocation *call, const tvmb_executable *executable,
                              const char *function)
{
    const char *key = arena_format(&call->memory, "%s%s", assumptions_key, function);
    for (const char *at = tvmb_executable_metadata(executable, key); at && *at; at += *at == '\n') {
        int length = (int)strcspn(at, "\n");
        text_append(&call->out, "  where  %s\n",
                    quoted(&call->memory, arena_format(&call->memory, "%.*s", length, at)));
        at += length;
    }
}

static void print_cpu_ops(invocation *call, const tvmb_executable *executable, bool as_json)
{
    const char *target = flag_value(call, &target_flag);
    if (!target)
        return;
    const device *found;
    if (gpu_ordinal(target) < 0) /* a GPU need not be there */
        arena_check(&call->memory, registry_find_device(NULL, target, &found));

    const char *list = "";
    const char *op;
    for (size_t i = 0; (op = tvmb_executable_cpu_op(executable, target, i)); i++)
        list = arena_format(&call->memory, "%s%s%s", list, i ? ", " : "",
                            as_json ? quoted(&call->memory, op) : op);
    if (as_json)
        text_append(&call->out, ", \"cpu_ops\": [%s]", list);
    else
        text_append(&call->out, "ops that %s leaves to the CPU: %s\n", target,
                    *list ? list : "none");
}

static void print_report(invocation *call, const tvmb_executable *executable, const char *bytecode)
{
    text_append(&call->out, "%s: %lld bytes\n", call->operand, file_size(call->operand));
    const char *name;
    for (size_t i = 0; (name = tvmb_executable_function(executable, i)); i++) {
        text_append(&call->out, "function %s\n", display_name(call, name));
        print_parameters(call, executable, name, tvmb_executable_input);
        print_parameters(call, executable, name, tvmb_executable_output);
        print_assumptions(call, executable, name);
    }
    for (size_t i = 0; (name = tvmb_executable_metadata_key(executable, i)); i++) {
        if (strncmp(name, assumptions_key, strlen(assumptions_key)) != 0)
            text_append(&call->out, "metadata %s: %s\n", display_name(call, name),
                        quoted(&call->memory, tvmb_executable_metadata(executable, name)));
    }
    print_cpu_ops(call, executable, false);
    if (bytecode)
        text_append(&call->out, "\n%s", bytecode);
}

static void print_parameters_json(invocation *call, const tvmb_executable *executable,
                                  const char *function, parameter_list *list)
{
    const tvmb_parameter *parameter;
    for (size_t i = 0; (parameter = list(executable, function, i)); i++) {
        text_append(&call->out, "%s{\"name\": %s, \"dtype\": \"%s\", \"shape\": ", i ? ", " : "",
                    quoted(&call->memory, parameter->name), tvmb_dtype_name(parameter->dtype));
        print_shape(call, parameter, true);
        text_append(&call->out, "%s}", parameter->mutated ? ", \"updated\": true" : "");
    }
}

static void print_report_json(invocation *call, const tvmb_executable *executable,
                              const char *bytecode)
{
    text_append(&call->out, "{\"bytes\": %lld, \"functions\": [", file_size(call->operand));
    const char *name;
    for (size_t i = 0; (name = tvmb_executable_function(executable, i)); i++) {
        text_append(&call->out, "%s{\"name\": %s, \"inputs\": [", i ? ", " : "",
                    quoted(&call->memory, name));
        print_parameters_json(call, executable, name, tvmb_executable_input);
        text_append(&call->out, "], \"outputs\": [");
        print_parameters_json(call, executable, name, tvmb_executable_output);
        text_append(&call->out, "]}");
    }
    text_append(&call->out, "], \"metadata\": {");
    for (size_t i = 0; (name = tvmb_executable_metadata_key(executable, i)); i++)
        text_append(&call->out, "%s%s: %s", i ? ", " : "", quoted(&call->memory, name),
                    quoted(&call->memory, tvmb_executable_metadata(executable, name)));
    text_append(&call->out, "}");
    print_cpu_ops(call, executable, true);
    if (bytecode)
        text_append(&call->out, ", \"bytecode\": %s", quoted(&call->memory, bytecode));
    text_append(&call->out, "}\n");
}

static void inspect(invocation *call)
{
    tvmb_executable *executable = load_executable(call, flag_value(call, &verify_flag));
    char *bytecode = NULL;
    if (!flag_value(call, &brief_flag)) {
        arena_check(&call->memory, tvmb_executable_disassemble(executable, &bytecode));
        arena_defer(&call->memory, free, bytecode);
    }
    if (flag_value(call, &json_flag))
        print_report_json(call, executable, bytecode);
    else
        print_report(call, executable, bytecode);
}

const subcommand inspect_command = {
    .name = "inspect",
    .operand = "FILE.tvmb",
    .summary = "Show a compiled model's inputs, outputs, metadata and bytecode",
    .details = "  tvmb inspect model.tvmb --brief\n",
    .flags = (const flag *const[]){&brief_flag, &verify_flag, &target_flag, &plugin_flag,
                                   &json_flag, &help_flag, NULL},
    .run = inspect,
};
