/* Loads an executable, and matches the inputs on the command line to a function's signature. */
#include "tools/cli/runner.h"

#include "compiler/frontends/json/elements.h"
#include "tools/cli/npy.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

const flag function_flag = {"--function", 'f', "NAME", "the function to call (default: main)"};
const flag input_flag = {"--input", 'i', "[NAME=]VALUE", "an input; may be repeated"};
const flag device_flag = {"--device", 0, "NAME", "cpu (the default), cuda or cuda:N"};
const flag tf32_flag = {"--allow-tf32", 0, NULL, "on a GPU, let f32 products use TF32"};
const flag no_graphs_flag = {"--no-graphs", 0, NULL, "on a GPU, launch each kernel by itself"};
const flag threads_flag = {"--threads", 0, "N", "(default: as many as the process may use)"};

static const char *append_name(invocation *call, const char *list, const char *name)
{
    return arena_format(&call->memory, "%s%s%s", list, list[0] ? ", " : "",
                        quoted(&call->memory, name));
}

static const char *choose_function(invocation *call, const tvmb_executable *executable)
{
    const char *given = flag_value(call, &function_flag);
    const char *wanted = given ? given : "main";
    bool lone = !given && !tvmb_executable_function(executable, 1);
    const char *names = "";
    const char *name;
    for (size_t i = 0; (name = tvmb_executable_function(executable, i)); i++) {
        if (lone || strcmp(name, wanted) == 0)
            return name;
        names = append_name(call, names, name);
    }
    fail(call, "there is no function %s; --function can choose from %s",
         quoted(&call->memory, wanted), names);
}

static runner_input *find_input(invocation *call, const runner *function, const char *name)
{
    const char *names = "";
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input *input = &function->inputs.at[i];
        if (strcmp(input->parameter->name, name) == 0)
            return input;
        names = append_name(call, names, input->parameter->name);
    }
    fail(call, "there is no input %s; %s takes %s", quoted(&call->memory, name),
         quoted(&call->memory, function->function), names[0] ? names : "none");
}

static void give(invocation *call, runner_input *input, tvmb_view view, const char *origin)
{
    const char *name = quoted(&call->memory, input->parameter->name);
    tvmb_dtype wanted = input->parameter->dtype;
    if (input->tensor)
        fail(call, "input %s is given twice", name);
    if (view.dtype != wanted)
        fail(call, "input %s: expected %s, but %s holds %s; convert it with .astype(\"%s\")", name,
             tvmb_dtype_name(wanted), origin, tvmb_dtype_name(view.dtype), npy_dtype_name(wanted));
    input->tensor = copy_to_tensor(call, view);
}

static void give_value(invocation *call, runner_input *input, const char *value)
{
    const tvmb_parameter *parameter = input->parameter;
    tvmb_view view = is_inline(value)
                         ? elements_parse(&call->memory, value, parameter->dtype, parameter->name)
                         : read_tensor_file(call, value, parameter->name);
    give(call, input, view, value);
}

/* Both a name and a path may hold "=", so look for a known name, then for a file, then complain. */
static runner_input *named_in(invocation *call, const runner *function, const char *argument)
{
    runner_input *longest = NULL;
    size_t best = 0;
    for (size_t i = 0; i < function->inputs.count; i++) {
        const char *name = function->inputs.at[i].parameter->name;
        size_t length = strlen(name);
        if (length >= best && strncmp(argument, name, length) == 0 && argument[length] == '=') {
            longest = &function->inputs.at[i];
            best = length;
        }
    }
    if (longest || !strchr(argument, '=') || access(argument, F_OK) == 0)
        return longest;
    int length = (int)strcspn(argument, "=");
    return find_input(call, function, arena_format(&call->memory, "%.*s", length, argument));
}

/* A value that goes to the next input that has none. */
typedef struct unnamed_value {
    const char *argument;
    const tvmb_view *view; /* NULL for an inline array, whose dtype is the input's */
} unnamed_value;

typedef ARRAY(unnamed_value) unnamed_values;

static void give_unnamed(invocation *call, runner_input *input, unnamed_value value)
{
    if (value.view)
        give(call, input, *value.view, value.argument);
    else
        give_value(call, input, value.argument);
}

/* numpy.savez calls the arrays that it is given by position arr_0, arr_1 and so on. */
static bool is_unnamed(const runner *function, const char *name)
{
    for (size_t i = 0; name && i < function->inputs.count; i++) {
        if (strcmp(function->inputs.at[i].parameter->name, name) == 0)
            return false;
    }
    return !name || (strncmp(name, "arr_", 4) == 0 && isdigit((unsigned char)name[4]));
}

static void give_file(invocation *call, const runner *function, const char *path,
                      unnamed_values *unnamed)
{
    named_tensors file = read_tensors(call, path);
    for (size_t i = 0; i < file.count; i++) {
        const named_tensor *tensor = &file.at[i];
        if (is_unnamed(function, tensor->name))
            ARRAY_PUSH(&call->memory, *unnamed, (unnamed_value){path, &tensor->view});
        else
            give(call, find_input(call, function, tensor->name), tensor->view, path);
    }
}

/* Returns the values that name no input. */
static unnamed_values give_named(invocation *call, const runner *function)
{
    strings arguments = flag_values(call, &input_flag);
    unnamed_values unnamed = {0};
    for (size_t i = 0; i < arguments.count; i++) {
        const char *argument = arguments.at[i];
        runner_input *input = named_in(call, function, argument);
        if (input)
            give_value(call, input, argument + strlen(input->parameter->name) + 1);
        else if (is_inline(argument))
            ARRAY_PUSH(&call->memory, unnamed, (unnamed_value){argument});
        else
            give_file(call, function, argument, &unnamed);
    }
    return unnamed;
}

/* Returns the names of the inputs that are still missing, or "". */
static const char *give_inputs(invocation *call, const runner *function)
{
    unnamed_values unnamed = give_named(call, function);
    size_t used = 0;
    const char *missing = "";
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input *input = &function->inputs.at[i];
        if (!input->tensor && used < unnamed.count)
            give_unnamed(call, input, unnamed.at[used++]);
        input->takes_default = !input->tensor && input->parameter->has_default;
        if (!input->tensor && !input->takes_default)
            missing = append_name(call, missing, input->parameter->name);
    }
    if (used < unnamed.count)
        fail(call, "too many inputs: %s takes %zu", quoted(&call->memory, function->function),
             function->inputs.count);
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
        .tuning = read_tuning(call),
        .allow_tf32 = flag_value(call, &tf32_flag),
        .no_graphs = flag_value(call, &no_graphs_flag),
    };
    double start = machine_seconds();
    runner function = {.executable = load_executable(call, false)};
    arena_check(&call->memory, tvmb_vm_create(function.executable, &options, &function.vm));
    arena_defer(&call->memory, free_vm, function.vm);
    function.load_seconds = machine_seconds() - start;

    const char *name = function.function = choose_function(call, function.executable);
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
