/* What each instruction does, and what it refuses. */
#include "tests/vm/harness.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static bool tested[OPCODE_COUNT];

/* Notes the opcodes that a program uses, and starts it. */
static tvmb_vm *start_noted(const char *source)
{
    const image_function *function = assemble(source).function;
    for (size_t offset = 0; offset < function->code_size;) {
        operand_cursor cursor = operands_of(function->code + offset, function->code_size - offset);
        while (operand_next(&cursor))
            continue;
        tested[function->code[offset]] = true;
        offset += cursor.at;
    }
    return start(source);
}

static tvmb_tensor *result_of(const char *source)
{
    tvmb_vm *vm = start_noted(source);
    assert_ok(tvmb_vm_invoke(vm, "main"));
    tvmb_tensor *result = keep_output(vm, 0);
    stop(vm);
    return result;
}

/* Runs code that leaves a number in register r. */
static scalar number_from(const char *code, bool is_float)
{
    char source[512];
    const char *dtype = is_float ? "f64" : "i64";
    snprintf(source, sizeof source,
             "output y %s[]; %s; allocate y, %s, []; %cwrite y, [r]; return [y]", dtype, code,
             dtype, *dtype);
    scalar number;
    assert_ok(tvmb_tensor_read(result_of(source), &number, sizeof number));
    return number;
}

static tvmb_status status_of(const char *code)
{
    char source[512];
    snprintf(source, sizeof source, "%s; return []", code);
    return tvmb_vm_invoke(start_noted(source), "main");
}

static void integer_instructions_wrap_and_never_trap(void **state)
{
    (void)state;
    static const struct {
        const char *code;
        int64_t expected;
    } cases[] = {
        {"imove r, 7", 7},
        {"iadd r, 9223372036854775807, 1", INT64_MIN},
        {"isubtract r, 3, 5", -2},
        {"imultiply r, -3, 5", -15},
        {"idivide r, -7, 2", -4},
        {"idivide r, 7, 0", 0},
        {"idivide r, -9223372036854775808, -1", INT64_MIN},
        {"imodulo r, -7, 3", 2},
        {"imodulo r, 7, -3", -2},
        {"imodulo r, 7, 0", 0},
        {"imin r, -1, 2", -1},
        {"imax r, -1, 2", 2},
        {"ibroadcast r, 1, 0", 0},
        {"ibroadcast r, 4, 1", 4},
        {"iless r, -1, 0", 1},
        {"iless r, 2, 2", 0},
        {"iequal r, 2, 2", 1},
        {"iequal r, 2, 3", 0},
        {"iselect r, -2, 10, 20", 10},
        {"iselect r, 0, 10, 20", 20},
        {"iwrap r, 200, i8", -56},
        {"iwrap r, -1, u16", 65535},
        {"iwrap r, 256, bool", 1},
        {"imove r, 5; callback r, \"ask\", [ramp]", 0},
        {"fless r, 1.5, 2", 1},
        {"fless r, +nan, 2", 0},
        {"fequal r, 0, -0.0", 1},
        {"fequal r, +nan, +nan", 0},
        {"integer_of r, -2.9, i32", -2},
        {"integer_of r, 1e30, i16", 32767},
        {"integer_of r, +nan, i64", 0},
        {"integer_of r, 0.25, bool", 1},
        {"dimension r, packed, 1", 3},
        {"imove r, 1; jump over; imove r, 2; over: iadd r, r, 10", 11},
        {"imove r, 1; jump_unless 0, over; imove r, 2; over: jump_unless 5, end; iadd r, r, 10; "
         "end: imove r, r",
         11},
        {"imove r, 1; again: iadd r, r, r; iless c, r, 100; jump_if c, again", 128},
        {"imove r, 0; imove i, 2; again: iadd r, r, i; count_up i, i, 5, again", 9},
        {"allocate t, i8, [3]; iwrite t, [1, 200, 3]; iread r, t, 1", -56},
        {"allocate t, bool, []; iwrite t, [256]; iread r, t, 0", 1},
        {"allocate t, i32, [14]; iwrite t, [0,0,0,0,0,0,0,0,0,0,0,0,0,9]; iread r, t, 13", 9},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t found = number_from(cases[i].code, false).i;
        if (found != cases[i].expected)
            fail_msg("%s gave %" PRId64, cases[i].code, found);
    }
}

static void float_instructions_compute_in_f64(void **state)
{
    (void)state;
    static const struct {
        const char *code;
        double expected;
    } cases[] = {
        {"fmove r, 0.1", 0.1},
        {"fadd r, 0.1, 0.2", 0.1 + 0.2},
        {"fsubtract r, 1, 0.25", 0.75},
        {"fmultiply r, -3, 0.5", -1.5},
        {"fdivide r, 1, 4", 0.25},
        {"fdivide r, -1, 0", -INFINITY},
        {"fselect r, 3, 1.5, 2.5", 1.5},
        {"fselect r, 0, 1.5, 2.5", 2.5},
        {"fround r, 0.1", 0.1F},
        {"float_of r, 16777217, f64", 16777217},
        {"float_of r, 16777217, f32", 16777216},
        {"float_of r, 2049, f16", 2048},
        {"fread r, ramp, 4", 4},
        {"allocate t, f16, [2]; fwrite t, [1, 2049]; fread r, t, 1", 2048},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double found = number_from(cases[i].code, true).f;
        if (found != cases[i].expected)
            fail_msg("%s gave %.17g", cases[i].code, found);
    }
}

static void checks_give_their_message_and_both_numbers(void **state)
{
    (void)state;
    assert_ok(status_of("check_equal 2, 2, m; check_at_most 2, 2, m; check_broadcasts 1, 0, m;"
                        "check_broadcasts 5, 1, m; check_broadcasts 5, 5, m"));
    assert_fails(status_of("check_equal 2, 3, \"no\""), TVMB_INVALID_ARGUMENT, "no (2 against 3)");
    assert_fails(status_of("check_at_most 3, 2, \"no\""), TVMB_INVALID_ARGUMENT,
                 "no (3 exceeds 2)");
    assert_fails(status_of("check_broadcasts 0, 2, no"), TVMB_INVALID_ARGUMENT, "no (0 against 2)");
}

static void views_take_any_strides_within_their_storage(void **state)
{
    (void)state;
    assert_holds(result_of("output y f32[3, 2]; view y, ramp, 0, [3, 2], [1, 3]; return [y]"),
                 SHAPE(3, 2), VALUES(0, 3, 1, 4, 2, 5));
    assert_holds(result_of("output y f32[3]; view y, ramp, 5, [3], [-2]; return [y]"), SHAPE(3),
                 VALUES(5, 3, 1));
    assert_holds(result_of("output y f32[2, 2]; view y, ramp, 4, [2], [1];"
                           "view y, y, -3, [2, 2], [0, 1]; return [y]"),
                 SHAPE(2, 2), VALUES(1, 2, 1, 2));
    assert_holds(result_of("output y f32[0, 9]; view y, ramp, 99, [0, 9], [-7, 1000]; return [y]"),
                 SHAPE(0, 9), NO_VALUES);
    assert_holds(result_of("output y f32[1]; view y, ramp, 2, [1], [9223372036854775807];"
                           "allocate z, f32, [1]; call negate, [y], [z], [], s; return [z]"),
                 SHAPE(1), VALUES(-2));
}

static void tensors_are_placed_side_by_side_in_a_segment(void **state)
{
    (void)state;
    assert_holds(result_of("output y f32[3]; reserve 1, 12; place a, 1, 0, f32, [2];"
                           "place b, 1, 8, f32, []; fwrite a, [1, 2]; fwrite b, [7];"
                           "reserve 1, 4; place y, 1, 0, f32, [3]; return [y]"),
                 SHAPE(3), VALUES(1, 2, 7));
}

static void a_tensor_survives_the_growth_of_its_segment(void **state)
{
    (void)state;
    assert_holds(
        result_of("output y f32[2]; reserve 0, 8; place y, 0, 0, f32, [2]; fwrite y, [1, 2];"
                  "reserve 0, 100000; place z, 0, 0, f32, [2]; fwrite z, [3, 4]; return [y]"),
        SHAPE(2), VALUES(1, 2));
}

static void unshare_copies_only_what_is_shared(void **state)
{
    (void)state;
    assert_holds(
        result_of("output y f32[]; allocate_output y, 0, f32, []; fwrite y, [1]; share z, y;"
                  "unshare z; fwrite z, [2]; return [y]"),
        SCALAR, VALUES(1));
    assert_holds(result_of("output y f32[]; share y, three; unshare y;"
                           "call add, [y, three], [y], [], s; take y, y; return [y]"),
                 SCALAR, VALUES(6));
    /* Had it moved, the element outside the view would not have come along. */
    assert_holds(result_of("output y f32[]; allocate a, f32, [2]; fwrite a, [1, 2];"
                           "view b, a, 0, [], []; release a; take y, b; unshare y;"
                           "view y, y, 1, [], []; return [y]"),
                 SCALAR, VALUES(2));
}

static void growing_never_changes_an_earlier_view(void **state)
{
    (void)state;
    tvmb_vm *vm = start_noted("output a f32[2]; output b f32[2];"
                              "allocate a, f32, [1]; fwrite a, [1]; share b, a;"
                              "grow a, 2; view t, a, 1, [], []; fwrite t, [2];"
                              "grow b, 2; view t, b, 1, [], []; fwrite t, [3]; return [a, b]");
    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_holds(output(vm, 0), SHAPE(2), VALUES(1, 2));
    assert_holds(output(vm, 1), SHAPE(2), VALUES(1, 3));

    assert_holds(result_of("output y f32[3, 2]; view y, ramp, 0, [2, 2], [2, 1]; grow y, 3;"
                           "view t, y, 4, [2], [1]; fwrite t, [8, 9]; return [y]"),
                 SHAPE(3, 2), VALUES(0, 1, 2, 3, 8, 9));
    assert_holds(
        result_of("output y f32[]; reserve 0, 8; place a, 0, 0, f32, [1];"
                  "place y, 0, 4, f32, []; fwrite y, [5]; grow a, 2; fwrite a, [1, 2]; return [y]"),
        SCALAR, VALUES(5));
}

static void lists_hold_tensors_in_order(void **state)
{
    (void)state;
    tvmb_vm *vm = start_noted(
        "output y f32[3]; output lengths i64[2]; list_empty a; imove i, 0;"
        "again: view t, ramp, i, [], []; unshare t; list_insert a, i, t;"
        "iadd i, i, 1; iless c, i, 6; jump_if c, again;"
        "list_copy b, a; list_copy b, b; list_erase b, 1; list_erase b, 4; list_insert b, 0, three;"
        "list_take c, b; list_take c, c; list_length m, a; list_length n, c; list_release a;"
        "list_get t, c, 0; fread p, t, 0; list_get t, c, 2; fread q, t, 0;"
        "list_get t, c, 4; fread r, t, 0; allocate y, f32, [3]; fwrite y, [p, q, r];"
        "allocate lengths, i64, [2]; iwrite lengths, [m, n]; return [y, lengths]");
    for (int round = 0; round < 2; round++) {
        assert_ok(tvmb_vm_invoke(vm, "main"));
        assert_holds(output(vm, 0), SHAPE(3), VALUES(3, 2, 4));
        assert_holds(output(vm, 1), SHAPE(2), VALUES(6, 5));
    }
}

static void calls_get_their_dims_and_packed_weights(void **state)
{
    (void)state;
    assert_holds(
        result_of("output y i64[3]; allocate y, i64, [3]; call iota, [], [y], [3], s; return [y]"),
        SHAPE(3), VALUES(0, 1, 2));
    assert_holds(
        result_of("output y f32[1, 3]; view a, ramp, 1, [1, 2], [2, 1];"
                  "allocate y, f32, [1, 3]; call matmul, [a, packed], [y], [], s; return [y]"),
        SHAPE(1, 3), VALUES(6, 9, 12));
    assert_holds(result_of("output y f32[2, 3]; return [packed]"), SHAPE(2, 3),
                 VALUES(0, 1, 2, 3, 4, 5));
}

static void code_cannot_reach_outside_its_memory(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"view t, ramp, 0, [7], [1]", "instruction 0 (view): the view lies outside its storage"},
        {"view t, ramp, -1, [], []", "outside its storage"},
        {"view t, ramp, 6, [], []", "outside its storage"},
        {"view t, ramp, 1, [3], [-1]", "outside its storage"},
        {"view t, ramp, 4611686018427387904, [], []", "outside its storage"},
        {"view t, ramp, 0, [5], [4611686018427387904]", "outside its storage"},
        {"place t, 0, 0, f32, []", "not reserved"},
        {"reserve 0, 64; place t, 0, 64, f32, []", "outside its segment"},
        {"reserve 0, 64; place t, 0, -4, f32, []", "outside its segment"},
        {"reserve 0, 64; place t, 0, 9223372036854775804, f32, [2]", "outside its segment"},
        {"reserve 0, 64; place t, 0, 2, f32, []", "not aligned"},
        {"dimension n, ramp, 1", "no axis 1"},
        {"iread n, ramp, 0", "the tensor is f32"},
        {"allocate t, i8, [1]; fwrite t, [1]", "the tensor is i8"},
        {"allocate t, i8, [1]; iwrite t, [1, 2]", "has 1 elements, not 2"},
        {"fwrite three, [1]", "a constant or an input"},
        {"view t, ramp, 1, [], []; call negate, [three], [t], [], here",
         "here: the output is a constant"},
        {"view t, ramp, 0, [2], [2]; unshare t", "not row-major"},
        {"view t, ramp, 0, [2], [2]; grow t, 3", "not row-major"},
        {"share t, ramp; grow t, 5", "cannot grow to length 5"},
        {"share t, three; grow t, 1", "cannot grow"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(status_of(cases[i][0]), TVMB_INVALID_MODEL, cases[i][1]);

    if (vm_options.device) /* where weights are row-major */
        return;
    assert_fails(status_of("view t, packed, 0, [1], [1]"), TVMB_INVALID_MODEL, "packed");
    assert_fails(status_of("fread x, packed, 0"), TVMB_INVALID_MODEL, "not row-major");
}

static void sizes_and_positions_that_come_from_data_are_checked(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"allocate t, f32, [0, -1]", "the shape [0, -1] has a negative size"},
        {"view t, ramp, 0, [-1], [1]", "negative size"},
        {"allocate t, f32, [4294967296, 4294967296]", "is too large"},
        {"view t, ramp, 0, [4294967296, 4294967296], [0, 0]", "is too large"},
        {"share t, ramp; grow t, 4611686018427387904", "is too large"},
        {"reserve 0, -1", "negative"},
        {"fread x, ramp, 6", "no element 6"},
        {"list_empty a; list_get t, a, 0", "position 0 is outside a list of length 0"},
        {"list_empty a; list_insert a, 1, ramp", "position 1"},
        {"list_empty a; list_insert a, 0, ramp; list_erase a, -1", "position -1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(status_of(cases[i][0]), TVMB_INVALID_ARGUMENT, cases[i][1]);
    assert_fails(status_of("allocate t, u8, [9223372036854775807]"), TVMB_OUT_OF_MEMORY, "no room");
    assert_fails(status_of("reserve 0, 9223372036854775807"), TVMB_OUT_OF_MEMORY, "no room");
}

static void the_tests_above_use_every_opcode(void **state)
{
    (void)state;
    for (int number = 0; number < OPCODE_COUNT; number++) {
        if (!tested[number])
            fail_msg("%s has no test", opcode_table[number].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vm_test(integer_instructions_wrap_and_never_trap),
        vm_test(float_instructions_compute_in_f64),
        vm_test(checks_give_their_message_and_both_numbers),
        vm_test(views_take_any_strides_within_their_storage),
        vm_test(tensors_are_placed_side_by_side_in_a_segment),
        vm_test(a_tensor_survives_the_growth_of_its_segment),
        vm_test(unshare_copies_only_what_is_shared),
        vm_test(growing_never_changes_an_earlier_view),
        vm_test(lists_hold_tensors_in_order),
        vm_test(calls_get_their_dims_and_packed_weights),
        vm_test(code_cannot_reach_outside_its_memory),
        vm_test(sizes_and_positions_that_come_from_data_are_checked),
        vm_test(the_tests_above_use_every_opcode),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
