/* What the verifier refuses, and that its definite assignment is exact and scales. */
#include "loader/verifier.h"
#include "tests/loader/tamper.h"
#include "tests/support/allocations.h"

static void each_bad_instruction_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "it has no code"},
        {"imove a, 1", "function \"main\", instruction 0 (imove): the code runs on past its end"},
        {"top: jump_if 1, top", "runs on past its end"},
        {"imove a, #500; return []", "no register i500"},
        {"list_empty #0; return []", "no register l0"},
        {"fmove 1, 2; return []", "register f0 is a constant"},
        {"release three; return []", "register t0 is a constant"},
        {"grow ramp, 9; return []", "register t1 is a constant"},
        {"allocate t, #14, []; return []", "no dtype 14"},
        {"iwrap a, 1, f32; return []", "cannot make f32"},
        {"integer_of a, 1, f16; return []", "cannot make f16"},
        {"float_of a, 1, bool; return []", "cannot make bool"},
        {"reserve 2, 1; return []", "no segment 2"},
        {"check_equal 1, 1, #0; return []", "no string 0"},
        {"call #99, [], [], [], s; return []", "no kernel 99"},
        {"call add, [], [three], [], s; return []", "map cannot take 0 inputs"},
        {"call iota, [three], [three], [], s; return []", "iota cannot take 1 inputs"},
        {"call negate, [three], [], [], s; return []", "map cannot give 0 outputs"},
        {"call iota, [], [three], [1, 2], s; return []", "iota cannot take 2 dims"},
        {"jump #-1", "jumps out of the function"},
        {"jump #2", "jumps out of the function"},
        {"jump #3; return []", "a jump to 3 lands within an instruction"},
        {"return [three]", "1 results, not 0"},
        {"mutated x f32[]; output y f32[]; return [x]", "1 results, not 2"},
        {"allocate_output t, 0, f32, []; return []", "no result 0"},
        {"allocate t, u8, [1,1,1,1,1,1,1,1,1,1,1,1,1]; return []", "rank 13"},
        {"place t, 0, 0, u8, [1,1,1,1,1,1,1,1,1,1,1,1,1]; return []", "rank 13"},
        {"output t u8[]; allocate_output t, 0, u8, [1,1,1,1,1,1,1,1,1,1,1,1,1]; return [t]",
         "rank 13"},
        {"view t, ramp, 0, [1,1,1,1,1,1,1,1,1,1,1,1,1], [1,1,1,1,1,1,1,1,1,1,1,1,1]; return []",
         "rank 13"},
        {"view t, ramp, 0, [1, 1], [1]; return []", "shape and strides differ"},
        {"iadd a, a, 1; return []", "register i64 may be unassigned"},
        {"input x f32[]; take y, x; share z, x; return []",
         "instruction 3 (share): register t3 may"},
        {"jump_if 1, over; fmove f, 1; over: fmove g, f; return []", "register f64 may"},
        {"list_empty a; top: list_take b, a; jump top", "register l0 may"},
        {"list_insert a, 0, three; return []", "register l0 may"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(image_verify(assemble(cases[i][0]).content), TVMB_INVALID_MODEL, cases[i][1]);
}

static void bad_declarations_and_encodings_are_refused(void **state)
{
    (void)state;
    static const char source[] = "input x f32[]; output y f32[]; return [x]";
    assembly made = assemble(source);
    made.function->register_counts[REGISTER_TENSOR]--;
    assert_fails(image_verify(made.content), TVMB_INVALID_MODEL, "too few registers");
    assemble(source).function->register_counts[REGISTER_LIST] = 1000000;
    assert_fails(image_verify(made.content), TVMB_INVALID_MODEL, "more registers than");
    assemble(source).function->segment_count = 1000000;
    assert_fails(image_verify(made.content), TVMB_INVALID_MODEL, "more segments than");
    assemble(source).content->constant_count--;
    assert_fails(image_verify(made.content), TVMB_INVALID_MODEL, "no constant 2");
    assemble(source).function->code_size--;
    assert_fails(image_verify(made.content), TVMB_INVALID_MODEL, "operands run past the end");
    assemble(source).function->code = (const uint32_t[]){OPCODE_COUNT, 0, 0};
    assert_fails(image_verify(made.content), TVMB_UNSUPPORTED, "is unknown to tvmb");
}

/* ---- Definite assignment, against a search of every path ---- */

enum {
    STEP = 3, /* words in each instruction of a random program */
    MOST_STEPS = 400,
    RANDOM_REGISTERS = 150, /* several batches */
};

static image_function function_of(const uint32_t *code, size_t size, uint32_t tensor_registers)
{
    static const tvmb_parameter result = {"y", TVMB_F32};
    static const int64_t integer = 0;
    static const uint32_t constant = 0;
    return (image_function){
        "main",
        .outputs = &result,
        .output_count = 1,
        .integers = &integer,
        .tensors = &constant,
        .constant_counts = {1, 0, 1},
        .register_counts = {1, 0, tensor_registers},
        .code = code,
        .code_size = (uint32_t)size,
    };
}

static tvmb_status verify_function(image_function function)
{
    return image_verify(&(image){&function, .function_count = 1, .constant_count = 1});
}

/* Whether a path from step `at`, on which `target` is as `assigned` says, reads it unassigned. */
static bool finds_bad_read(const uint32_t *code, int at, uint32_t target, bool assigned,
                           bool seen[][2])
{
    if (seen[at][assigned])
        return false;
    seen[at][assigned] = true;
    const uint32_t *words = code + STEP * at;
    if (words[0] == OPCODE_JUMP_IF) {
        if (finds_bad_read(code, at + (int32_t)words[2] / STEP, target, assigned, seen))
            return true;
    } else if (words[2] == target && !assigned) {
        return true;
    } else if (words[0] == OPCODE_RETURN) {
        return false;
    } else {
        assigned =
            words[1] == target || (assigned && !(words[0] == OPCODE_TAKE && words[2] == target));
    }
    return finds_bad_read(code, at + 1, target, assigned, seen);
}

/* Assigns every register, then moves them about under short jumps. Gives its size in words. */
static size_t random_program(uint32_t *code, uint64_t *seed)
{
    int steps = MOST_STEPS - (int)(next_random(seed) % 100);
    for (int at = 0; at < steps; at++) {
        uint32_t *words = code + STEP * at;
        uint32_t choice = next_random(seed) % 200;
        int distance = (int)(next_random(seed) % 41) - 20;
        words[0] = choice == 0 ? OPCODE_TAKE : OPCODE_SHARE;
        words[1] = 1 + next_random(seed) % (RANDOM_REGISTERS - 1);
        words[2] = 1 + next_random(seed) % (RANDOM_REGISTERS - 1);
        if (at < RANDOM_REGISTERS - 1) {
            memcpy(words, (uint32_t[]){OPCODE_SHARE, at + 1, 0}, STEP * sizeof *words);
        } else if (at == steps - 1) {
            memcpy(words, (uint32_t[]){OPCODE_RETURN, 1}, 2 * sizeof *words);
        } else if (choice > 150 && at + distance < steps) {
            memcpy(words, (uint32_t[]){OPCODE_JUMP_IF, 0, STEP * distance}, STEP * sizeof *words);
        }
    }
    return (size_t)steps * STEP;
}

static void definite_assignment_agrees_with_a_search_of_every_path(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int refused = 0;
    for (int trial = 0; trial < 300; trial++) {
        uint32_t code[STEP * MOST_STEPS];
        size_t size = random_program(code, &seed);
        bool bad = false;
        for (uint32_t target = 1; target < RANDOM_REGISTERS && !bad; target++)
            bad = finds_bad_read(code, 0, target, false, (bool[MOST_STEPS][2]){{false}});
        assert_fails(verify_function(function_of(code, size, RANDOM_REGISTERS)),
                     bad ? TVMB_INVALID_MODEL : TVMB_OK, "");
        refused += bad;
    }
    assert_in_range(refused, 50, 250);
}

static void a_huge_function_is_verified_in_linear_memory(void **state)
{
    (void)state;
    enum {
        BRANCHES = 100000,
        REGISTERS = 2000, /* each live across thousands of blocks */
        WORDS = 3 * REGISTERS + 6 * BRANCHES + 3,
    };
    static uint32_t code[WORDS];
    uint32_t *at = code;
    for (uint32_t i = 1; i <= REGISTERS; i++, at += 3)
        memcpy(at, (uint32_t[]){OPCODE_SHARE, i, 0}, 3 * sizeof *at);
    for (uint32_t i = 0; i < BRANCHES; i++, at += 6) {
        memcpy(at, (uint32_t[]){OPCODE_JUMP_IF, 0, 6, OPCODE_SHARE, 1, 1 + i % REGISTERS},
               6 * sizeof *at);
    }
    memcpy(at, (uint32_t[]){OPCODE_RETURN, 1, REGISTERS}, 3 * sizeof *at);

    size_t before = allocated_bytes();
    assert_ok(verify_function(function_of(code, WORDS, REGISTERS + 1)));
    assert_true(allocated_bytes() - before < 16 * sizeof code);
    at[-3] = OPCODE_TAKE;
    assert_fails(verify_function(function_of(code, WORDS, REGISTERS + 1)), TVMB_INVALID_MODEL,
                 "(return): register t2000 may be unassigned");
}

static void a_function_that_would_take_quadratic_time_is_refused(void **state)
{
    (void)state;
    enum {
        REGISTERS = 50000, /* each written, then read in a block of its own */
        WORDS = 9 * REGISTERS + 3,
    };
    static uint32_t code[WORDS];
    uint32_t *at = code;
    for (uint32_t i = 1; i <= REGISTERS; i++, at += 9) {
        memcpy(at, (uint32_t[]){OPCODE_SHARE, i, 0, OPCODE_JUMP_IF, 0, 6, OPCODE_SHARE, 1, i},
               9 * sizeof *at);
    }
    memcpy(at, (uint32_t[]){OPCODE_RETURN, 1, 1}, 3 * sizeof *at);
    assert_fails(verify_function(function_of(code, WORDS, REGISTERS + 1)), TVMB_UNSUPPORTED,
                 "too many registers live across too many jumps");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_bad_instruction_is_refused),
        cmocka_unit_test(bad_declarations_and_encodings_are_refused),
        cmocka_unit_test(definite_assignment_agrees_with_a_search_of_every_path),
        cmocka_unit_test(a_huge_function_is_verified_in_linear_memory),
        cmocka_unit_test(a_function_that_would_take_quadratic_time_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
