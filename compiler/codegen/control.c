/* Branches and loops as jumps. Each result has one register, which every path moves into. */
#include "compiler/codegen/generator.h"

/* The registers that hold `values`, in the form that the node's outputs take. */
static reg *sources_for(generator *g, const ir_node *node, ir_value *const *values)
{
    reg *sources = ARENA_NEW(&g->module->memory, reg, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        sources[i] =
            (passes_as_scalar(node->outputs[i]) ? scalar_register : tensor_register)(g, values[i]);
    return sources;
}

static void emit_move(generator *g, reg to, reg from)
{
    static const opcode moves[] = {[REGISTER_INTEGER] = OPCODE_IMOVE,
                                   [REGISTER_FLOAT] = OPCODE_FMOVE,
                                   [REGISTER_TENSOR] = OPCODE_SHARE,
                                   [REGISTER_LIST] = OPCODE_LIST_COPY};
    if (to != from)
        EMIT(&g->code, moves[g->code.registers.at[to].kind], to, from);
}

/* The registers of a node's outputs, which are consecutive. */
typedef struct result_registers {
    reg first;
    int count;
} result_registers;

static result_registers make_results(generator *g, const ir_node *node)
{
    result_registers results = {(reg)g->code.registers.count, node->output_count};
    for (int i = 0; i < node->output_count; i++)
        register_for(g, node->outputs[i]);
    return results;
}

/* A register with the value of `source` that moves into the results leave alone. */
static reg set_aside(generator *g, result_registers results, reg source)
{
    if (source < results.first || source >= results.first + (reg)results.count)
        return source;
    register_info info = g->code.registers.at[source];
    reg spare = assembly_register(&g->code, info.kind, info.counted);
    emit_move(g, spare, source);
    return spare;
}

/* Moves as if all at once: a loop may swap what it carries. */
static void emit_moves(generator *g, result_registers results, reg *sources)
{
    for (int i = 0; i < results.count; i++) {
        if (sources[i] < results.first + (reg)i)
            sources[i] = set_aside(g, results, sources[i]);
    }
    for (int i = 0; i < results.count; i++)
        emit_move(g, results.first + (reg)i, sources[i]);
}

static void define_results(generator *g, ir_value *const *values, result_registers results)
{
    for (int i = 0; i < results.count; i++)
        define_value(g, values[i], results.first + (reg)i);
}

void emit_if(generator *g, const ir_node *node)
{
    reg condition = scalar_register(g, node->inputs[0]);
    result_registers results = make_results(g, node);
    uint32_t otherwise = ++g->code.label_count;
    uint32_t end = ++g->code.label_count;

    assembly_open(&g->code);
    EMIT(&g->code, OPCODE_JUMP_UNLESS, condition, otherwise);
    for (int i = 0; i < 2; i++) {
        emit_region(g, node->regions[i]);
        emit_moves(g, results, sources_for(g, node, node->regions[i]->results.at));
        if (i == 0)
            EMIT(&g->code, OPCODE_JUMP, end);
        assembly_label(&g->code, i == 0 ? otherwise : end);
    }
    assembly_close(&g->code);
    define_results(g, node->outputs, results);
}

void emit_while(generator *g, const ir_node *node)
{
    const ir_region *body = node->regions[0];
    reg condition = scalar_register(g, node->inputs[0]);
    result_registers carried = make_results(g, node);
    uint32_t top = ++g->code.label_count;
    uint32_t end = ++g->code.label_count;

    assembly_open(&g->code);
    emit_moves(g, carried, sources_for(g, node, node->inputs + 1));
    EMIT(&g->code, OPCODE_JUMP_UNLESS, condition, end);
    assembly_label(&g->code, top);
    define_results(g, body->parameters.at, carried);
    emit_region(g, body);

    condition = set_aside(g, carried, scalar_register(g, body->results.at[0]));
    emit_moves(g, carried, sources_for(g, node, body->results.at + 1));
    EMIT(&g->code, OPCODE_JUMP_IF, condition, top);
    assembly_label(&g->code, end);
    assembly_close(&g->code);
    define_results(g, node->outputs, carried);
}
