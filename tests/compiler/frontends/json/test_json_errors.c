/* A mistake in a JSON graph is refused with its place and its cause. */
#include "tests/compiler/frontends/json/graphs.h"

typedef struct mistake {
    const char *graph;
    const char *message;
} mistake;

/* clang-format off */
#define WITH_X(nodes) GRAPH(INPUT("x", "f32", "'n', 2") "," INPUT("c", "bool", ""), nodes, "'x'")
#define CONSTANT(dtype, value) WITH_X(NODE("constant", "", "'k'", ", 'dtype': '" dtype "', 'value': " value))
#define PROGRAM(steps) WITH_X(NODE("map", "'x'", "'y'", ", 'body': [{'op': 'input', 'dtype': 'f32'}, " steps "]"))

static const mistake mistakes[] = {
    {"{'tvmb': 1,\n  'functions': [}", "line 2, column 17"},
    {"// a comment\n{}", "line 1, column 1"},
    {"{'tvmb': 1, 'tvmb': 1}", "duplicate object key"},
    {"{'architectures': []}", "not a graph"},
    {"{'tvmb': 1, 'functions': []}", "functions: a graph needs a function"},
    {"{'tvmb': 1, 'function': []}", "unknown key \"function\"; the keys here are tvmb, functions"},
    {"{'tvmb': 1, 'metadata': {'a b': 1}}", "metadata.\"a b\": expected a string, not a number"},
    {"{'tvmb': 1, 'functions': [{'outputs': []}, {'outputs': []}]}", "two functions are named"},
    {"{'tvmb': 1, 'weights': '../w.safetensors'}", "outside the model's folder"},

    {GRAPH(INPUT("x", "float32", ""), "", ""), "inputs[0].dtype: \"float32\" is none of bool, i8"},
    {GRAPH(INPUT("x", "f32", "-1"), "", ""), "inputs[0].shape[0]: a size cannot be negative"},
    {GRAPH(INPUT("x", "f32", "'2 * n'"), "", ""), "shape[0]: no symbol named \"n\""},
    {GRAPH(INPUT("x", "f32", "1,1,1,1,1,1,1,1,1,1,1,1,1"), "", ""), "more than the limit of 12"},
    {GRAPH("", "", "'y'"), "functions[0].outputs[0]: no value named \"y\""},

    {WITH_X("7"), "nodes[0]: expected an object, not a number"},
    {WITH_X(NODE("relu", "'x'", "'y'", "")), "nodes[0]: unknown op \"relu\""},
    {WITH_X(NODE("input", "", "'y'", "")), "unknown op \"input\""},
    {WITH_X(NODE("add", "'x', 'y'", "'y'", "")), "nodes[0].inputs[1]: no value named \"y\""},
    {WITH_X(NODE("add", "'x'", "'y'", "")), "add takes 2 inputs, not 1"},
    {WITH_X(NODE("concat", "", "'y'", "")), "concat takes at least 1 input, not 0"},
    {WITH_X(NODE("add", "1, 2", "'y'", "")), "inputs[0]: nothing gives this number a dtype"},
    {WITH_X(NODE("exp", "'x'", "'x'", "")), "outputs[0]: \"x\" is already defined"},
    {WITH_X(NODE("top_k", "'x'", "'y'", "")), "\"outputs\" must have 2 names, not 1"},
    {WITH_X(NODE("exp", "'x'", "'y'", ", 'axis': 1")), "unknown key \"axis\""},
    {WITH_X(NODE("reduce", "'x'", "'y'", ", 'kind': 'avg'")), "kind: \"avg\" is none of sum, mean"},
    {WITH_X(NODE("reduce", "'x'", "'y'", ", 'axes': 1")), "axes: expected an array, not a number"},
    {WITH_X(NODE("softmax", "'x'", "'y'", ", 'logarithm': 1")), "expected true or false"},
    {WITH_X(NODE("iota", "", "'y'", "")), "the key \"dtype\" is missing"},
    {WITH_X(NODE("reshape", "'x'", "'y'", ", 'shape': ['2 * (n']")), "nodes[0].shape[0]: "},
    {WITH_X(NODE("add", "'x', 'c'", "'y'", "")), "functions[0].nodes[0]: "},
    {WITH_X(NODE("add", "'x', 'c'", "'y'", ", 'source': 'model.py:7'")), "model.py:7: "},
    {WITH_X(NODE("exp", "'x'", "{'name': 'y', 'shape': [null, 3]}", "")), "axis 1 must have size 3"},
    {WITH_X(NODE("exp", "'x'", "{'name': 'y', 'shape': []}", "")), "does not describe f32[n, 2]"},
    {WITH_X(NODE("read", "'c'", "", ", 'symbol': 'n'")), "symbol: \"n\" is not a new symbol"},

    {CONSTANT("i8", "[127, 128]"), "value[1]: 128 does not fit in i8"},
    {CONSTANT("i8", "[-128, -129]"), "value[1]: -129 does not fit in i8"},
    {CONSTANT("u64", "-1"), "-1 does not fit in u64"},
    {CONSTANT("u64", "18446744073709551615"), "as a string"},
    {CONSTANT("u64", "'18446744073709551616'"), "not an integer of 64 bits"},
    {CONSTANT("i32", "1.5"), "expected an integer, not 1.5"},
    {CONSTANT("f16", "1e5"), "does not fit in f16"},
    {CONSTANT("f16", "'0x10000'"), "too many bits"},
    {CONSTANT("f32", "NaN"), "as strings"},
    {CONSTANT("f32", "[[1, 2], [3]]"), "value[1]: this array has length 1"},
    {CONSTANT("f32", "[1, [2]]"), "value[1]: expected a number"},
    {CONSTANT("f32", "[1, 2, 3], 'shape': [2, 2]"), "holds 4 elements, but the value has 3"},
    {WITH_X(NODE("constant", "", "'k'", ", 'weight': 'w'")), "names no \"weights\" file"},

    {PROGRAM("{'op': 'exp', 'inputs': [1]}"), "body[1].inputs[0]: expected the position of an earlier"},
    {PROGRAM("{'op': 'matmul', 'inputs': [0]}"), "\"matmul\" is no elementwise op"},
    {PROGRAM("{'op': 'add', 'inputs': [0]}"), "add takes 2 inputs, not 1"},

    {WITH_X(NODE("if", "'c'", "", ", 'then': {}")), "the key \"else\" is missing"},
    {WITH_X(NODE("if", "'c'", "", ", 'then': {'nodes': [" NODE("exp", "'x'", "'y'", "") "]}, 'else': {}") ","
            NODE("exp", "'y'", "'z'", "")), "nodes[1].inputs[0]: no value named \"y\""},
    {WITH_X(NODE("while", "'c', 'x'", "'y'", ", 'body': {'parameters': ['v'], 'condition': 'c'}")),
     "body: \"results\" must have a value for each"},
    {WITH_X(NODE("while", "'c', 'x', 0", "'y', 'i'", ", 'body': {}")), "inputs[2]: nothing gives"},
};
/* clang-format on */

static void test_mistake(void **state)
{
    const mistake *tested = *state;
    tvmb_module *module;
    assert_fails(load_graph(tested->graph, NULL, &module), TVMB_INVALID_MODEL, tested->message);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(mistakes)];
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        tests[i] = (struct CMUnitTest){mistakes[i].message, test_mistake,
                                       .initial_state = (void *)&mistakes[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
