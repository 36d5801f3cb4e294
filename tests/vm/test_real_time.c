/* A prepared VM calls neither the allocator, nor a mutex, nor the system. The arguments are
 * loops.json, and a model whose inputs are all i64 [batch, length]. */
#include "tests/support/allocations.h"
#include "tests/vm/graphs.h"
#include "vm/executable.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SHAPES = 7, /* more than a call site keeps plans for */
    MOST_OUTPUTS = 8,
    CALLS = 100, /* enough for memory to be given back, were the VM not prepared */
    NO_FILTER = 77,
};

static char **paths;
static size_t lock_count; /* the allocation wrappers take one too, even to free */

int real_lock(pthread_mutex_t *mutex) __asm__("__real_pthread_mutex_lock");
int wrap_lock(pthread_mutex_t *mutex) __asm__("__wrap_pthread_mutex_lock");

int wrap_lock(pthread_mutex_t *mutex)
{
    lock_count++;
    return real_lock(mutex);
}

typedef struct sample {
    tvmb_tensor *input; /* for every input that has no default */
    tvmb_tensor *expected[MOST_OUTPUTS];
    tvmb_tensor *buffers[MOST_OUTPUTS];
} sample;

typedef struct stream {
    tvmb_executable *model;
    tvmb_vm *vm;
    sample samples[SHAPES]; /* the largest is first */
} stream;

static tvmb_status bind(const stream *s, const sample *call)
{
    const tvmb_parameter *input;
    for (size_t i = 0; (input = tvmb_executable_input(s->model, "main", i)); i++)
        TRY(input->has_default ? NULL : tvmb_vm_set_input_at(s->vm, "main", i, call->input));
    for (size_t i = 0; call->buffers[i]; i++)
        TRY(tvmb_vm_set_output_at(s->vm, "main", i, call->buffers[i]));
    return NULL;
}

/* Takes over the model. The samples have only their inputs, and an ordinary VM gives the rest. */
static void open_stream(stream *s)
{
    s->vm = start_executable(executable_retain(s->model));
    for (sample *call = s->samples; call < s->samples + SHAPES; call++) {
        assert_ok(bind(s, call));
        assert_ok(tvmb_vm_invoke(s->vm, "main"));
        for (size_t i = 0; tvmb_executable_output(s->model, "main", i); i++) {
            const tvmb_tensor *y = call->expected[i] = keep_output(s->vm, i);
            call->buffers[i] = tensor_of(tvmb_tensor_dtype(y), tvmb_tensor_rank(y),
                                         tvmb_tensor_shape(y), NO_VALUES);
        }
    }
    s->vm = start_executable(s->model);
    assert_ok(bind(s, &s->samples[0]));
    assert_ok(tvmb_vm_prepare(s->vm, "main"));
}

/* The largest comes last. */
static bool streams_correctly(const stream *s)
{
    for (int left = CALLS; left-- > 0;) {
        const sample *call = &s->samples[left ? 1 + left * 5 % (SHAPES - 1) : 0];
        if (bind(s, call) || tvmb_vm_invoke(s->vm, "main"))
            return false;
        for (size_t i = 0; call->buffers[i]; i++) {
            if (!have_same_elements(call->buffers[i], call->expected[i]))
                return false;
        }
    }
    return true;
}

/* From here on, any system call but the one that ends the process kills it. */
static bool forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

/* How a child ended that ran the stream, or nothing, under the filter. */
static int run_filtered(const stream *s, bool calls_system)
{
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSYS, SIG_DFL);
        prctl(PR_SET_DUMPABLE, 0);
        if (!forbid_system_calls())
            _exit(NO_FILTER);
        if (calls_system)
            getppid();
        _exit(s && !streams_correctly(s));
    }
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    return ending;
}

static void check_real_time(stream *s)
{
    size_t locks = lock_count;
    open_stream(s);
    assert_true(lock_count > locks);
    /* An emulator has no filters, and a sanitizer makes calls of its own. */
    bool can_filter = !SANITIZED && run_filtered(NULL, false) == 0;
    if (can_filter) {
        assert_true(WIFSIGNALED(run_filtered(NULL, true)));
        assert_int_equal(run_filtered(s, false), 0);
    }

    size_t allocations = allocation_count();
    locks = lock_count;
    assert_true(streams_correctly(s));
    assert_int_equal(lock_count, locks);
    assert_int_equal(allocation_count(), allocations);
    if (!can_filter)
        skip();
}

static void loops_lists_caches_and_derived_weights(void **state)
{
    (void)state;
    static const int64_t lengths[SHAPES] = {20000, 1, 2, 3, 40, 501, 1000};
    assert_ok(tvmb_registry_add_implementation(test_registry(), &plain_product));
    stream s = {compile_file(paths[0])};
    for (int i = 0; i < SHAPES; i++)
        s.samples[i].input = own(patterned(TVMB_F32, SHAPE(2, lengths[i], 4)));
    check_real_time(&s);
}

static void an_encoder(void **state)
{
    (void)state;
    static const int64_t lengths[SHAPES] = {70, 1, 2, 3, 16, 33, 69};
    stream s = {compile_file(paths[1])};
    for (int i = 0; i < SHAPES; i++)
        s.samples[i].input = own(patterned(TVMB_I64, SHAPE(3 - i % 3, lengths[i])));
    check_real_time(&s);
}

/* At the middle sizes, the best fit would give `a` the block that `b` needs, and `b` that of `c`.
 */
static void tensors_that_could_take_each_others_blocks(void **state)
{
    (void)state;
    static const double sizes[SHAPES] = {10000000, 0, 1, 900, 50000, 70000, 3000000};
    stream s = {0};
    const image *content =
        assemble("input x i64[]; iread n, x, 0; idivide m, n, 100; reserve 0, n;"
                 "allocate a, u8, [n]; allocate b, u8, [m]; release a; allocate c, u8, [n];"
                 "release b; allocate b, u8, [100000]; return []")
            .content;
    assert_ok(executable_from_image(content, test_registry(), &s.model));
    for (int i = 0; i < SHAPES; i++)
        s.samples[i].input = tensor_of(TVMB_I64, SCALAR, VALUES(sizes[i]));
    check_real_time(&s);
}

static tvmb_status count_call(const tvmb_event *event, int64_t *reply, void *count)
{
    (void)event;
    *reply = ++*(int *)count;
    return NULL;
}

/* clang-format off */
static const char noise[] = GRAPH("[]",
    "nodes": [{"op": "random", "outputs": ["y"], "dtype": "f32", "shape": [8]}], "outputs": ["y"]);
/* clang-format on */

static void preparing_changes_nothing_of_the_callers(void **state)
{
    (void)state;
    tvmb_vm *vm = start("mutated x f32[]; output y f32[]; callback reply, s, [x];"
                        "allocate_output y, 0, f32, []; call negate, [x], [y], [], s;"
                        "return [y, three]");
    tvmb_tensor *x = tensor_of(TVMB_F32, SCALAR, VALUES(1));
    tvmb_tensor *y = tensor_of(TVMB_F32, SCALAR, VALUES(2));
    int calls = 0;
    tvmb_vm_set_callback(vm, count_call, &calls);
    assert_fails(tvmb_vm_prepare(vm, "main"), TVMB_INVALID_STATE, "missing input");
    assert_ok(tvmb_vm_set_input(vm, "main", "x", x));
    assert_ok(tvmb_vm_set_output(vm, "main", "y", y));
    assert_ok(tvmb_vm_prepare(vm, "main"));
    assert_holds(x, SCALAR, VALUES(1));
    assert_holds(y, SCALAR, VALUES(2));
    assert_int_equal(calls, 0);
    assert_fails(tvmb_vm_get_output(vm, "main", "y", &(tvmb_tensor *){NULL}), TVMB_INVALID_STATE,
                 "has no outputs");

    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_holds(x, SCALAR, VALUES(3));
    assert_holds(y, SCALAR, VALUES(-1));
    assert_int_equal(calls, 1);

    tvmb_vm *fresh = start_executable(compile_text(noise));
    vm = start_executable(compile_text(noise));
    assert_ok(INVOKE(fresh, x));
    assert_ok(tvmb_vm_set_input(vm, "main", "x", x));
    assert_ok(tvmb_vm_prepare(vm, "main"));
    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_true(have_same_elements(output(vm, 0), output(fresh, 0)));
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    paths = arguments + 1;
    const struct CMUnitTest tests[] = {
        vm_test(loops_lists_caches_and_derived_weights),
        vm_test(an_encoder),
        vm_test(tensors_that_could_take_each_others_blocks),
        vm_test(preparing_changes_nothing_of_the_callers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
