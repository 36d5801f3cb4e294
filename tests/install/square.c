/* Squares a matrix of ones with the model that is named, and prints the first element. */
#include <stdio.h>
#include <tvmb/runtime.h>

enum {
    SIDE = 32
};

int main(int count, char **arguments)
{
    static double ones[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        ones[i] = 1;
    tvmb_buffer buffer = {sizeof buffer, ones, TVMB_F64, 2, (int64_t[]){SIDE, SIDE}};
    tvmb_executable *model;
    tvmb_vm *vm;
    tvmb_tensor *x;
    tvmb_tensor *y;
    if (count != 2 || tvmb_executable_load(arguments[1], NULL, &model) ||
        tvmb_vm_create(model, NULL, &vm) || tvmb_tensor_wrap(&buffer, &x) ||
        tvmb_vm_set_input(vm, "main", "x", x) || tvmb_vm_invoke(vm, "main") ||
        tvmb_vm_get_output(vm, "main", "y", &y))
        return 1;
    printf("%g\n", *(double *)tvmb_tensor_data(y));
    return 0;
}
