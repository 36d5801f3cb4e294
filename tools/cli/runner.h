/* A function made ready to invoke, from the flags of the subcommands that run one. */
#ifndef TVMB_TOOLS_CLI_RUNNER_H
#define TVMB_TOOLS_CLI_RUNNER_H

#include "tools/cli/symbols.h"
#include "tools/cli/tensors.h"

typedef struct runner_input {
    const tvmb_parameter *parameter;
    tvmb_tensor *tensor;
    bool takes_default; /* it then has no tensor */
} runner_input;

typedef struct runner {
    tvmb_executable *executable;
    tvmb_vm *vm;
    const char *function;
    ARRAY(runner_input) inputs;
    double load_seconds; /* to load the file and make the VM */
} runner;

extern const flag function_flag, input_flag, device_flag, tf32_flag, no_graphs_flag, threads_flag,
    timeout_flag, memory_limit_flag;

#define VM_FLAGS \
    &device_flag, &tf32_flag, &no_graphs_flag, &threads_flag, &timeout_flag, &memory_limit_flag

#define INPUTS_HELP                                                                               \
    "An input is a .npy file, an inline array such as '[[101, 7592, 102]]', or a .npz or\n"       \
    "safetensors file of named inputs. Those without NAME= fill the remaining inputs in order.\n" \
    "Made-up inputs are floats from 0 to 1, and integers that are safe as indices and masks.\n"

/* With `make_up`, an input that was not given is made up; otherwise it is an error. */
runner prepare_runner(invocation *call, bool make_up);
/* Fills the inputs that have no tensor yet, at the sizes that the others and --dim imply. */
void make_up_inputs(invocation *call, runner *function);

#endif
