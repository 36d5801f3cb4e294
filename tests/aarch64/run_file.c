/* Runs a .tvmb file with libtvmb alone, for a machine that has neither the command nor Python.
 * Standard input holds each input of `main`: its sizes as int64, and then its elements. Standard
 * output gets the first output's elements, and standard error the name of each kernel that ran. */
#include <stdio.h>
#include <stdlib.h>
#include <tvmb/kernel.h>

static void check(tvmb_status status)
{
    if (!status)
        return;
    fprintf(stderr, "%s\n", tvmb_status_message(status));
    exit(EXIT_FAILURE);
}

static void require(bool holds, const char *complaint)
{
    check(holds ? NULL : tvmb_status_create(TVMB_IO_ERROR, complaint));
}

static size_t byte_size(const tvmb_tensor *tensor)
{
    return (size_t)tvmb_tensor_element_count(tensor) * tvmb_dtype_size(tvmb_tensor_dtype(tensor));
}

static void bind_input(tvmb_vm *vm, const tvmb_parameter *parameter)
{
    int64_t shape[TVMB_MAX_RANK];
    size_t rank = (size_t)parameter->rank;
    require(fread(shape, sizeof *shape, rank, stdin) == rank, "a shape is missing");
    tvmb_tensor *tensor;
    check(tvmb_tensor_create(parameter->dtype, parameter->rank, shape, &tensor));
    size_t size = byte_size(tensor);
    require(fread(tvmb_tensor_data(tensor), 1, size, stdin) == size, "elements are missing");
    check(tvmb_vm_set_input(vm, "main", parameter->name, tensor));
    tvmb_tensor_release(tensor);
}

static tvmb_status name_kernel(const tvmb_kernel_run *run, void *state)
{
    (void)state;
    fprintf(stderr, "%s\n", run->implementation->name);
    return NULL;
}

int main(int count, char **arguments)
{
    require(count == 2, "usage: run_file FILE.tvmb");
    tvmb_executable *executable;
    tvmb_vm *vm;
    check(tvmb_executable_load(
        arguments[1], &(tvmb_load_options){sizeof(tvmb_load_options), NULL, true}, &executable));
    check(tvmb_vm_create(executable, NULL, &vm));
    const tvmb_parameter *parameter;
    for (size_t i = 0; (parameter = tvmb_executable_input(executable, "main", i)); i++)
        bind_input(vm, parameter);

    tvmb_tensor *const *outputs;
    size_t output_count;
    tvmb_vm_set_observer(vm, name_kernel, NULL);
    check(tvmb_vm_invoke(vm, "main"));
    check(tvmb_vm_get_outputs(vm, "main", &outputs, &output_count));
    size_t size = byte_size(outputs[0]);
    require(fwrite(tvmb_tensor_data(outputs[0]), 1, size, stdout) == size, "cannot write");
    tvmb_vm_free(vm);
    tvmb_executable_release(executable);
    return EXIT_SUCCESS;
}
