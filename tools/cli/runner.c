/* Loads an executable, and matches the inputs on the command line to a function's signature. */
#include "tools/cli/runner.h"

#include "tools/cli/given.h"
#include "tools/cli/model.h"
#include "tools/cli/npy.h"

#include <limits.h>
#include <string.h>

const flag function_flag = {"--function", 'f', "NAME", "the function to call (default: main)"};
const flag input_flag = {"--input", 'i', "[NAME=]TENSOR", "an input; may be repeated"};
const flag device_flag = {"--device", 0, "NAME", "cpu (the default), cuda or cuda:N",
                          (const char *const[]){"cpu", "cuda", NULL}};
const flag tf32_flag = {"--allow-tf32", 0, NULL, "on a GPU, let f32 products use TF32"};
const flag no_graphs_flag = {"--no-graphs", 0, NULL, "on a GPU, launch each kernel by itself"};
const flag threads_flag = {"--threads", 0, "N", "threads to use (default: as many as it may)"};
const flag timeout_flag = {"--timeout", 0, "SECONDS", "fail if a call takes longer"};
const flag memory_limit_flag = {"--memory-limit", 0, "SIZE",
                                "fail if a call needs more memory, such as 512M or 2G"};

/* The library's refusal of a name lists the others, and suggests one. */
static _Noreturn void refuse_name(invocation *call, tvmb_vm *vm, const char *function,
                                  const char *input)
{
    arena_throw(&call->memory, tvmb_vm_set_input(vm, function, input, NULL));
}

static const char *choose_function(invocation *call, const runner *function)
{
    const char *given = flag_value(call, &function_flag);
    const char *wanted = given ? given : "main";
    bool lone = !given && !tvmb_executable_function(function->executable, 1);
    const char *name;
    for (size_t i = 0; (name = tvmb_executable_function(function->executable, i)); i++) {
        if (lone || strcmp(name, wanted) == 0)
            return name;
    }
    refuse_name(call, function->vm, wanted, NULL);
}

/* With NULL for a name, the first that has no tensor. */
static runner_input *find_input(invocation *call, const runner *function, const char *name)
{
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input *input = &function->inputs.at[i];
        if (name ? strcmp(input->parameter->name, name) == 0 : !input->tensor)
            return input;
    }
    if (name)
        refuse_name(call, function->vm, function->function, name);
    fail(call, "too many inputs: %s takes %zu", quoted(&call->memory, function->function),
         function->inputs.count);
}

static void give(invocation *call, runner_input *input, const given_tensor *given)
{
    const char *name = quoted(&call->memory, input->parameter->name);
    tvmb_dtype wanted = input->parameter->dtype;
    if (input->tensor)
        fail(call, "input %s is given twice", name);
    tvmb_view view = read_given(call, given, input->parameter);
    if (view.dtype != wanted)
        fail(call, "input %s: expected %s, but %s holds %s; convert it with .astype(\"%s\")", name,
             tvmb_dtype_name(wanted), given->argument, tvmb_dtype_name(view.dtype),
             npy_dtype_name(wanted));
    input->tensor = copy_to_tensor(call, view);
}

/* Returns the names of the inputs that are still missing, or "". */
static const char *give_inputs(invocation *call, const runner *function)
{
    strings names = {0};
    for (size_t i = 0; i < function->inputs.count; i++)
        ARRAY_PUSH(&call->memory, names, function->inputs.at[i].parameter->name);
    given_tensors given = list_given(call, flag_values(call, &input_flag), names);
    for (size_t i = 0; i < given.count; i++)
        give(call, find_input(call, function, given.at[i].name), &given.at[i]);

    const char *missing = "";
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input *input = &function->inputs.at[i];
        input->takes_default = !input->tensor && input->parameter->has_default;
        if (!input->tensor && !input->takes_default)
            missing = append_name(call, missing, input->parameter->name);
    }
    return missing;
}

static void free_vm(void *vm)
{
    tvmb_vm_free(vm);
}

runner prepare_runner(invocation *call, bool make_up)
{
    tvmb_vm_options options = {
        .size = sizeof options,
        .device = flag_value(call, &device_flag),
        .threads = (int)flag_integer(call, &threads_flag, 1, INT_MAX, 0),
        .memory_limit = flag_bytes(call, &memory_limit_flag),
        .timeout = flag_real(call, &timeout_flag, 0),
        .tuning = read_tuning(call),
        .allow_tf32 = flag_value(call, &tf32_flag),
        .no_graphs = flag_value(call, &no_graphs_flag),
    };
    double start = machine_seconds();
    runner function = {.executable = load_executable(call, false)};
    arena_check(&call->memory, tvmb_vm_create(function.executable, &options, &function.vm));
    arena_defer(&call->memory, free_vm, function.vm);
    function.load_seconds = machine_seconds() - start;

    const char *name = function.function = choose_function(call, &function);
    const tvmb_parameter *parameter;
    for (size_t i = 0; (parameter = tvmb_executable_input(function.executable, name, i)); i++)
        ARRAY_PUSH(&call->memory, function.inputs, (runner_input){parameter});

    const char *missing = give_inputs(call, &function);
    if (make_up)
        make_up_inputs(call, &function);
    else if (missing[0])
        fail(call, "missing input %s; give each with -i, or add --random", missing);
    for (size_t i = 0; i < function.inputs.count; i++)
        arena_check(&call->memory,
                    tvmb_vm_set_input_at(function.vm, name, i, function.inputs.at[i].tensor));
    return function;
}
