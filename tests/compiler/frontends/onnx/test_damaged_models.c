/* Reads cut and damaged copies of an ONNX model, and fails each allocation. These are in C so that
 * the sanitizers see them; what models mean is tested from Python. */
#include "tests/compiler/frontends/compile.h"
#include "tests/support/allocations.h"

#include <stdlib.h>

/* ---- Just enough of a protobuf writer. ---- */

typedef struct message {
    uint8_t bytes[1024];
    size_t size;
} message;

static void put_varint(message *m, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        m->bytes[m->size++] = (uint8_t)(value | 0x80);
    m->bytes[m->size++] = (uint8_t)value;
}

static void put_integer(message *m, unsigned field, int64_t value)
{
    put_varint(m, field << 3);
    put_varint(m, (uint64_t)value);
}

static void put_bytes(message *m, unsigned field, const void *bytes, size_t size)
{
    put_varint(m, field << 3 | 2);
    put_varint(m, size);
    assert_true(m->size + size + 32 < sizeof m->bytes);
    memcpy(m->bytes + m->size, bytes, size);
    m->size += size;
}

static void put_string(message *m, unsigned field, const char *string)
{
    put_bytes(m, field, string, strlen(string));
}

static void put_message(message *m, unsigned field, message part)
{
    put_bytes(m, field, part.bytes, part.size);
}

static message holding(unsigned field, message part)
{
    message m = {0};
    put_message(&m, field, part);
    return m;
}

/* ---- The model. Each value is named by one letter. ---- */

static message named(const char *name)
{
    message m = {0};
    put_string(&m, 1, name);
    return m;
}

static message node(const char *op_type, const char *inputs, const char *outputs)
{
    message m = {0};
    for (; *inputs; inputs++)
        put_bytes(&m, 1, inputs, 1);
    for (; *outputs; outputs++)
        put_bytes(&m, 2, outputs, 1);
    put_string(&m, 4, op_type);
    return m;
}

static message with_graph(message holder, const char *name, message graph)
{
    message attribute = named(name);
    put_message(&attribute, 6, graph);
    put_message(&holder, 5, attribute);
    return holder;
}

/* A vector of a symbolic size. */
static message input(const char *name, int element_type)
{
    message dimension = {0};
    put_string(&dimension, 2, name);
    message tensor = holding(2, holding(1, dimension));
    put_integer(&tensor, 1, element_type);
    message port = named(name);
    put_message(&port, 2, holding(1, tensor));
    return port;
}

static message integers(const char *name, int count, int64_t value)
{
    message tensor = {0};
    put_string(&tensor, 8, name);
    put_integer(&tensor, 1, count);
    put_integer(&tensor, 2, 7);
    for (int i = 0; i < count; i++)
        put_integer(&tensor, 7, value + i);
    return tensor;
}

static message sparse_floats(const char *name)
{
    message values = {0};
    put_string(&values, 8, name);
    put_integer(&values, 1, 2);
    put_integer(&values, 2, 1);
    put_bytes(&values, 9, (float[]){1, 2}, 2 * sizeof(float));
    message sparse = holding(1, values);
    put_message(&sparse, 2, integers("", 2, 0));
    put_integer(&sparse, 3, 3);
    return sparse;
}

static message branch(message only_node)
{
    message graph = holding(1, only_node);
    put_message(&graph, 12, named("r"));
    return graph;
}

/* Its If has branches that differ in rank. */
static message loop_body(void)
{
    message choice = with_graph(node("If", "c", "s"), "then_branch", branch(node("Neg", "v", "r")));
    choice = with_graph(choice, "else_branch", branch(node("Unsqueeze", "vm", "r")));
    message graph = holding(1, choice);
    put_message(&graph, 1, node("Reshape", "sm", "u"));
    put_message(&graph, 11, named("i"));
    put_message(&graph, 11, named("g"));
    put_message(&graph, 11, named("v"));
    put_message(&graph, 12, named("g"));
    put_message(&graph, 12, named("u"));
    return graph;
}

static message model(void)
{
    message graph = holding(1, node("Add", "xw", "a"));
    put_message(&graph, 1, node("Pad", "ap", "b"));
    put_message(&graph, 1, with_graph(node("Loop", "ncb", "y"), "body", loop_body()));
    put_message(&graph, 5, integers("m", 1, -1));
    put_message(&graph, 5, integers("p", 2, 1));
    put_message(&graph, 15, sparse_floats("w"));
    put_message(&graph, 11, input("x", 1));
    put_message(&graph, 11, input("n", 7));
    put_message(&graph, 11, input("c", 9));
    put_message(&graph, 12, named("y"));

    message opset = {0};
    put_integer(&opset, 2, 18);
    message whole = holding(7, graph);
    put_message(&whole, 8, opset);
    return whole;
}

/* ---- Tests ---- */

static tvmb_status compile(void *content)
{
    const message *m = content;
    return try_compiling(m->bytes, m->size, TVMB_FORMAT_ONNX);
}

static void every_truncation_is_refused(void **state)
{
    (void)state;
    message m = model();
    assert_ok(compile(&m));
    while (m.size-- > 0)
        assert_fails(compile(&m), TVMB_INVALID_MODEL, "");
}

static void a_flipped_bit_gives_a_model_or_blames_the_file(void **state)
{
    (void)state;
    message m = model();
    for (size_t bit = 0; bit < 8 * m.size; bit++) {
        m.bytes[bit / 8] ^= 1U << bit % 8;
        tvmb_status status = compile(&m);
        if (status && tvmb_status_code(status) != TVMB_UNSUPPORTED)
            assert_fails(status, TVMB_INVALID_MODEL, "");
        else
            tvmb_status_free(status);
        m.bytes[bit / 8] ^= 1U << bit % 8;
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    message m = model();
    assert_true(fail_each_allocation(compile, &m) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(a_flipped_bit_gives_a_model_or_blames_the_file),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
