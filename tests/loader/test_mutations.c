/* Changes a file at random, repairs its checksums, and runs whatever still loads. The sanitizers
 * judge the result. An argument sets the number of trials. */
#include "tests/loader/tamper.h"

#include <signal.h>
#include <sys/time.h>

enum {
    MEMORY_LIMIT = 1 << 20,
    PATIENCE_MICROSECONDS = 2000,
};

static long trials = 20000;
static tvmb_vm *_Atomic running;

static const char victim[] =
    "input x f32[n, 2]; mutated count i64[]; output y f32[n, 3]; output rows f32[m, 3];"
    "dimension n, x, 0; check_at_most n, 64, s; imultiply bytes, n, 8; reserve 0, bytes;"
    "place twice, 0, 0, f32, [n, 2]; call add, [x, x], [twice], [], s;"
    "allocate_output y, 0, f32, [n, 3]; call matmul, [twice, packed], [y], [], s;"
    "allocate at, i64, [n]; call iota, [], [at], [n], s; view at, at, 3, [2, 1], [-1, 0];"
    "unshare y; allocate index, i64, [2, 1]; iread i, count, 0; iwrite index, [i, 1];"
    "allocate rows, f32, [2, 3]; call gather, [y, index], [rows], [3], s; list_empty a; imove i, 2;"
    "again: imultiply offset, i, 3; iadd i, i, 1; grow rows, i; view tail, rows, offset, [3], [1];"
    "view back, ramp, 5, [3], [-2]; call multiply, [back, three], [tail], [], s;"
    "list_insert a, 0, tail; iless more, i, 5; jump_if more, again;"
    "list_copy b, a; list_erase b, 1; list_take a, b; list_get t, a, 1; list_length i, a;"
    "allocate total, f32, [1, 1]; call sum, [rows], [total], [], s; fread f, total, 0; release "
    "total;"
    "fdivide f, f, 0.5; integer_of i, f, i32; imodulo i, i, 4;"
    "take t, count; unshare t; iwrite t, [i];"
    "return [y, rows, t]";

static void cancel_running(int signal_number)
{
    (void)signal_number;
    if (running)
        tvmb_vm_cancel(running);
}

/* Gives each input zeros, with 4 for every symbol. */
static tvmb_status bind_inputs(tvmb_vm *vm, const tvmb_executable *executable, const char *function)
{
    const tvmb_parameter *input;
    for (size_t i = 0; (input = tvmb_executable_input(executable, function, i)); i++) {
        int64_t shape[TVMB_MAX_RANK];
        for (int axis = 0; axis < input->rank; axis++)
            shape[axis] = input->shape[axis] < 0 || input->shape[axis] > 4 ? 4 : input->shape[axis];
        tvmb_tensor *tensor;
        TRY(tvmb_tensor_create(input->dtype, input->rank, shape, &tensor));
        tvmb_status status = tvmb_vm_set_input_at(vm, function, i, tensor);
        tvmb_tensor_release(tensor);
        TRY(status);
    }
    return NULL;
}

static tvmb_status list_and_run(tvmb_executable *executable)
{
    char *listing;
    assert_ok(tvmb_executable_disassemble(executable, &listing));
    free(listing);

    tvmb_vm_options options = {sizeof options, .threads = 1, .memory_limit = MEMORY_LIMIT};
    tvmb_vm *vm;
    assert_ok(tvmb_vm_create(executable, &options, &vm));
    const char *function = tvmb_executable_function(executable, 0);
    tvmb_status status = bind_inputs(vm, executable, function);
    running = vm;
    for (int round = 0; round < 2 && !status; round++)
        status = tvmb_vm_invoke(vm, function);
    running = NULL;
    tvmb_vm_free(vm);
    return status;
}

/* Mostly small steps in whole words of the code, since those are the ones that verify. */
static void mutate(const test_file *file, size_t code_end, size_t code_words, uint64_t *seed)
{
    uint32_t kind = next_random(seed) % 8;
    size_t offset = next_random(seed) % (file->size - sizeof(uint32_t));
    if (kind >= 4)
        offset = code_end - sizeof(uint32_t) * (1 + next_random(seed) % code_words);

    uint32_t word;
    memcpy(&word, file->bytes + offset, sizeof word);
    if (kind == 0)
        word = next_random(seed);
    else if (kind == 1)
        word ^= 1U << next_random(seed) % 32;
    else if (kind % 2 == 0)
        word += next_random(seed) % 7 - 3;
    else
        word = next_random(seed) % 72;
    memcpy(file->bytes + offset, &word, sizeof word);
}

static void a_changed_file_is_refused_or_runs_within_its_memory(void **state)
{
    (void)state;
    assembly made = assemble(victim);
    tvmb_load_options options = {sizeof options};
    assert_ok(tvmb_registry_create(&options.registry));
    uint64_t seed = 1;
    long loaded = 0;
    long finished = 0;
    for (long trial = 0; trial < trials; trial++) {
        test_file file = file_of(made.content);
        const section_entry *code = &file.table[SECTION_FUNCTIONS];
        size_t code_end = code->offset + code->size;
        for (long change = 0; change <= trial % 3; change++)
            mutate(&file, code_end, made.function->code_size, &seed);
        repair_checksums(&file);

        tvmb_executable *executable;
        tvmb_status status =
            tvmb_executable_load_memory(file.bytes, file.size, &options, &executable);
        if (!status) {
            loaded++;
            status = list_and_run(executable);
            finished += !status;
        }
        assert_int_not_equal(tvmb_status_code(status), TVMB_INTERNAL);
        tvmb_status_free(status);
        tvmb_executable_release(executable);
        free(file.bytes);
    }
    tvmb_registry_release(options.registry);

    /* The changes must reach the reader's checks, the VM's, and the end of the code. */
    assert_in_range(loaded, trials / 10, trials - trials / 10);
    assert_in_range(finished, loaded / 10, loaded - loaded / 10);
}

int main(int count, char **arguments)
{
    if (count > 1)
        trials = strtol(arguments[1], NULL, 10);

    /* A changed jump may loop for ever. The timer counts this process's own time. */
    struct timeval patience = {.tv_usec = PATIENCE_MICROSECONDS};
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = cancel_running}, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){patience, patience}, NULL);

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_file_is_refused_or_runs_within_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
