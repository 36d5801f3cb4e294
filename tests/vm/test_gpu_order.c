/* The order of a VM's work on a GPU: graphs, other streams, and calls that run on the CPU. The
 * stand-in runs only what a wait depends on, so a missing link shows as a stale value. */
#include "kernels/cuda/device.h"
#include "kernels/cuda/replay.h"
#include "kernels/registry/tuning.h"
#include "tests/vm/gpu_harness.h"
#include "vm/executable.h"

/* Five kernels, which give 8 x. */
static const char chain[] =
    "input x f32[n]; output y f32[n]; dimension n, x, 0; reserve 0, 8192;"
    "place a, 0, 0, f32, [n]; place b, 0, 4096, f32, [n]; call add, [x, x], [a], [], s;"
    "call negate, [a], [b], [], s; call add, [b, b], [a], [], s; call negate, [a], [b], [], s;"
    "allocate_output y, 0, f32, [n]; call add, [b, b], [y], [], s; return [y]";

static tvmb_tensor *just(double value)
{
    return tensor_of(TVMB_F32, SHAPE(1), VALUES(value));
}

static void repeat(tvmb_vm *vm, tvmb_tensor *x, int times)
{
    for (int i = 0; i < times; i++)
        assert_ok(INVOKE(vm, x));
}

/* ---- Graphs ---- */

static void an_invoke_that_repeats_becomes_one_graph(void **state)
{
    (void)state;
    for (int graphs = 0; graphs < 2; graphs++) {
        vm_options.no_graphs = !graphs;
        tvmb_vm *vm = start(chain);
        for (int i = 0; i < 3; i++)
            assert_ok(INVOKE(vm, just(i)));
        mark();
        assert_ok(INVOKE(vm, just(5)));
        assert_int_equal(SINCE_MARK(graph_launches), graphs);
        assert_int_equal(SINCE_MARK(launches), graphs ? 1 : 6); /* one is the input's upload */
        assert_holds(output(vm, 0), SHAPE(1), VALUES(40));
    }
}

static void graphs_follow_inputs_and_outputs_that_move(void **state)
{
    (void)state;
    tvmb_vm *vm = start(chain);
    tvmb_tensor *kept[12];
    for (int i = 0; i < 12; i++) {
        assert_ok(INVOKE(vm, copy_to("cuda", just(i))));
        kept[i] = keep_output(vm, 0);
    }
    assert_int_equal(SINCE_MARK(captures), 1);
    assert_true(SINCE_MARK(graph_launches) >= 9);
    for (int i = 0; i < 12; i++)
        assert_holds(kept[i], SHAPE(1), VALUES(8 * i));
}

/* In a graph, the driver's own copies hold on to allocations that the caller may free. */
static void a_copy_to_the_callers_memory_is_a_kernel(void **state)
{
    (void)state;
    tvmb_vm *vm = start("input x f32[n]; output y f32[n]; dimension n, x, 0; return [x]");
    tvmb_tensor *x = copy_to("cuda", tensor_of(TVMB_F32, SHAPE(3), VALUES(1, 2, 3)));
    tvmb_tensor *y = copy_to("cuda", tensor_of(TVMB_F32, SHAPE(3), NO_VALUES));
    assert_ok(tvmb_vm_set_output(vm, "main", "y", y));
    mark();
    assert_ok(INVOKE(vm, x));
    assert_int_equal(SINCE_MARK(device_copies), 0);
    assert_holds(y, SHAPE(3), VALUES(1, 2, 3));
}

static void only_so_many_graphs_are_kept(void **state)
{
    (void)state;
    enum {
        SHAPES = REPLAY_MAX_GRAPHS + 20
    };
    tvmb_vm *vm = start(chain);
    void *zeros = tvmb_tensor_data(copy_to("cuda", tensor_of(TVMB_F32, SHAPE(SHAPES), NO_VALUES)));
    for (int64_t length = SHAPES; length > 0; length--) {
        tvmb_tensor *x;
        tvmb_buffer buffer = {sizeof buffer, zeros, TVMB_F32, 1, &length, .device = "cuda"};
        assert_ok(tvmb_tensor_wrap(&buffer, &x));
        repeat(vm, x, 3);
        tvmb_tensor_release(x);
    }
    assert_int_equal(SINCE_MARK(captures), SHAPES);
    assert_int_equal(SINCE_MARK(live_graphs), REPLAY_MAX_GRAPHS);
}

/* ---- Streams ---- */

static void enter_gpu(void)
{
    const device *gpu;
    assert_ok(registry_find_device(NULL, "cuda", &gpu));
    assert_ok(gpu_enter((const cuda_device *)gpu));
}

/* Nothing orders it with any other. */
static CUstream open_stream(void)
{
    CUstream stream;
    enter_gpu();
    assert_ok(gpu_leave(DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING)));
    return stream;
}

static void finish_stream(CUstream stream)
{
    enter_gpu();
    assert_ok(DRIVER(cuStreamSynchronize, stream));
    assert_ok(gpu_leave(DRIVER(cuStreamDestroy, stream)));
}

static void start_reading(CUstream stream, const tvmb_tensor *tensor, float *element)
{
    CUdeviceptr address = device_address(tvmb_tensor_data(tensor));
    enter_gpu();
    assert_ok(gpu_leave(DRIVER(cuMemcpyDtoHAsync, element, address, sizeof *element, stream)));
}

static void work_goes_on_the_callers_stream_after_the_work_so_far(void **state)
{
    (void)state;
    tvmb_vm *vm = start(chain);
    assert_ok(INVOKE(vm, just(1)));
    CUstream stream = open_stream();
    assert_ok(tvmb_vm_set_stream(vm, stream));
    assert_ptr_equal(tvmb_vm_stream(vm), stream);
    assert_ok(INVOKE(vm, keep_output(vm, 0)));

    float y = 0;
    start_reading(stream, output(vm, 0), &y);
    assert_ok(tvmb_vm_set_stream(vm, NULL));
    finish_stream(stream);
    assert_true(y == 64);
}

static void an_output_is_safe_in_another_stream_while_in_use(void **state)
{
    (void)state;
    tvmb_vm *vm = start(chain);
    for (int is_overtaken = 0; is_overtaken < 2; is_overtaken++) {
        CUstream stream = open_stream();
        float y = 0;
        assert_ok(INVOKE(vm, just(1)));
        mark();
        assert_ok(tvmb_tensor_begin_use(output(vm, 0), stream));
        start_reading(stream, output(vm, 0), &y);
        assert_ok(tvmb_tensor_end_use(output(vm, 0), stream));
        assert_int_equal(SINCE_MARK(waits), 0);
        if (is_overtaken) {
            assert_ok(INVOKE(vm, just(2))); /* into the same memory */
            assert_ok(tvmb_vm_synchronize(vm));
        }
        finish_stream(stream);
        assert_true(y == 8);
    }
}

static void one_vms_output_feeds_another_without_a_wait(void **state)
{
    (void)state;
    for (int is_overtaken = 0; is_overtaken < 2; is_overtaken++) {
        tvmb_vm *first = start(chain);
        tvmb_vm *second = start(chain);
        mark();
        assert_ok(INVOKE(first, just(1)));
        assert_ok(INVOKE(second, output(first, 0)));
        assert_ok(tvmb_vm_set_input_at(second, "main", 0, NULL));
        assert_int_equal(SINCE_MARK(waits), 0);
        if (is_overtaken) {
            assert_ok(INVOKE(first, just(2)));
            assert_ok(tvmb_vm_synchronize(first));
        }
        assert_holds(output(second, 0), SHAPE(1), VALUES(64));
    }
}

static void an_invoke_waits_for_its_lookups_but_not_for_what_follows(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start("input ids i64[1, 1]; output y f32[1, 1]; allocate row, f32, [1, 1];"
              "view table, ramp, 0, [6, 1], [1, 1];"
              "call gather, [table, ids], [row], [1], s; allocate_output y, 0, f32, [1, 1];"
              "call negate, [row], [y], [], s; return [y]");
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SHAPE(1, 1), VALUES(4))));
    mark();
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SHAPE(1, 1), VALUES(5))));
    assert_int_equal(SINCE_MARK(waits), 1);

    float stale = 0;
    CUstream unordered = open_stream();
    start_reading(unordered, output(vm, 0), &stale);
    finish_stream(unordered);
    assert_false(stale == -5);
    assert_holds(output(vm, 0), SHAPE(1, 1), VALUES(-5));
}

static void a_stream_that_is_being_captured_is_refused(void **state)
{
    (void)state;
    CUstream stream = vm_options.stream = open_stream();
    tvmb_vm *vm = start(chain);
    CUgraph graph;
    enter_gpu();
    assert_ok(DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_fails(INVOKE(vm, just(1)), TVMB_UNSUPPORTED, "being captured");
    assert_ok(DRIVER(cuStreamEndCapture, stream, &graph));
    assert_ok(gpu_leave(DRIVER(cuGraphDestroy, graph)));
    stop(vm);
    finish_stream(stream);
}

/* ---- Other people's ops ---- */

static int cpu_runs;

static tvmb_status like_input(tvmb_query *query)
{
    query->outputs[0] = query->inputs[0];
    return NULL;
}

static tvmb_status copy_on_cpu(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    assert_null(tvmb_stream(context));
    cpu_runs++;
    *(float *)call->outputs[0]->data = *(const float *)call->inputs[0]->data;
    return NULL;
}

static tvmb_status copy_on_gpu(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    return DRIVER(cuMemcpyDtoDAsync, device_address(call->outputs[0]->data),
                  device_address(call->inputs[0]->data), sizeof(float), tvmb_stream(context));
}

/* The chain, with its negations replaced by an op that copies. */
static tvmb_executable *chain_with(tvmb_implementation copier)
{
    tvmb_op_definition op = {sizeof op, "test", "copy", 1, 1, 1, 1, NULL, like_input};
    copier.size = sizeof copier;
    copier.op = "test::copy";
    assert_ok(tvmb_registry_add_op(test_registry(), &op));
    assert_ok(tvmb_registry_add_implementation(test_registry(), &copier));

    enum {
        ADD,
        NEGATE = 3
    };
    static const char no_attributes[ATTRIBUTES_MAX_SIZE];
    image content = *assemble(chain).content;
    image_kernel add = content.kernels[ADD];
    image_kernel kernels[] = {
        add, add, add, {registry_op(test_registry(), OP_COUNT), no_attributes}};
    content.kernels = kernels;
    content.kernel_count = NEGATE + 1;
    tvmb_executable *executable;
    assert_ok(executable_from_image(&content, test_registry(), &executable));
    return executable;
}

static void an_op_with_no_gpu_kernel_runs_on_the_cpu_at_every_invoke(void **state)
{
    (void)state;
    tvmb_executable *executable =
        chain_with((tvmb_implementation){.name = "c", .run = copy_on_cpu});
    assert_string_equal(tvmb_executable_cpu_op(executable, "cuda", 0), "test::copy@1");
    assert_null(tvmb_executable_cpu_op(executable, "cuda", 1));
    assert_null(tvmb_executable_cpu_op(executable, NULL, 0));
    tvmb_vm *vm = start_executable(executable);
    cpu_runs = 0;
    for (int i = 1; i < 6; i++) {
        mark();
        assert_ok(INVOKE(vm, just(i)));
        assert_int_equal(SINCE_MARK(waits), 2);
        assert_int_equal(cpu_runs, 2 * i);
        assert_holds(output(vm, 0), SHAPE(1), VALUES(8 * i));
    }
}

static tvmb_status add_result(const tvmb_kernel_run *run, void *total)
{
    tvmb_tensor *copy;
    TRY(tvmb_kernel_run_copy(run, run->call->outputs[0], &copy));
    *(float *)total += *(const float *)tvmb_tensor_data(copy);
    tvmb_tensor_release(copy);
    return NULL;
}

static void calls_on_either_side_can_be_watched_and_tuned(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start_executable(chain_with((tvmb_implementation){.name = "c", .run = copy_on_cpu}));
    float total = 0;
    tvmb_vm_set_observer(vm, add_result, &total);
    assert_ok(INVOKE(vm, just(1)));
    assert_true(total == 2 + 2 + 4 + 4 + 8);

    tvmb_tuning *tuning;
    tvmb_vm_set_observer(vm, NULL, NULL);
    assert_ok(tvmb_tuning_create(&tuning));
    assert_ok(tvmb_vm_tune(vm, "main", NULL, tuning));
    assert_int_equal(tuning->count, 1);
    assert_string_equal(tuning->records[0].implementation, "map_cuda");
    tvmb_tuning_free(tuning);
}

static void an_added_gpu_kernel_takes_its_turn_in_the_stream(void **state)
{
    (void)state;
    tvmb_executable *executable =
        chain_with((tvmb_implementation){.name = "g", .device = "cuda", .run = copy_on_gpu});
    assert_null(tvmb_executable_cpu_op(executable, "cuda", 0));
    tvmb_vm *vm = start_executable(executable);
    mark();
    repeat(vm, just(1), 4);
    assert_ok(INVOKE(vm, just(2)));
    assert_int_equal(SINCE_MARK(waits), 0);
    assert_holds(output(vm, 0), SHAPE(1), VALUES(16));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gpu_test(an_invoke_that_repeats_becomes_one_graph),
        gpu_test(graphs_follow_inputs_and_outputs_that_move),
        gpu_test(a_copy_to_the_callers_memory_is_a_kernel),
        gpu_test(only_so_many_graphs_are_kept),
        gpu_test(work_goes_on_the_callers_stream_after_the_work_so_far),
        gpu_test(an_output_is_safe_in_another_stream_while_in_use),
        gpu_test(one_vms_output_feeds_another_without_a_wait),
        gpu_test(an_invoke_waits_for_its_lookups_but_not_for_what_follows),
        gpu_test(a_stream_that_is_being_captured_is_refused),
        gpu_test(an_op_with_no_gpu_kernel_runs_on_the_cpu_at_every_invoke),
        gpu_test(calls_on_either_side_can_be_watched_and_tuned),
        gpu_test(an_added_gpu_kernel_takes_its_turn_in_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
