/* The public builder: what it makes runs, and its misuse is an error that leaves it usable. */
#include "tests/support/allocations.h"
#include "tests/support/test.h"

#include <stdlib.h>
#include <tvmb/compiler.h>

#define VALUES(...) \
    ((tvmb_values){(tvmb_value[]){__VA_ARGS__}, COUNT_OF(((tvmb_value[]){__VA_ARGS__}))})
#define INTEGERS(...) (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))
#define ATTRIBUTES(...) ((tvmb_attribute[]){__VA_ARGS__, {NULL}})

static tvmb_status apply(tvmb_builder *b, const char *op, tvmb_values inputs,
                         const tvmb_attribute *attributes, tvmb_value *result)
{
    tvmb_values outputs;
    TRY(tvmb_builder_op(b, op, inputs, attributes, &outputs));
    *result = outputs.at[0];
    return NULL;
}

/* Begins main(x: f32[n]). */
static tvmb_status begin(tvmb_builder *b, tvmb_dim *n, tvmb_value *x)
{
    TRY(tvmb_builder_function(b, "main"));
    TRY(tvmb_builder_symbol(b, "n", n));
    return tvmb_builder_input(b, "x", &(tvmb_value_type){TVMB_F32, 1, n}, x);
}

/* ---- While a vector has under 5 elements: double it if it is longer than 2, else repeat it. ----
 */

static tvmb_status length_below(tvmb_builder *b, tvmb_value x, tvmb_dim limit, tvmb_value *result)
{
    tvmb_value_type type;
    tvmb_dim below;
    TRY(tvmb_builder_type(b, x, &type));
    TRY(tvmb_builder_formula(b, "less(a, b)", INTEGERS(type.shape[0], limit), &below));
    return apply(b, "dims", (tvmb_values){0},
                 ATTRIBUTES({"dtype", INTEGERS(TVMB_BOOL)}, {"elements", &below, 1}), result);
}

static tvmb_status unchanged(tvmb_builder *b, tvmb_values parameters, void *x)
{
    (void)parameters;
    return tvmb_builder_yield(b, (tvmb_values){x, 1});
}

static tvmb_status doubled(tvmb_builder *b, tvmb_values parameters, void *state)
{
    (void)parameters;
    tvmb_value x = *(tvmb_value *)state, sum;
    TRY(apply(b, "add", VALUES(x, x), NULL, &sum));
    return tvmb_builder_yield(b, VALUES(sum));
}

static tvmb_status trip(tvmb_builder *b, tvmb_values parameters, void *state)
{
    (void)state;
    tvmb_value x = parameters.at[0], is_short, longer, again;
    tvmb_values tail;
    TRY(length_below(b, x, 3, &is_short));
    TRY(tvmb_builder_if(b, is_short, unchanged, doubled, &x, &tail));
    TRY(apply(b, "concat", VALUES(x, tail.at[0]), NULL, &longer));
    TRY(length_below(b, longer, 5, &again));
    return tvmb_builder_yield(b, VALUES(again, longer));
}

static tvmb_status build_loop(tvmb_builder *b, tvmb_module **module)
{
    tvmb_dim n;
    tvmb_value x, starts;
    tvmb_values results;
    TRY(begin(b, &n, &x));
    TRY(tvmb_builder_metadata(b, "made by", "hand"));
    TRY(tvmb_builder_check(b, TVMB_RELATION_AT_MOST, 1, n, "x must not be empty"));
    TRY(length_below(b, x, 5, &starts));
    TRY(tvmb_builder_while(b, starts, VALUES(x), trip, NULL, &results));
    TRY(tvmb_builder_output(b, "y", results.at[0]));
    return tvmb_builder_finish(b, module);
}

static tvmb_status compile_loop(tvmb_executable **executable)
{
    tvmb_builder *b;
    tvmb_module *module = NULL;
    TRY(tvmb_builder_create(NULL, &b));
    tvmb_status status = build_loop(b, &module);
    tvmb_builder_free(b);
    if (!status)
        status = tvmb_compile(module, NULL, executable);
    tvmb_module_release(module);
    return status;
}

static tvmb_status invoke_on(tvmb_vm *vm, const float *elements, int64_t count)
{
    tvmb_tensor *x;
    TRY(tvmb_tensor_wrap(&(tvmb_buffer){sizeof(tvmb_buffer), (void *)elements, TVMB_F32, 1, &count},
                         &x));
    assert_ok(tvmb_vm_set_input(vm, "main", "x", x));
    tvmb_tensor_release(x);
    return tvmb_vm_invoke(vm, "main");
}

static void a_built_loop_and_branch_run(void **state)
{
    (void)state;
    tvmb_executable *executable = NULL;
    tvmb_vm *vm;
    tvmb_tensor *y;
    assert_ok(compile_loop(&executable));
    assert_string_equal(tvmb_executable_metadata(executable, "made by"), "hand");
    assert_string_equal(tvmb_executable_input(executable, "main", 0)->dimensions[0], "n");
    assert_ok(tvmb_vm_create(executable, NULL, &vm));

    const float x[] = {1, 3}, expected[] = {1, 3, 1, 3, 2, 6, 2, 6};
    float found[COUNT_OF(expected)];
    assert_ok(invoke_on(vm, x, 2));
    assert_ok(tvmb_vm_get_output(vm, "main", "y", &y));
    assert_ok(tvmb_tensor_read(y, found, sizeof found));
    assert_memory_equal(found, expected, sizeof expected);
    assert_fails(invoke_on(vm, x, 0), TVMB_INVALID_ARGUMENT, "x must not be empty");
    tvmb_vm_free(vm);
    tvmb_executable_release(executable);
}

static tvmb_status attempt_loop(void *unused)
{
    (void)unused;
    tvmb_executable *executable = NULL;
    tvmb_status status = compile_loop(&executable);
    tvmb_executable_release(executable);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    assert_true(fail_each_allocation(attempt_loop, NULL) > 0);
}

/* ---- Misuse ---- */

typedef struct fixture {
    tvmb_builder *b;
    tvmb_dim n;
    tvmb_value x;
    tvmb_value condition;
    tvmb_value inner_value;
    tvmb_dim inner_symbol;
    tvmb_dim outer_formula;
} fixture;

static int set_up(void **state)
{
    static fixture f;
    assert_ok(tvmb_builder_create(NULL, &f.b));
    assert_ok(begin(f.b, &f.n, &f.x));
    assert_ok(length_below(f.b, f.x, 3, &f.condition));
    *state = &f;
    return 0;
}

/* Whatever failed before, the function can be finished, and holds nothing but its result. */
static int tear_down(void **state)
{
    fixture *f = *state;
    tvmb_module *module;
    char *printed;
    assert_ok(tvmb_builder_output(f->b, "y", f->x));
    assert_ok(tvmb_builder_finish(f->b, &module));
    assert_fails(tvmb_builder_output(f->b, "z", f->x), TVMB_INVALID_STATE, "has finished");
    tvmb_builder_free(f->b);
    assert_ok(tvmb_module_print(module, &printed));
    assert_string_equal(printed, "function \"main\"(\"x\": f32[n]) {\n  return \"x\"\n}\n");
    free(printed);
    tvmb_module_release(module);
    return 0;
}

static void bad_ops_are_refused(void **state)
{
    fixture *f = *state;
    tvmb_value y;
    tvmb_values x = VALUES(f->x);
    assert_fails(apply(f->b, "sine", x, NULL, &y), TVMB_NOT_FOUND, "no op \"sine\"");
    assert_fails(apply(f->b, "if", x, NULL, &y), TVMB_NOT_FOUND, "no op \"if\"");
    assert_fails(apply(f->b, "add", x, NULL, &y), TVMB_INVALID_MODEL, "cannot take 1");
    assert_fails(apply(f->b, "cast", x, NULL, &y), TVMB_INVALID_MODEL, "dtype");
    assert_fails(apply(f->b, "sin", VALUES(99), NULL, &y), TVMB_INVALID_ARGUMENT, "value 99");
    assert_fails(apply(f->b, "reduce", x, ATTRIBUTES({"axis", INTEGERS(0)}), &y),
                 TVMB_INVALID_ARGUMENT, "reduce has no attribute \"axis\"");
    assert_fails(apply(f->b, "reduce", x, ATTRIBUTES({"kind", .word = "median"}), &y),
                 TVMB_INVALID_ARGUMENT, "cannot be \"median\"");
    assert_fails(apply(f->b, "concat", x, ATTRIBUTES({"axis", INTEGERS(0, 1)}), &y),
                 TVMB_INVALID_ARGUMENT, "takes one integer");
    assert_fails(apply(f->b, "concat", x, ATTRIBUTES({"axis", INTEGERS(1LL << 32)}), &y),
                 TVMB_INVALID_MODEL, "axis");
    assert_fails(apply(f->b, "reshape", x, ATTRIBUTES({"shape", INTEGERS(f->n + 1000)}), &y),
                 TVMB_INVALID_ARGUMENT, "dimension is unknown");
    /* This one fails after it has added a check of n. */
    assert_ok(tvmb_builder_source(f->b, "layer 7"));
    assert_fails(apply(f->b, "broadcast", x, ATTRIBUTES({"shape", INTEGERS(1LL << 47, 16)}), &y),
                 TVMB_UNSUPPORTED, "layer 7: a tensor is larger");
}

static void bad_formulas_and_checks_are_refused(void **state)
{
    fixture *f = *state;
    tvmb_dim size;
    assert_fails(tvmb_builder_formula(f->b, "a + b", &f->n, 1, &size), TVMB_INVALID_ARGUMENT,
                 "no operand \"b\"");
    assert_fails(tvmb_builder_check(f->b, TVMB_RELATION_AT_MOST, f->n, -1, "never"),
                 TVMB_INVALID_MODEL, "never");
    assert_fails(tvmb_builder_check(f->b, 7, f->n, 4, ""), TVMB_INVALID_ARGUMENT, "no relation 7");
    assert_fails(tvmb_builder_read(f->b, f->x, 0, 9, &size), TVMB_INVALID_MODEL, "cannot read");
    assert_fails(tvmb_builder_yield(f->b, VALUES(f->x)), TVMB_INVALID_STATE, "no branch or loop");
}

static tvmb_status leak(tvmb_builder *b, tvmb_values parameters, void *state)
{
    (void)parameters;
    fixture *f = state;
    tvmb_value sum;
    TRY(apply(b, "reduce", VALUES(f->x), ATTRIBUTES({"axes", INTEGERS(0)}), &sum));
    TRY(apply(b, "cast", VALUES(sum), ATTRIBUTES({"dtype", INTEGERS(TVMB_I64)}), &f->inner_value));
    TRY(tvmb_builder_read(b, f->inner_value, INT64_MIN, INT64_MAX, &f->inner_symbol));
    TRY(tvmb_builder_formula(b, "7*a", &f->n, 1, &f->outer_formula));
    assert_fails(tvmb_builder_output(b, "y", f->x), TVMB_INVALID_STATE, "still being built");
    return tvmb_builder_yield(b, VALUES(f->x));
}

static void what_a_region_makes_ends_with_it(void **state)
{
    fixture *f = *state;
    tvmb_values outputs;
    tvmb_dim size;
    assert_ok(tvmb_builder_if(f->b, f->condition, leak, leak, f, &outputs));
    assert_fails(tvmb_builder_output(f->b, "y", f->inner_value), TVMB_INVALID_ARGUMENT, "outside");
    assert_fails(tvmb_builder_formula(f->b, "a", &f->inner_symbol, 1, &size), TVMB_INVALID_ARGUMENT,
                 "outside");
    assert_ok(tvmb_builder_formula(f->b, "a - 7*b", INTEGERS(f->outer_formula, f->n), &size));
    assert_int_equal(size, 0);
}

static tvmb_status give_up(tvmb_builder *b, tvmb_values parameters, void *state)
{
    (void)b, (void)parameters;
    return state ? tvmb_status_create(TVMB_CANCELLED, "100% given up") : NULL;
}

static void a_region_may_fail(void **state)
{
    fixture *f = *state;
    tvmb_values outputs;
    assert_fails(tvmb_builder_if(f->b, f->condition, doubled, give_up, &f->x, &outputs),
                 TVMB_CANCELLED, "100% given up");
    assert_fails(tvmb_builder_if(f->b, f->condition, doubled, NULL, &f->x, &outputs),
                 TVMB_INVALID_ARGUMENT, "is NULL");
    assert_fails(tvmb_builder_while(f->b, f->condition, VALUES(f->x), give_up, NULL, &outputs),
                 TVMB_INVALID_STATE, "must call tvmb_builder_yield");
    assert_fails(tvmb_builder_while(f->b, f->condition, VALUES(f->x), unchanged, &f->x, &outputs),
                 TVMB_INVALID_ARGUMENT, "must yield a condition");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_built_loop_and_branch_run),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test_setup_teardown(bad_ops_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bad_formulas_and_checks_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_a_region_makes_ends_with_it, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_region_may_fail, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
