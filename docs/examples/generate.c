/* Continues a prompt with a model from tvmb.torch.compile_generate, and prints each token as it
 * comes: cc generate.c -o generate -ltvmb && ./generate gpt2.tvmb 64 15496 11 314 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <tvmb/runtime.h>

static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
    (void)number;
    interrupted = 1;
}

/* Gets the newest token of each sequence. A reply other than 0 ends the generation early. */
static tvmb_status print_token(const tvmb_event *event, int64_t *reply, void *file)
{
    const int64_t *tokens = tvmb_tensor_data(event->values[0]);
    *reply = interrupted;
    if (fprintf(file, "%" PRId64 " ", tokens[0]) < 0 || fflush(file) != 0)
        return tvmb_status_create(TVMB_IO_ERROR, "cannot print");
    return NULL;
}

/* The numbers go in as a scalar, or as a batch of one row. */
static tvmb_status set_numbers(tvmb_vm *vm, const char *name, char **numbers, int count)
{
    tvmb_tensor *tensor;
    tvmb_status status = tvmb_tensor_create(TVMB_I64, 2, (int64_t[]){1, count}, &tensor);
    for (int i = 0; !status && i < count; i++)
        ((int64_t *)tvmb_tensor_data(tensor))[i] = strtoll(numbers[i], NULL, 10);
    status = status ? status : tvmb_vm_set_input(vm, "main", name, tensor);
    tvmb_tensor_release(tensor);
    return status;
}

/* The inputs that are not set here keep the model's defaults. */
static tvmb_status generate(tvmb_vm *vm, char **numbers, int count)
{
    tvmb_tensor *tokens = NULL;
    tvmb_vm_set_callback(vm, print_token, stdout);
    tvmb_status status = set_numbers(vm, "max_new_tokens", numbers, 1);
    status = status ? status : set_numbers(vm, "input_ids", numbers + 1, count - 1);
    status = status ? status : tvmb_vm_invoke(vm, "main");
    status = status ? status : tvmb_vm_get_output(vm, "main", "tokens", &tokens);
    if (!status)
        printf("(%" PRId64 " tokens)\n", tvmb_tensor_shape(tokens)[1]);
    return status;
}

int main(int count, char **arguments)
{
    if (count < 4) {
        fprintf(stderr, "usage: generate MODEL.tvmb MAX_NEW_TOKENS TOKEN...\n");
        return 2;
    }
    signal(SIGINT, interrupt);
    tvmb_executable *model = NULL;
    tvmb_vm *vm = NULL;
    tvmb_status status = tvmb_executable_load(arguments[1], NULL, &model);
    status = status ? status : tvmb_vm_create(model, NULL, &vm);
    status = status ? status : generate(vm, arguments + 2, count - 2);
    tvmb_vm_free(vm);
    tvmb_executable_release(model);
    if (!status)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", tvmb_status_message(status));
    tvmb_status_free(status);
    return EXIT_FAILURE;
}
