/* Compiling JSON graphs for the harness. */
#ifndef TVMB_TESTS_VM_GRAPHS_H
#define TVMB_TESTS_VM_GRAPHS_H

#include "tests/vm/harness.h"

/* The text of a function of one input, x. */
#define GRAPH(shape, ...) GRAPH_TEXT("f32", shape, #__VA_ARGS__)
#define GRAPH_OF(dtype, shape, ...) GRAPH_TEXT(dtype, shape, #__VA_ARGS__)
#define GRAPH_TEXT(dtype, shape, rest)                                                         \
    "{\"tvmb\": 1, \"functions\": [{\"inputs\": [{\"name\": \"x\", \"dtype\": \"" dtype "\", " \
    "\"shape\": " shape "}], " rest "}]}"

/* Both use the test registry. */
tvmb_executable *compile_text(const char *graph);
tvmb_executable *compile_file(const char *path);

/* A product of matrices that knows nothing of panels or epilogues, and outranks the others. */
extern const tvmb_implementation plain_product;

/* Small whole numbers, which the caller releases. */
tvmb_tensor *patterned(tvmb_dtype dtype, int rank, const int64_t *shape);
/* For two row-major tensors on the host. */
bool have_same_elements(const tvmb_tensor *left, const tvmb_tensor *right);

#endif
