/* Each fuzz target takes a good file to its end, and its mutations get past the outer layers. */
#include "tests/fuzz/targets.h"
#include "tests/loader/tamper.h"

enum {
    CAPACITY = 8192,
    MUTATIONS = 300,
};

#define BYTES(literal) ((byte_span){(const uint8_t *)(literal), sizeof(literal) - 1})

static size_t flip_a_bit(uint8_t *bytes, size_t size, size_t capacity)
{
    (void)capacity;
    static uint64_t random;
    if (size > 0)
        bytes[random_below(&random, size)] ^= 1U << random_below(&random, 8);
    return size;
}

static void check_target(const char *name, byte_span seed)
{
    const fuzz_target *target = find_fuzz_target(name);
    assert_ok(target->take(seed, 0));

    int taken = 0;
    uint8_t bytes[CAPACITY];
    for (uint64_t trial = 1; trial <= MUTATIONS; trial++) {
        mutation file = {memcpy(bytes, seed.data, seed.size), seed.size, sizeof bytes, trial,
                         flip_a_bit};
        file.donor = trial % 4 ? file.donor : seed;
        target->mutate(&file);
        byte_span changed = {file.bytes, file.size};
        if (changed.size == seed.size && memcmp(changed.data, seed.data, seed.size) == 0)
            continue;
        tvmb_status status = target->take(changed, checksum_of(changed.data, changed.size));
        assert_int_not_equal(tvmb_status_code(status), TVMB_INTERNAL);
        taken += !status;
        tvmb_status_free(status);
    }
    assert_in_range(taken, MUTATIONS / 100, MUTATIONS * 3 / 4);
}

static void compiled_files_run(void **state)
{
    (void)state;
    test_file file = file_of(
        assemble("input x f32[n, 2]; output y f32[n, 3]; dimension n, x, 0;"
                 "allocate y, f32, [n, 3]; call matmul, [x, packed], [y], [], s; return [y]")
            .content);
    check_target("executable", (byte_span){file.bytes, file.size});
    free(file.bytes);
}

static void models_compile_and_run(void **state)
{
    (void)state;
    /* y = Relu(x), for x of f32[2]. */
    check_target("onnx", BYTES("\x3a\x24"
                               "\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu"
                               "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x02"
                               "\x62\x03\x0a\x01y"
                               "\x42\x02\x10\x12"));
    check_target("stablehlo", BYTES("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n"
                                    "  %y = stablehlo.add %x, %x : tensor<2xf32>\n"
                                    "  return %y : tensor<2xf32>\n"
                                    "}"));
    check_target("json",
                 BYTES("{\"tvmb\": 1, \"functions\": [{"
                       "\"inputs\": [{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [2]}],"
                       "\"nodes\": [{\"op\": \"exp\", \"inputs\": [\"x\"], \"outputs\": [\"y\"]}],"
                       "\"outputs\": [\"y\"]}]}"));
}

#define NPY "\x93NUMPY\1\0\x38\0{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}abcdefgh"
#define SUM_AND_SIZES "\x7d\x68\x57\xc7\x4a\0\0\0\x4a\0\0\0"

static void tensors_are_read(void **state)
{
    (void)state;
    check_target("npy", BYTES(NPY));
    check_target("npz", BYTES("PK\3\4\x14\0\0\0\0\0\0\0!\0" SUM_AND_SIZES "\5\0\0\0x.npy" NPY
                              "PK\1\2\x14\3\x14\0\0\0\0\0\0\0!\0" SUM_AND_SIZES
                              "\5\0\0\0\0\0\0\0\0\0\0\0\x80\1\0\0\0\0x.npy"
                              "PK\5\6\0\0\0\0\1\0\1\0\x33\0\0\0\x6d\0\0\0\0\0"));
    check_target("safetensors", BYTES("\x36\0\0\0\0\0\0\0{\"x\":{\"dtype\":\"I16\",\"shape\":[2],"
                                      "\"data_offsets\":[0,4]}}abcd"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiled_files_run),
        cmocka_unit_test(models_compile_and_run),
        cmocka_unit_test(tensors_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
