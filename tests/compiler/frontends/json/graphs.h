/* Loading and running graphs that tests spell out, with ' standing for " and ` for '. */
#ifndef TVMB_TESTS_COMPILER_FRONTENDS_JSON_GRAPHS_H
#define TVMB_TESTS_COMPILER_FRONTENDS_JSON_GRAPHS_H

#include "tests/support/test.h"

#include <tvmb/compiler.h>

#define GRAPH(inputs, nodes, outputs)                                           \
    "{'tvmb': 1, 'functions': [{'inputs': [" inputs "], 'nodes': [" nodes "], " \
    "'outputs': [" outputs "]}]}"
#define INPUT(name, dtype, shape) "{'name': '" name "', 'dtype': '" dtype "', 'shape': [" shape "]}"
#define NODE(op, inputs, outputs, rest) \
    "{'op': '" op "', 'inputs': [" inputs "], 'outputs': [" outputs "]" rest "}"

TVMB_MUST_USE tvmb_status load_graph(const char *graph, const tvmb_import_options *options,
                                     tvmb_module **module);

/* Runs "main" on an array of inputs, and compares its outputs with `expected`, in which each is its
 * shape and its elements in row-major order: "[2, 1] 3 4; [] true". A failure must hold `expected`.
 */
void assert_runs(const tvmb_module *module, tvmb_optimization level, const char *inputs,
                 const char *expected);

/* A path in a temporary folder, which lasts until the next call. */
const char *scratch_path(const char *name);
int make_scratch(void **state);
int remove_scratch(void **state);

#endif
