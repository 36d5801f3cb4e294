/* Each construct of the JSON form gives the result worked out beside it: as written, after a save
 * and a load, and after being optimised, saved and loaded. */
#include "tests/compiler/frontends/json/graphs.h"

typedef struct example {
    const char *name;
    const char *graph;
    struct {
        const char *inputs;
        const char *outputs; /* or words of the failure */
    } runs[3];
} example;

/* clang-format off */
#define X_VECTOR INPUT("x", "f32", "'n'")
#define CONSTANT(name, dtype, value) NODE("constant", "", "'" name "'", ", 'dtype': '" dtype "', 'value': " value)

static const example examples[] = {
    {"numbers take the dtype of their neighbour",
     GRAPH(INPUT("x", "i8", "'n'"),
           NODE("subtract", "1, 'x'", "'y'", "") ","
           NODE("less", "'y', 0", "'below'", "") ","
           NODE("select", "'below', 'y', 100", "'z'", "") ","
           NODE("cast", "'z'", "'f'", ", 'dtype': 'f16'") ","
           NODE("bitcast", "'z'", "'u'", ", 'dtype': 'u8'"),
           "'f', {'name': 'bits', 'value': 'u'}"),
     {{"[[5, 0]]", "[2] -4 100; [2] 252 100"}}},

    {"every bit of a constant survives",
     GRAPH("",
           CONSTANT("f", "f32", "['nan', 'inf', '-inf', -0.0, 0.1, 1e-45, 3.4028235e38, '0xffc00001']") ","
           CONSTANT("d", "f64", "[0.1, 5e-324, 1.7976931348623157e308, 0.30000000000000004]") ","
           CONSTANT("h", "f16", "[[65504], [0.333]]") ","
           CONSTANT("b", "bf16", "3.14") ","
           CONSTANT("i", "i64", "[-9223372036854775808, 9223372036854775807, 9007199254740993]") ","
           CONSTANT("u", "u64", "['18446744073709551615', 0]") ","
           CONSTANT("t", "bool", "[true, 0]") ","
           CONSTANT("e", "u8", "[], 'shape': [0, 3]"),
           "'f', 'd', 'h', 'b', 'i', 'u', 't', 'e'"),
     {{"[]", "[8] 'nan' 'inf' '-inf' -0.0 0.1 1e-45 3.4028235e+38 '0xffc00001'; "
             "[4] 0.1 5e-324 1.7976931348623157e+308 0.30000000000000004; [2, 1] 65504 0.333; [] 3.14; "
             "[3] -9223372036854775808 9223372036854775807 9007199254740993; "
             "[2] '18446744073709551615' 0; [2] true false; [0, 3]"}}},

    {"views take formulas",
     GRAPH(INPUT("x", "i32", "'`row count`', 2"),
           NODE("transpose", "'x'", "'t'", ", 'order': [1, 0]") ","
           NODE("reshape", "'t'", "'flat'", ", 'shape': ['2 * `row count`']") ","
           NODE("slice", "'flat'", "'back'", ", 'starts': ['2 * `row count` - 1'], 'sizes': ['`row count`'], 'steps': [-2]") ","
           NODE("dims", "", "'sizes'", ", 'dtype': 'i64', 'elements': ['`row count` // 2', 'min(`row count`, 2)', 7]"),
           "'back', 'sizes'"),
     {{"[[[1, 2], [3, 4], [5, 6]]]", "[3] 6 2 3; [3] 1 2 7"}, {"[[[1, 2]]]", "[1] 2; [3] 0 1 7"}}},

    {"an input's shape may hold a formula or null",
     GRAPH(X_VECTOR "," INPUT("y", "f32", "'2 * n', null"), "", "'y'"),
     {{"[[1], [[2], [3]]]", "[2, 1] 2 3"}, {"[[1], [[2]]]", "axis 0 must have size 2*n"}}},

    {"a read element becomes a size",
     GRAPH(X_VECTOR "," INPUT("k", "i32", "2"),
           NODE("read", "'k'", "", ", 'symbol': 'count', 'index': 1, 'range': [0, null]") ","
           NODE("check", "", "", ", 'relation': 'at_most', 'left': 'count', 'right': 2, 'message': 'two at most'") ","
           NODE("top_k", "'x'", "'values', 'places'", ", 'k': 'count', 'smallest': true"),
           "'values', 'places'"),
     {{"[[3, 1, 2], [9, 2]]", "[2] 1 2; [2] 1 2"},
      {"[[3, 1, 2], [9, 3]]", "two at most"},
      {"[[3, 1, 2], [9, -1]]", "too small"}}},

    {"reads stay apart when the values that they read are merged",
     GRAPH(INPUT("k", "i64", ""),
           NODE("abs", "'k'", "'a'", "") "," NODE("read", "'a'", "", ", 'symbol': 'first'") ","
           NODE("abs", "'k'", "'b'", "") "," NODE("read", "'b'", "", ", 'symbol': 'second'") ","
           NODE("iota", "", "'y'", ", 'dtype': 'u8', 'count': 'first + second'"),
           "'y'"),
     {{"[-2]", "[4] 0 1 2 3"}}},

    {"programs are steps",
     GRAPH(INPUT("x", "f32", "'n', 2"),
           CONSTANT("w", "f32", "[[1, 2], [3, -4]]") ","
           NODE("matmul", "'x', 'w'", "'y'", ", 'epilogue': [{'op': 'input', 'dtype': 'f32'},"
                "{'op': 'constant', 'dtype': 'f32', 'value': '-inf'}, {'op': 'constant', 'dtype': 'f32', 'value': 0},"
                "{'op': 'less', 'inputs': [0, 2]}, {'op': 'select', 'inputs': [3, 1, 0]}]") ","
           NODE("reduce", "'y'", "'z'", ", 'kind': 'min', 'axes': [0]"),
           "'z'"),
     {{"[[[1, 1], [2, 0]]]", "[1, 2] 2 '-inf'"}}},

    {"windows are plain keys",
     GRAPH(INPUT("x", "f32", "1, 'n', 1"),
           NODE("pad", "'x', 9", "'wide'", ", 'low': [0, 1, 0], 'high': [0, 0, 0]") ","
           NODE("pool", "'wide'", "'y'", ", 'kind': 'sum', 'window': [2], 'strides': [1], 'dilations': [1],"
                "'pad_low': [0], 'pad_high': [0], 'overhang': [0]"),
           "'y'"),
     {{"[[[[1], [2], [3]]]]", "[1, 3, 1] 10 3 5"}}},

    {"branches may differ in size, which the output names",
     GRAPH(X_VECTOR "," INPUT("twice", "bool", ""),
           NODE("if", "'twice'", "{'name': 'y', 'shape': ['m']}",
                ", 'then': {'nodes': [" NODE("concat", "'x', 'x'", "'x'", "") "], 'results': ['x']},"
                "'else': {'results': ['x']}") ","
           NODE("iota", "", "'places'", ", 'dtype': 'i64', 'count': 'm'"),
           "'y', 'places'"),
     {{"[[7, 8], true]", "[4] 7 8 7 8; [4] 0 1 2 3"}, {"[[7, 8], false]", "[2] 7 8; [2] 0 1"}}},

    {"a loop stacks what it scans",
     GRAPH(INPUT("x", "f32", "") "," INPUT("go", "bool", ""),
           NODE("while", "'go', 'x'", "'large', 'history'", ", 'body': {'parameters': ['v'], 'nodes': ["
                NODE("multiply", "'v', 2", "'doubled'", "") ","
                NODE("less", "'doubled', 100", "'again'", "")
                "], 'condition': 'again', 'results': ['doubled'], 'scanned': ['v']}"),
           "'large', 'history'"),
     {{"[20, true]", "[] 160; [3] 20 40 80"}, {"[20, false]", "[] 20; [0]"}}},

    {"a carried tensor grows, under a name for its size",
     GRAPH(X_VECTOR,
           NODE("while", "true, 'x'", "'y'", ", 'body': {'parameters': [{'name': 'v', 'shape': ['k']}], 'nodes': ["
                NODE("dims", "", "'size'", ", 'dtype': 'i64', 'elements': ['k']") ","
                NODE("cast", "'size'", "'last'", ", 'dtype': 'f32'") ","
                NODE("concat", "'v', 'last'", "'longer'", "") ","
                NODE("less", "'size', 3", "'again'", "")
                "], 'condition': 'again', 'results': ['longer']}"),
           "'y'"),
     {{"[[9]]", "[4] 9 1 2 3"}, {"[[9, 9, 9, 9]]", "[5] 9 9 9 9 4"}}},

    {"a loop fills a list",
     GRAPH(X_VECTOR,
           NODE("list_empty", "", "'none'", ", 'dtype': 'f32'") ","
           NODE("while", "true, 'none', 'x'", "'all', 'unused'", ", 'body': {'parameters': ['items', 'v'], 'nodes': ["
                NODE("list_length", "'items'", "", ", 'symbol': 'count'") ","
                NODE("list_insert", "'items', 'v'", "'more'", ", 'position': 'count'") ","
                NODE("concat", "'v', 'x'", "'longer'", "") ","
                NODE("dims", "", "'again'", ", 'dtype': 'bool', 'elements': ['less(count, 2)']")
                "], 'condition': 'again', 'results': ['more', 'longer']}") ","
           NODE("list_get", "'all'", "{'name': 'second', 'shape': ['m']}", ", 'position': 1") ","
           NODE("reshape", "'second'", "'column'", ", 'shape': ['m', 1]") ","
           NODE("list_erase", "'all'", "'rest'", ", 'position': 1") ","
           NODE("list_concat", "'rest'", "'joined'", ""),
           "'column', 'joined'"),
     {{"[[5]]", "[2, 1] 5 5; [4] 5 5 5 5"}}},

    {"a result may update an input",
     GRAPH(X_VECTOR, NODE("add", "'x', 1", "'y'", ""), "'x', {'updates': 'x', 'value': 'y'}"),
     {{"[[1, 2]]", "[2] 1 2"}}},

    {"large weights are packed and fused",
     GRAPH(INPUT("x", "f32", "'n', 20"),
           NODE("iota", "", "'numbers'", ", 'dtype': 'f32', 'count': 420") ","
           NODE("reshape", "'numbers'", "'w'", ", 'shape': [20, 21]") ","
           NODE("matmul", "'x', 'w'", "'product'", "") ","
           NODE("subtract", "'product', 15", "'shifted'", "") ","
           NODE("maximum", "'shifted', 400", "'y'", ""),
           "'y'"),
     {{"[[[1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]]]",
       "[1, 21] 400 400 400 400 400 400 400 400 400 402 404 406 408 410 412 414 416 418 420 422 424"}}},
};
/* clang-format on */

static void assert_example_runs(const example *tested, const tvmb_module *module)
{
    for (size_t i = 0; i < COUNT_OF(tested->runs) && tested->runs[i].inputs; i++) {
        assert_runs(module, TVMB_OPTIMIZE_NONE, tested->runs[i].inputs, tested->runs[i].outputs);
        assert_runs(module, TVMB_OPTIMIZE_FULL, tested->runs[i].inputs, tested->runs[i].outputs);
    }
}

static tvmb_module *saved_and_loaded(const tvmb_module *module)
{
    tvmb_module *loaded;
    assert_ok(tvmb_module_save(module, scratch_path("saved.json")));
    assert_ok(tvmb_module_load(scratch_path("saved.json"), NULL, &loaded));
    return loaded;
}

static void test_example(void **state)
{
    const example *tested = *state;
    tvmb_module *written;
    assert_ok(load_graph(tested->graph, NULL, &written));
    assert_example_runs(tested, written);

    tvmb_module *loaded = saved_and_loaded(written);
    bool equal;
    assert_ok(tvmb_module_equal(written, loaded, &equal));
    assert_true(equal);
    assert_example_runs(tested, loaded);
    tvmb_module_release(loaded);

    tvmb_module *optimized;
    assert_ok(tvmb_module_optimize(written, NULL, &optimized));
    loaded = saved_and_loaded(optimized);
    assert_example_runs(tested, loaded);
    tvmb_module_release(loaded);
    tvmb_module_release(optimized);
    tvmb_module_release(written);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(examples)];
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        tests[i] = (struct CMUnitTest){examples[i].name, test_example,
                                       .initial_state = (void *)&examples[i]};
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
