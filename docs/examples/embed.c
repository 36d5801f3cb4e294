/* Runs a BERT-style encoder, such as MiniLM, at two shapes: cc embed.c -ltvmb */
#include <stdio.h>
#include <stdlib.h>
#include <tvmb/runtime.h>

static void check(tvmb_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", tvmb_status_message(status));
        exit(EXIT_FAILURE);
    }
}

/* The VM reads the caller's array in place. */
static void set_input(tvmb_vm *vm, const char *name, int64_t *data, const int64_t shape[2])
{
    tvmb_buffer buffer = {sizeof buffer, data, TVMB_I64, 2, shape};
    tvmb_tensor *tensor;
    check(tvmb_tensor_wrap(&buffer, &tensor));
    check(tvmb_vm_set_input(vm, "main", name, tensor));
    tvmb_tensor_release(tensor);
}

static void embed(tvmb_vm *vm, int64_t *ids, int64_t batch, int64_t length)
{
    static int64_t ones[] = {1, 1, 1, 1, 1, 1}, zeros[6];
    set_input(vm, "input_ids", ids, (int64_t[]){batch, length});
    set_input(vm, "attention_mask", ones, (int64_t[]){batch, length});
    set_input(vm, "token_type_ids", zeros, (int64_t[]){batch, length});
    check(tvmb_vm_invoke(vm, "main"));

    tvmb_tensor *states;
    check(tvmb_vm_get_output(vm, "main", "last_hidden_state", &states));
    const int64_t *shape = tvmb_tensor_shape(states);
    const float *values = tvmb_tensor_data(states);
    printf("%d x %d x %d: %.4f %.4f ...\n", (int)shape[0], (int)shape[1], (int)shape[2], values[0],
           values[1]);
}

int main(int count, char **arguments)
{
    tvmb_executable *model;
    tvmb_vm *vm;
    check(tvmb_executable_load(count > 1 ? arguments[1] : "minilm.tvmb", NULL, &model));
    check(tvmb_vm_create(model, NULL, &vm));

    embed(vm, (int64_t[]){101, 7592, 2088, 102}, 1, 4);           /* "hello world" */
    embed(vm, (int64_t[]){101, 7592, 102, 101, 2088, 102}, 2, 3); /* "hello" and "world" */

    tvmb_vm_free(vm);
    tvmb_executable_release(model);
    return EXIT_SUCCESS;
}
