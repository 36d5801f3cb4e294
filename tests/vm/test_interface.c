/* The rules of set_input, invoke and get_outputs: messages, lifetimes and aliasing. */
#include "tests/vm/harness.h"
#include "vm/executable.h"

#include <stdlib.h>

#define VECTOR(...) \
    tensor_of(TVMB_F32, SHAPE(COUNT_OF(((double[]){__VA_ARGS__}))), VALUES(__VA_ARGS__))

static const char sum_of_two[] =
    "input ids f32[batch, length, 2]; input mask f32[batch, length, 2]; output y f32[b, l, 2];"
    "dimension b, ids, 0; dimension l, ids, 1; allocate_output y, 0, f32, [b, l, 2];"
    "call add, [ids, mask], [y], [], s; return [y]";

static const char negation[] =
    "input x f32[n]; output y f32[n]; dimension n, x, 0;"
    "allocate_output y, 0, f32, [n]; call negate, [x], [y], [], s; return [y]";

static const char append[] =
    "input past f32[n]; input x f32[]; output present f32[m]; dimension n, past, 0; iadd m, n, 1;"
    "grow past, m; view tail, past, n, [], []; fread f, x, 0; fwrite tail, [f]; return [past]";

static tvmb_tensor *number(double value)
{
    return tensor_of(TVMB_F32, SCALAR, VALUES(value));
}

static void wrong_inputs_are_explained_in_the_callers_terms(void **state)
{
    (void)state;
    tvmb_vm *vm = start(sum_of_two);
    tvmb_tensor *good = tensor_of(TVMB_F32, SHAPE(1, 16, 2), NO_VALUES);
    assert_fails(tvmb_vm_invoke(vm, "main"), TVMB_INVALID_STATE,
                 "missing inputs \"ids\", \"mask\"");
    assert_fails(INVOKE(vm, good), TVMB_INVALID_STATE,
                 "missing input \"mask\"; the inputs are \"ids\", \"mask\"");
    assert_fails(
        tvmb_vm_set_input(vm, "main", "musk", good), TVMB_NOT_FOUND,
        "unknown input \"musk\" (did you mean \"mask\"?); the inputs are \"ids\", \"mask\"");
    assert_fails(tvmb_vm_set_input(vm, "man", "ids", good), TVMB_NOT_FOUND,
                 "unknown function \"man\" (did you mean \"main\"?); the functions are \"main\"");
    assert_fails(tvmb_vm_set_input_at(vm, "main", 2, good), TVMB_NOT_FOUND, "no input 2");
    assert_fails(INVOKE(vm, tensor_of(TVMB_F64, SHAPE(1, 16, 2), NO_VALUES)), TVMB_INVALID_ARGUMENT,
                 "input \"ids\": the dtype is f64, but must be f32 (got f64[1, 16, 2], expected "
                 "f32[batch, length, 2]); convert each element to f32 first");
    assert_fails(INVOKE(vm, VECTOR(1)), TVMB_INVALID_ARGUMENT,
                 "the rank is 1, but must be 3 (got f32[1], expected f32[batch, length, 2])");
    assert_fails(INVOKE(vm, tensor_of(TVMB_F32, SHAPE(1, 16, 3), NO_VALUES)), TVMB_INVALID_ARGUMENT,
                 "input \"ids\": axis 2 is 3, but must be 2");
    assert_fails(INVOKE(vm, good, tensor_of(TVMB_F32, SHAPE(1, 12, 2), NO_VALUES)),
                 TVMB_INVALID_ARGUMENT,
                 "input \"mask\": axis 1 is 12, but \"ids\" set length to 16");

    assert_ok(tvmb_vm_set_input(vm, "main", "mask", good));
    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_ok(tvmb_vm_set_input(vm, "main", "ids", NULL));
    assert_fails(tvmb_vm_invoke(vm, "main"), TVMB_INVALID_STATE, "missing input \"ids\"");
}

static void outputs_exist_only_after_a_successful_invoke(void **state)
{
    (void)state;
    tvmb_vm *vm = start("input x f32[n]; output y f32[n]; dimension n, x, 0;"
                        "check_at_most n, 1, long; return [x]");
    tvmb_tensor *y;
    assert_fails(tvmb_vm_get_output(vm, "main", "y", &y), TVMB_INVALID_STATE, "no outputs");
    assert_ok(INVOKE(vm, VECTOR(1)));
    assert_fails(tvmb_vm_get_output(vm, "main", "z", &y), TVMB_NOT_FOUND, "the outputs are \"y\"");
    assert_fails(INVOKE(vm, VECTOR(1, 2)), TVMB_INVALID_ARGUMENT, "long");
    assert_fails(tvmb_vm_get_output(vm, "main", "y", &y), TVMB_INVALID_STATE, "no outputs");
    assert_ok(INVOKE(vm, VECTOR(3)));
    assert_ok(tvmb_vm_get_output(vm, "main", "y", &y));
    assert_holds(y, SHAPE(1), VALUES(3));
}

static void a_result_must_match_the_signature(void **state)
{
    (void)state;
    assert_fails(tvmb_vm_invoke(start("output y i32[6]; return [ramp]"), "main"),
                 TVMB_INVALID_ARGUMENT, "result \"y\": the dtype is f32");
    assert_fails(INVOKE(start("mutated x f32[n]; return [ramp]"), VECTOR(1)), TVMB_INVALID_ARGUMENT,
                 "has shape [6], but the tensor that it goes to has [1]");
}

static void a_scalar_input_takes_any_tensor_of_one_element(void **state)
{
    (void)state;
    tvmb_vm *vm = start("mutated x f32[]; output y f32[]; allocate y, f32, [];"
                        "call negate, [x], [y], [], s; return [x, y]");
    tvmb_tensor *x = tensor_of(TVMB_F32, SHAPE(1, 1), VALUES(4));
    assert_ok(INVOKE(vm, x));
    assert_holds(output(vm, 0), SCALAR, VALUES(4));
    assert_holds(x, SHAPE(1, 1), VALUES(-4));
    assert_fails(INVOKE(vm, VECTOR(1, 2)), TVMB_INVALID_ARGUMENT, "the rank is 1, but must be 0");
}

static void inputs_may_be_empty_or_strided_and_are_read_at_each_invoke(void **state)
{
    (void)state;
    tvmb_vm *vm = start(negation);
    assert_ok(INVOKE(vm, wrap((tvmb_buffer){0, NULL, TVMB_F32, SHAPE(0)})));
    assert_holds(output(vm, 0), SHAPE(0), NO_VALUES);

    float elements[] = {1, 2, 3, 4, 5};
    assert_ok(
        INVOKE(vm, wrap((tvmb_buffer){0, elements + 4, TVMB_F32, SHAPE(3), (int64_t[]){-2}})));
    assert_holds(output(vm, 0), SHAPE(3), VALUES(-5, -3, -1));
    elements[0] = 9;
    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_holds(output(vm, 0), SHAPE(3), VALUES(-5, -3, -9));
}

static void outputs_outlive_later_calls_and_the_vm(void **state)
{
    (void)state;
    tvmb_vm *vm = start(negation);
    assert_ok(INVOKE(vm, VECTOR(1, 2)));
    tvmb_tensor *first = keep_output(vm, 0);
    assert_ok(INVOKE(vm, output(vm, 0)));
    assert_ok(INVOKE(vm, output(vm, 0)));
    assert_ok(INVOKE(vm, output(vm, 0)));
    tvmb_tensor *last = keep_output(vm, 0);
    stop(vm);
    assert_holds(first, SHAPE(2), VALUES(-1, -2));
    assert_holds(last, SHAPE(2), VALUES(1, 2));
    assert_string_equal(tvmb_tensor_device(last), vm_options.device ? vm_options.device : "cpu");

    vm_options.device = NULL;
    vm = start(negation);
    assert_ok(INVOKE(vm, last));
    assert_holds(output(vm, 0), SHAPE(2), VALUES(-1, -2));
}

static void outputs_share_nothing(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start("input x f32[]; output a f32[]; output b f32[]; output c f32[];"
              "output d f32[]; output e f32[]; reserve 0, 4; place arena, 0, 0, f32, [];"
              "allocate pooled, f32, []; call negate, [x], [arena], [], s;"
              "call add, [x, x], [pooled], [], s; return [x, three, arena, pooled, pooled]");
    tvmb_tensor *seen[16] = {number(1)};
    size_t count = 1;
    for (int round = 0; round < 3; round++) {
        assert_ok(INVOKE(vm, seen[round ? count - 1 : 0]));
        for (size_t i = 0; i < 5; i++)
            seen[count++] = keep_output(vm, i);
    }
    static const double expected[16] = {1, 1, 3, -1, 2, 2, 2, 3, -2, 4, 4, 4, 3, -4, 8, 8};
    for (size_t i = 0; i < count; i++) {
        assert_holds(seen[i], SCALAR, VALUES(expected[i]));
        for (size_t j = 0; j < i; j++)
            assert_ptr_not_equal(tvmb_tensor_data(seen[i]), tvmb_tensor_data(seen[j]));
    }
}

static void code_cannot_write_an_input(void **state)
{
    (void)state;
    tvmb_vm *maker = start(negation);
    assert_ok(INVOKE(maker, VECTOR(1)));
    tvmb_tensor *inputs[] = {VECTOR(-1), output(maker, 0)};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        assert_fails(
            INVOKE(start("input x f32[1]; call negate, [x], [x], [], s; return []"), inputs[i]),
            TVMB_INVALID_MODEL, "a constant or an input");
        assert_ok(INVOKE(start("input x f32[1]; unshare x; fwrite x, [5]; return []"), inputs[i]));
        tvmb_status_free(
            INVOKE(start("input x f32[1]; grow x, 2; fwrite x, [5, 6]; return []"), inputs[i]));
        assert_holds(inputs[i], SHAPE(1), VALUES(-1));
    }
}

static void a_cache_that_is_fed_back_grows_in_place_and_earlier_outputs_stay(void **state)
{
    (void)state;
    tvmb_vm *vm = start(append);
    assert_ok(INVOKE(vm, VECTOR(1), number(2)));
    tvmb_tensor *two = keep_output(vm, 0);
    assert_ok(INVOKE(vm, two, number(3)));
    tvmb_tensor *three = keep_output(vm, 0);
    assert_ptr_equal(tvmb_tensor_data(two), tvmb_tensor_data(three));

    assert_ok(INVOKE(vm, two, number(7)));
    assert_holds(output(vm, 0), SHAPE(3), VALUES(1, 2, 7));
    assert_holds(two, SHAPE(2), VALUES(1, 2));
    assert_holds(three, SHAPE(3), VALUES(1, 2, 3));

    int moves = 0;
    while (tvmb_tensor_shape(output(vm, 0))[0] < (vm_options.device ? 256 : 4096)) {
        void *before = tvmb_tensor_data(output(vm, 0));
        assert_ok(INVOKE(vm, output(vm, 0)));
        moves += tvmb_tensor_data(output(vm, 0)) != before;
    }
    assert_in_range(moves, 1, 8);
}

static void results_go_to_the_callers_buffers(void **state)
{
    (void)state;
    tvmb_vm *vm = start(negation);
    tvmb_tensor *buffer = VECTOR(0, 0);
    assert_ok(tvmb_vm_set_output(vm, "main", "y", buffer));
    assert_ok(INVOKE(vm, VECTOR(1, 2)));
    assert_ptr_equal(output(vm, 0), buffer);
    assert_holds(buffer, SHAPE(2), VALUES(-1, -2));
    assert_fails(INVOKE(vm, VECTOR(1, 2, 3)), TVMB_INVALID_ARGUMENT, "\"y\" has shape [3]");

    assert_ok(tvmb_vm_set_output_at(vm, "main", 0, NULL));
    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_holds(output(vm, 0), SHAPE(3), VALUES(-1, -2, -3));
    assert_holds(buffer, SHAPE(2), VALUES(-1, -2));
}

static void a_buffer_may_be_an_input_too(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start("input x f32[3]; output y f32[3]; output z f32[3]; view back, x, 2, [3], [-1];"
              "allocate_output y, 0, f32, [3]; call negate, [back], [y], [], s; return [y, x]");
    tvmb_tensor *x = VECTOR(1, 2, 3);
    tvmb_tensor *z = VECTOR(0, 0, 0);
    assert_ok(tvmb_vm_set_output(vm, "main", "y", x));
    assert_ok(tvmb_vm_set_output(vm, "main", "z", z));
    assert_ok(INVOKE(vm, x));
    assert_holds(x, SHAPE(3), VALUES(-3, -2, -1));
    assert_holds(z, SHAPE(3), VALUES(1, 2, 3));

    assert_ok(tvmb_vm_set_output(vm, "main", "z", x));
    assert_fails(tvmb_vm_invoke(vm, "main"), TVMB_INVALID_ARGUMENT, "the same memory");
}

static void an_input_that_is_also_a_buffer_is_not_grown_in_place(void **state)
{
    (void)state;
    tvmb_vm *vm = start("input x f32[2]; output longer f32[3]; output minus f32[2];"
                        "allocate minus, f32, [2]; call negate, [x], [minus], [], s;"
                        "grow x, 3; view tail, x, 2, [1], [1]; fwrite tail, [9];"
                        "return [x, minus]");
    assert_ok(INVOKE(vm, VECTOR(1, 2)));
    tvmb_tensor *x = keep_output(vm, 1);
    assert_ok(tvmb_vm_set_output(vm, "main", "minus", x));
    assert_ok(INVOKE(vm, x));
    assert_holds(output(vm, 0), SHAPE(3), VALUES(-1, -2, 9));
    assert_holds(x, SHAPE(2), VALUES(1, 2));
}

static void results_reach_the_right_buffers_whichever_the_code_used(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start("output p f32[]; output q f32[]; output r f32[];"
              "allocate_output a, 0, f32, []; allocate_output b, 1, f32, [];"
              "allocate_output c, 1, f32, []; fwrite a, [1]; fwrite b, [2]; fwrite c, [3];"
              "return [b, a, a]");
    tvmb_tensor *p = number(0);
    tvmb_tensor *q = number(0);
    assert_ok(tvmb_vm_set_output(vm, "main", "p", p));
    assert_ok(tvmb_vm_set_output(vm, "main", "q", q));
    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_holds(p, SCALAR, VALUES(2));
    assert_holds(q, SCALAR, VALUES(1));
    assert_holds(output(vm, 2), SCALAR, VALUES(1));
}

static void tensors_that_would_be_written_must_be_writable(void **state)
{
    (void)state;
    float elements[4];
    tvmb_tensor *fixed = wrap((tvmb_buffer){0, elements, TVMB_F32, SHAPE(2), .read_only = true});
    tvmb_tensor *repeated = wrap((tvmb_buffer){0, elements, TVMB_F32, SHAPE(2), (int64_t[]){0}});
    tvmb_vm *vm = start("mutated x f32[n]; output y f32[n]; return [x, x]");
    assert_fails(tvmb_vm_set_output(vm, "main", "y", fixed), TVMB_INVALID_ARGUMENT, "read-only");
    assert_fails(tvmb_vm_set_output(vm, "main", "y", repeated), TVMB_INVALID_ARGUMENT,
                 "not row-major");
    assert_fails(tvmb_vm_set_output(vm, "main", "y", number(0)), TVMB_INVALID_ARGUMENT,
                 "output \"y\": the rank");
    assert_fails(INVOKE(vm, fixed), TVMB_INVALID_ARGUMENT, "read-only");
    assert_fails(INVOKE(vm, repeated), TVMB_INVALID_ARGUMENT, "broadcast");
}

static void mutated_inputs_are_written_only_on_success(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start("mutated a f32[2]; mutated b f32[n]; allocate_output c, 1, f32, [2];"
              "call negate, [a], [c], [], s; view first, b, 0, [2], [1]; return [first, c]");
    float elements[] = {1, 0, 2};
    tvmb_tensor *a = wrap((tvmb_buffer){0, elements, TVMB_F32, SHAPE(2), (int64_t[]){2}});
    assert_fails(INVOKE(vm, a, VECTOR(3, 4, 5)), TVMB_INVALID_ARGUMENT, "\"b\" has shape [2]");
    assert_holds(a, SHAPE(2), VALUES(1, 2));

    tvmb_tensor *b = VECTOR(3, 4);
    assert_ok(INVOKE(vm, a, b));
    assert_memory_equal(elements, ((float[]){3, 0, 4}), sizeof elements);
    assert_holds(b, SHAPE(2), VALUES(-1, -2));
}

static void a_mutated_input_shares_no_element_with_another_destination(void **state)
{
    (void)state;
    tvmb_vm *vm = start("mutated a f32[2]; mutated b f32[2]; output y f32[2]; return [a, b, a]");
    tvmb_tensor *x = VECTOR(1, 2);
    assert_fails(INVOKE(vm, x, x), TVMB_INVALID_ARGUMENT, "\"a\" and \"b\" would both");

    float elements[] = {1, 2, 3, 4};
    tvmb_tensor *even = wrap((tvmb_buffer){0, elements, TVMB_F32, SHAPE(2), (int64_t[]){2}});
    tvmb_tensor *odd = wrap((tvmb_buffer){0, elements + 1, TVMB_F32, SHAPE(2), (int64_t[]){2}});
    assert_ok(INVOKE(vm, even, odd));
    assert_memory_equal(elements, ((float[]){2, 1, 4, 3}), sizeof elements);

    assert_ok(tvmb_vm_set_output(vm, "main", "y", x));
    assert_fails(INVOKE(vm, even, x), TVMB_INVALID_ARGUMENT, "\"y\" and \"b\" would both");
    assert_holds(x, SHAPE(2), VALUES(1, 2));
}

static void the_callers_device_memory_is_found_by_name(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start("mutated x f32[2]; allocate y, f32, [2]; call negate, [x], [y], [], s; return [y]");
    float elements[] = {1, 5, 2};
    void *memory = test_device.allocate(&test_device, sizeof elements);
    assert_ok(test_device.upload(&test_device, memory, elements, sizeof elements));

    tvmb_buffer buffer = {0, memory, TVMB_F32, SHAPE(2), (int64_t[]){2}, "test"};
    assert_ok(INVOKE(vm, wrap(buffer)));
    assert_fails(tvmb_tensor_read(wrap(buffer), elements, 8), TVMB_UNSUPPORTED, "\"test\"");
    assert_ok(test_device.download(&test_device, elements, memory, sizeof elements));
    assert_memory_equal(elements, ((float[]){-1, 5, -2}), sizeof elements);
    buffer.device = "abacus";
    assert_fails(INVOKE(vm, wrap(buffer)), TVMB_NOT_FOUND, "abacus");
    test_device.free(&test_device, memory);
}

static void weights_are_uploaded_once_for_all_vms(void **state)
{
    (void)state;
    tvmb_executable *executable;
    assert_ok(executable_from_image(assemble("output y f32[]; return [three]").content,
                                    test_registry(), &executable));
    size_t before = test_device_traffic().uploaded_bytes;
    start_executable(executable_retain(executable));
    size_t after = test_device_traffic().uploaded_bytes;
    assert_int_equal(after > before, vm_options.device == test_device.name);

    tvmb_vm *second = start_executable(executable);
    assert_ok(tvmb_vm_invoke(second, "main"));
    assert_int_equal(test_device_traffic().uploaded_bytes, after);
    assert_holds(output(second, 0), SCALAR, VALUES(3));
}

static void each_function_has_its_own_inputs_and_outputs(void **state)
{
    (void)state;
    assembly made = assemble(negation);
    image_function functions[] = {*made.function, *made.function};
    functions[0].name = "other";
    made.content->functions = functions;
    made.content->function_count = 2;
    tvmb_executable *executable;
    assert_ok(executable_from_image(made.content, test_registry(), &executable));
    tvmb_vm *vm = start_executable(executable);

    tvmb_tensor *y;
    assert_ok(tvmb_vm_set_input(vm, "other", "x", VECTOR(7)));
    assert_ok(INVOKE(vm, VECTOR(1, 2)));
    assert_ok(tvmb_vm_invoke(vm, "other"));
    assert_ok(tvmb_vm_get_output(vm, "other", "y", &y));
    assert_holds(y, SHAPE(1), VALUES(-7));
    assert_holds(output(vm, 0), SHAPE(2), VALUES(-1, -2));
}

static void count_release(void *owner)
{
    ++*(int *)owner;
}

static void the_callers_memory_is_released_with_its_last_reference(void **state)
{
    (void)state;
    float element = 1;
    int releases = 0;
    tvmb_buffer buffer = {sizeof buffer,     &element, TVMB_F32, SHAPE(1), .release = count_release,
                          .owner = &releases};
    tvmb_tensor *tensor;
    assert_ok(tvmb_tensor_wrap(&buffer, &tensor));
    tvmb_vm *vm =
        start("input x f32[1]; output y f32[1]; list_empty l; list_insert l, 0, x; return [x]");
    assert_ok(INVOKE(vm, tensor));
    tvmb_tensor_release(tensor);
    assert_int_equal(releases, 0);
    assert_ok(tvmb_vm_set_input(vm, "main", "x", NULL));
    assert_int_equal(releases, 1);
}

static void impossible_tensors_are_refused(void **state)
{
    (void)state;
    int32_t elements[4];
    const struct {
        tvmb_buffer buffer;
        const char *words;
    } cases[] = {
        {{0, elements, 99, SHAPE(1)}, "99 is not a dtype"},
        {{0, elements, TVMB_I32, 13}, "the rank is 13"},
        {{0, elements, TVMB_I32, 1}, "the shape is NULL"},
        {{0, elements, TVMB_I32, SHAPE(-1)}, "negative"},
        {{0, elements, TVMB_I32, SHAPE(INT64_MAX, 2)}, "too large"},
        {{0, elements, TVMB_I32, SHAPE(3), (int64_t[]){INT64_MIN}}, "the strides"},
        {{0, NULL, TVMB_I32, SHAPE(1)}, "the data is NULL"},
        {{0, (char *)elements + 1, TVMB_I32, SHAPE(1)}, "aligned to 4 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tvmb_buffer buffer = cases[i].buffer;
        buffer.size = sizeof buffer;
        tvmb_tensor *tensor;
        assert_fails(tvmb_tensor_wrap(&buffer, &tensor), TVMB_INVALID_ARGUMENT, cases[i].words);
        assert_null(tensor);
    }
    assert_fails(tvmb_tensor_read(VECTOR(1, 2), elements, 4), TVMB_INVALID_ARGUMENT, "has 8 bytes");
}

static const char asking[] = "input x f32[n]; output y i64[]; callback r, \"ask\", [x, packed];"
                             "allocate y, i64, []; iwrite y, [r]; return [y]";

static tvmb_status keep_and_reply(const tvmb_event *event, int64_t *reply, void *kept)
{
    assert_string_equal(event->source, "ask");
    assert_int_equal(event->count, 2);
    assert_int_equal(*reply, 0);
    assert_holds(event->values[1], SHAPE(2, 3), VALUES(0, 1, 2, 3, 4, 5));
    *(tvmb_tensor **)kept = own(tvmb_tensor_retain(event->values[0]));
    *reply = -7;
    return NULL;
}

static void a_callback_gets_host_copies_and_replies(void **state)
{
    (void)state;
    tvmb_vm *vm = start(asking);
    tvmb_tensor *kept = NULL;
    tvmb_vm_set_callback(vm, keep_and_reply, (void *)&kept);
    assert_ok(INVOKE(vm, VECTOR(4, 5)));
    assert_holds(output(vm, 0), SCALAR, VALUES(-7));

    tvmb_vm_set_callback(vm, NULL, NULL);
    assert_ok(INVOKE(vm, VECTOR(6, 7)));
    assert_holds(output(vm, 0), SCALAR, VALUES(0));
    stop(vm);
    assert_string_equal(tvmb_tensor_device(kept), "cpu");
    assert_holds(kept, SHAPE(2), VALUES(4, 5));
}

/* The first element of x says what to try. */
static tvmb_status meddle(const tvmb_event *event, int64_t *reply, void *vm)
{
    *reply = (int64_t)event->count;
    switch ((int)*(const float *)tvmb_tensor_data(event->values[0])) {
    case 0:
        return tvmb_vm_invoke(vm, "main");
    case 1:
        return tvmb_vm_set_input(vm, "main", "x", NULL);
    case 2:
        tvmb_vm_cancel(vm);
        return NULL;
    default:
        return NULL;
    }
}

static void a_callback_can_fail_or_cancel_its_vm_but_not_use_it(void **state)
{
    (void)state;
    tvmb_vm *vm = start(asking);
    tvmb_vm_set_callback(vm, meddle, vm);
    assert_fails(INVOKE(vm, VECTOR(0)), TVMB_INVALID_STATE, "cannot use the VM");
    assert_fails(INVOKE(vm, VECTOR(1)), TVMB_INVALID_STATE, "cannot use the VM");
    assert_fails(INVOKE(vm, VECTOR(2)), TVMB_CANCELLED, "cancelled");
    assert_ok(INVOKE(vm, VECTOR(3)));
}

static tvmb_status meddle_as_observer(const tvmb_kernel_run *run, void *vm)
{
    (void)run;
    tvmb_tuning *tuning;
    assert_ok(tvmb_tuning_create(&tuning));
    assert_fails(tvmb_vm_set_input(vm, "main", "x", NULL), TVMB_INVALID_STATE, "cannot use the VM");
    assert_fails(tvmb_vm_tune(vm, "main", NULL, tuning), TVMB_INVALID_STATE, "cannot use the VM");
    tvmb_tuning_free(tuning);
    return tvmb_vm_invoke(vm, "main");
}

static void an_observer_cannot_use_its_vm(void **state)
{
    (void)state;
    tvmb_vm *vm = start("input x f32[2]; output y f32[2]; dimension n, x, 0; allocate y, f32, [n];"
                        "call negate, [x], [y], [], s; return [y]");
    tvmb_vm_set_observer(vm, meddle_as_observer, vm);
    assert_fails(INVOKE(vm, VECTOR(1, 2)), TVMB_INVALID_STATE, "cannot use the VM");
    tvmb_vm_set_observer(vm, NULL, NULL);
    assert_ok(INVOKE(vm, VECTOR(1, 2)));
    assert_holds(output(vm, 0), SHAPE(2), VALUES(-1, -2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vm_test(wrong_inputs_are_explained_in_the_callers_terms),
        vm_test(outputs_exist_only_after_a_successful_invoke),
        vm_test(a_result_must_match_the_signature),
        vm_test(a_scalar_input_takes_any_tensor_of_one_element),
        vm_test(inputs_may_be_empty_or_strided_and_are_read_at_each_invoke),
        vm_test(outputs_outlive_later_calls_and_the_vm),
        vm_test(outputs_share_nothing),
        vm_test(code_cannot_write_an_input),
        vm_test(a_cache_that_is_fed_back_grows_in_place_and_earlier_outputs_stay),
        vm_test(results_go_to_the_callers_buffers),
        vm_test(a_buffer_may_be_an_input_too),
        vm_test(an_input_that_is_also_a_buffer_is_not_grown_in_place),
        vm_test(results_reach_the_right_buffers_whichever_the_code_used),
        vm_test(tensors_that_would_be_written_must_be_writable),
        vm_test(mutated_inputs_are_written_only_on_success),
        vm_test(a_mutated_input_shares_no_element_with_another_destination),
        vm_test(the_callers_device_memory_is_found_by_name),
        vm_test(weights_are_uploaded_once_for_all_vms),
        vm_test(each_function_has_its_own_inputs_and_outputs),
        vm_test(the_callers_memory_is_released_with_its_last_reference),
        vm_test(impossible_tensors_are_refused),
        vm_test(a_callback_gets_host_copies_and_replies),
        vm_test(a_callback_can_fail_or_cancel_its_vm_but_not_use_it),
        vm_test(an_observer_cannot_use_its_vm),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
