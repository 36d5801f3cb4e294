/* The harness of the kernel tests. */
#include "tests/kernels/harness.h"

#include "kernels/base/context.h"
#include "kernels/base/element.h"
#include "kernels/base/integer.h"
#include "tests/support/seeds.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_HELD = 1 << 16,
    GUARD_SIZE = 256,
    GUARD_BYTE = 0xa5,
    DIRT_BYTE = 0x7b, /* as a float of any size, a large number: NaN would hide a missed store */
};

static void *held[MOST_HELD];
static int held_count;

/* SplitMix64. */
static uint64_t random_bits(void)
{
    static uint64_t state;
    uint64_t bits = state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

int64_t random_integer(int64_t low, int64_t high)
{
    uint64_t count = (uint64_t)high - (uint64_t)low + 1;
    return int_add(low, (int64_t)(count ? random_bits() % count : random_bits()));
}

double random_real(double low, double high)
{
    return low + (high - low) * (double)(random_bits() >> 11) * 0x1p-53;
}

static void *allocate(int64_t size, int byte)
{
    assert_true(held_count < MOST_HELD);
    void *memory = host_device.allocate(&host_device, (size_t)size);
    assert_non_null(memory);
    held[held_count++] = memory;
    return memset(memory, byte, (size_t)size);
}

static void release_down_to(int count)
{
    while (held_count > count)
        host_device.free(&host_device, held[--held_count]);
}

void release_tensors(void)
{
    release_down_to(0);
}

static int64_t byte_size(const tvmb_view *view)
{
    int64_t size = 0;
    assert_true(layout_byte_size(view->layout, view->dtype, view->rank, view->shape, &size));
    return size;
}

static void *address_of(const tvmb_view *view, int64_t number)
{
    int64_t offset = 0;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        offset += number % view->shape[axis] * view->strides[axis];
        number /= view->shape[axis];
    }
    return element_address(view->dtype, view->data, offset);
}

scalar scalar_at(const tvmb_view *view, int64_t number)
{
    return scalar_load(view->dtype, address_of(view, number), 0);
}

double value_at(const tvmb_view *view, int64_t number)
{
    return scalar_cast(scalar_at(view, number), view->dtype, TVMB_F64).f;
}

static void store_value(const tvmb_view *view, void *address, double value)
{
    scalar_store(view->dtype, address, 0, scalar_cast((scalar){.f = value}, TVMB_F64, view->dtype));
}

void set_value(const tvmb_view *view, int64_t number, double value)
{
    store_value(view, address_of(view, number), value);
}

tvmb_view zero_tensor(tvmb_dtype dtype, int_list shape)
{
    tvmb_view view = view_dense(NULL, dtype, (int)shape.count, shape.at);
    view.data = allocate(byte_size(&view), 0);
    return view;
}

tvmb_view random_tensor(tvmb_dtype dtype, int_list shape)
{
    tvmb_view view = zero_tensor(dtype, shape);
    int64_t count = view_element_count(&view);
    int64_t low = dtype == TVMB_BOOL || dtype_is_unsigned(dtype) ? 0 : -9;
    int64_t high = dtype == TVMB_BOOL ? 1 : 9;
    for (int64_t i = 0; i < count; i++) {
        scalar value = dtype_is_float(dtype) ? (scalar){.f = random_real(-1, 1)}
                                             : (scalar){.i = random_integer(low, high)};
        scalar_store(dtype, view.data, i, value);
    }
    return view;
}

tvmb_view tensor_of(tvmb_dtype dtype, int_list shape, const double *values, size_t count)
{
    tvmb_view view = zero_tensor(dtype, shape);
    assert_int_equal(view_element_count(&view), count);
    for (size_t i = 0; i < count; i++)
        set_value(&view, (int64_t)i, values[i]);
    return view;
}

tvmb_view scrambled(tvmb_view source)
{
    int order[TVMB_MAX_RANK] = {0};
    for (int i = 0; i < source.rank; i++) {
        int64_t other = random_integer(0, i);
        order[i] = order[other];
        order[other] = i;
    }

    tvmb_view copy = source;
    int64_t extent = 1;
    int64_t start = 0;
    for (int i = 0; i < source.rank; i++) {
        int64_t stride = extent + (random_integer(0, 3) == 0);
        int64_t reach = stride * int_max(source.shape[order[i]] - 1, 0);
        bool is_reversed = random_integer(0, 4) == 0;
        copy.strides[order[i]] = is_reversed ? -stride : stride;
        start += is_reversed ? reach : 0;
        extent += reach;
    }
    void *memory = allocate(extent * element_size(source.dtype), DIRT_BYTE);
    copy.data = element_address(source.dtype, memory, start);
    for (int64_t i = view_element_count(&source) - 1; i >= 0; i--)
        memcpy(address_of(&copy, i), address_of(&source, i), tvmb_dtype_size(source.dtype));
    return copy;
}

tvmb_view in_panels(tvmb_view source)
{
    tvmb_view copy = source;
    copy.layout = TVMB_LAYOUT_PANELS;
    memset(copy.strides, 0, sizeof copy.strides);
    copy.data = allocate(byte_size(&copy), DIRT_BYTE);
    view_copy(&copy, &source);
    return copy;
}

tvmb_view random_narrow(tvmb_dtype dtype, int_list shape, narrow_format format)
{
    tvmb_view made = view_dense(NULL, dtype, (int)shape.count, shape.at);
    made.layout = narrow_layout(format);
    int64_t size = byte_size(&made);
    made.data = allocate(size, 0);
    if (!narrow_is_integer(format.element)) {
        for (int64_t i = 0; i < size / 2; i++)
            scalar_store(narrow_dtype(format.element), made.data, i,
                         (scalar){.f = random_real(-1, 1)});
        return made;
    }
    narrow_matrix parts = narrow_matrix_of(&made);
    for (uint8_t *byte = parts.panels; byte < (uint8_t *)made.data + size; byte++)
        *byte = (uint8_t)random_integer(0, UINT8_MAX);
    double codes = 1 << narrow_bits(format.element);
    for (int64_t row = 0; row < parts.rows; row++) {
        parts.row_scales[row] = (float)random_real(0.5, 1);
        parts.row_offsets[row] = (float)random_real(-0.1, 0.1);
        for (int64_t column = 0; row % format.group == 0 && column < parts.columns; column++) {
            float *scale =
                (float *)(void *)narrow_header(&parts, row, column) + column % PANEL_WIDTH;
            scalar zero = {.f = random_real(-codes / 4, codes / 4)};
            *scale = (float)random_real(0.5 / codes, 1 / codes);
            if (format.scaling == SCALING_SHORT)
                scalar_store(TVMB_BF16, scale, 0, zero);
            if (format.scaling == SCALING_FULL)
                scalar_store(TVMB_F32, scale, PANEL_WIDTH, zero);
        }
    }
    return made;
}

static void print_shape(const char *label, const tvmb_view *view)
{
    print_error(" %s %s[", label, tvmb_dtype_name(view->dtype));
    for (int axis = 0; axis < view->rank; axis++)
        print_error("%s%" PRId64, axis ? ", " : "", view->shape[axis]);
    print_error("]\n");
}

static bool scalars_agree(tvmb_dtype dtype, scalar actual, scalar expected, tolerance bound)
{
    if (!dtype_is_float(dtype))
        return actual.i == expected.i;
    if (!isfinite(expected.f))
        return actual.f == expected.f || (isnan(actual.f) && isnan(expected.f));
    return fabs(actual.f - expected.f) <= bound.absolute + bound.relative * fabs(expected.f);
}

static bool tensors_agree(const char *label, tvmb_view actual, tvmb_view expected, tolerance bound)
{
    size_t shape_size = (size_t)expected.rank * sizeof *expected.shape;
    if (actual.dtype != expected.dtype || actual.rank != expected.rank ||
        memcmp(actual.shape, expected.shape, shape_size) != 0) {
        print_shape(label, &actual);
        print_shape("should be", &expected);
        return false;
    }
    bool are_dense = view_is_dense(&actual) && view_is_dense(&expected);
    int64_t count = view_element_count(&expected);
    for (int64_t i = 0; i < count; i++) {
        scalar given =
            are_dense ? scalar_load(actual.dtype, actual.data, i) : scalar_at(&actual, i);
        scalar wanted =
            are_dense ? scalar_load(actual.dtype, expected.data, i) : scalar_at(&expected, i);
        if (!scalars_agree(expected.dtype, given, wanted, bound)) {
            print_shape(label, &actual);
            print_error(" element %" PRId64 " is %.9g, not %.9g\n", i, value_at(&actual, i),
                        value_at(&expected, i));
            return false;
        }
    }
    return true;
}

void assert_tensors_agree(const char *label, tvmb_view actual, tvmb_view expected, tolerance bound)
{
    assert_true(tensors_agree(label, actual, expected, bound));
}

static uint8_t *allocate_guarded(int64_t size)
{
    uint8_t *memory = allocate(size + 2 * GUARD_SIZE, GUARD_BYTE);
    return memset(memory + GUARD_SIZE, DIRT_BYTE, (size_t)size);
}

static void check_guards(const char *name, const uint8_t *memory, int64_t size)
{
    for (int i = 0; i < GUARD_SIZE; i++) {
        if (memory[-1 - i] != GUARD_BYTE || memory[size + i] != GUARD_BYTE)
            fail_msg("%s wrote outside its memory", name);
    }
}

/* A trial as kernels see it. */
typedef struct bound_call {
    tvmb_call call;
    const tvmb_view *inputs[OP_MAX_INPUTS];
    const tvmb_view *outputs[OP_MAX_OUTPUTS];
} bound_call;

/* Gives the trial fresh outputs. */
static tvmb_status bind(bound_call *bound, trial *source, int threads)
{
    const op_info *info = &op_table[source->op];
    tvmb_call *call = &bound->call;
    *call = (tvmb_call){
        source->attributes,           bound->inputs, bound->outputs, 0, info->output_count,
        thread_pool_reserve(threads), info};
    for (; call->input_count < OP_MAX_INPUTS && source->inputs[call->input_count].dtype;
         call->input_count++)
        bound->inputs[call->input_count] = &source->inputs[call->input_count];

    tensor_type types[OP_MAX_OUTPUTS];
    TRY(attributes_verify(info->schema, source->attributes));
    TRY(op_output_types(call, types));
    for (int i = 0; i < info->output_count; i++) {
        tvmb_view *output = &source->outputs[i];
        *output = view_dense(NULL, types[i].dtype, types[i].rank, types[i].shape);
        output->data = allocate_guarded(byte_size(output));
        bound->outputs[i] = output;
    }
    return op_check_call(call);
}

static tvmb_status run_guarded(const tvmb_implementation *kernel, const tvmb_call *call)
{
    if (view_element_count(call->outputs[0]) == 0)
        return NULL;
    void *plan = allocate((int64_t)kernel->plan_size, DIRT_BYTE);
    size_t scratch_size = 0;
    if (kernel->plan)
        TRY(kernel->plan(call, plan, &scratch_size));
    tvmb_context context = {allocate_guarded((int64_t)scratch_size), call->threads};
    tvmb_status status = kernel->run(call, plan, &context);
    if (kernel->destroy)
        kernel->destroy(plan);

    check_guards(kernel->name, context.scratch, (int64_t)scratch_size);
    for (int i = 0; i < call->output_count; i++)
        check_guards(kernel->name, call->outputs[i]->data, byte_size(call->outputs[i]));
    return status;
}

static void add_emulated(tvmb_registry *registry)
{
#ifdef EMULATES_AVX512
    extern const tvmb_implementation *const vector_implementations_emulated[];
    for (size_t i = 0; vector_implementations_emulated[i]; i++)
        assert_ok(tvmb_registry_add_implementation(registry, vector_implementations_emulated[i]));
#else
    (void)registry;
#endif
}

/* The op's available implementations, from the highest priority down, and then NULL. */
static const tvmb_implementation *implementation_of(op_id op, int index)
{
    enum {
        MOST_EACH = 32
    };
    static tvmb_registry *registry;
    static const tvmb_implementation *listed[OP_COUNT][MOST_EACH + 1];
    if (!registry) {
        assert_ok(tvmb_registry_create(&registry));
        add_emulated(registry);
        int counts[OP_COUNT] = {0};
        for (size_t i = 0; tvmb_registry_implementation(registry, i); i++) {
            const tvmb_implementation *kernel = tvmb_registry_implementation(registry, i);
            op_id implemented = op_from_name(kernel->op);
            assert_true(counts[implemented] < MOST_EACH);
            bool is_for_cpu = !kernel->device || strcmp(kernel->device, "cpu") == 0;
            if (is_for_cpu && tvmb_registry_is_available(registry, kernel))
                listed[implemented][counts[implemented]++] = kernel;
        }
    }
    return listed[op][index];
}

static const tvmb_implementation *portable_of(op_id op)
{
    int index = 0;
    while (!strstr(implementation_of(op, index)->name, "_portable"))
        index++;
    return implementation_of(op, index);
}

tvmb_status run_portable(trial *call)
{
    bound_call bound;
    tvmb_view unpacked;
    TRY(bind(&bound, call, 1));
    seed_from_call(&bound.call);
    for (int i = 0; i < bound.call.input_count; i++) {
        const tvmb_view *input = bound.inputs[i];
        if (!layout_is_narrow(input->layout))
            continue;
        unpacked = view_dense(NULL, input->dtype, input->rank, input->shape);
        unpacked.data = allocate(byte_size(&unpacked), DIRT_BYTE);
        view_copy(&unpacked, input);
        bound.inputs[i] = &unpacked;
    }
    return run_guarded(portable_of(call->op), &bound.call);
}

/* Runs a copy of the trial, unless the kernel does not take it. */
static bool run_copy(const tvmb_implementation *kernel, trial *copy, int threads)
{
    bound_call bound;
    assert_ok(bind(&bound, copy, threads));
    if (view_element_count(&copy->outputs[0]) == 0 || !implementation_takes(kernel, &bound.call))
        return false;
    assert_ok(run_guarded(kernel, &bound.call));
    return true;
}

static void check_outputs(const char *label, const trial *actual, const trial *expected,
                          tolerance bound)
{
    for (int i = 0; i < op_table[actual->op].output_count; i++) {
        if (tensors_agree(label, actual->outputs[i], expected->outputs[i], bound))
            continue;
        for (const tvmb_view *input = actual->inputs; input->dtype; input++)
            print_shape("from", input);
        fail();
    }
}

int compare_implementations(trial *call, tolerance bound)
{
    assert_ok(run_portable(call));
    int others = 0;
    int kept = held_count;
    for (int index = 0; implementation_of(call->op, index); index++) {
        const tvmb_implementation *kernel = implementation_of(call->op, index);
        bool is_portable = kernel == portable_of(call->op);
        trial alone = *call;
        trial shared = *call;
        if (!is_portable && !run_copy(kernel, &alone, 1))
            continue;
        others += !is_portable;
        check_outputs(kernel->name, &alone, call, bound);
        if (run_copy(kernel, &shared, 2))
            check_outputs(kernel->name, &shared, &alone, EXACT);
        release_down_to(kept);
    }
    return others;
}
