/* The walk over a region, and the code of the nodes that are neither calls nor control flow. */
#include "compiler/codegen/generator.h"

static void emit_check(generator *g, const ir_node *node)
{
    static const opcode checks[] = {[RELATION_EQUAL] = OPCODE_CHECK_EQUAL,
                                    [RELATION_AT_MOST] = OPCODE_CHECK_AT_MOST,
                                    [RELATION_BROADCASTS] = OPCODE_CHECK_BROADCASTS};
    const check_attributes *check = node->attributes;
    const char *message = node->message;
    if (node->source)
        message = arena_format(&g->module->memory, "%s: %s", node->source, message);
    reg left = dim_register(g, check->left);
    reg right = dim_register(g, check->right);
    EMIT(&g->code, checks[check->relation], left, right, pool_string(g->shared, message));
}

static void emit_read(generator *g, const ir_node *node)
{
    const read_attributes *read = node->attributes;
    if (node->op == IR_READ) {
        bind_symbol_register(g, read->symbol, element_register(g, node->inputs[0], read->index));
        return;
    }
    reg length = assembly_register(&g->code, REGISTER_INTEGER, false);
    EMIT(&g->code, OPCODE_LIST_LENGTH, length, tensor_register(g, node->inputs[0]));
    bind_symbol_register(g, read->symbol, length);
}

static void emit_callback(generator *g, const ir_node *node)
{
    reg reply = register_for(g, node->outputs[0]);
    word_list words = {0};
    push_word(g, &words, OPCODE_CALLBACK);
    push_word(g, &words, reply);
    push_word(g, &words, pool_string(g->shared, node->source ? node->source : "callback"));
    push_tensors(g, &words, node->inputs, node->input_count);
    assembly_add(&g->code, assembly_depth(&g->code), words.at, words.count);
    define_value(g, node->outputs[0], reply);
}

/* A change is made to a copy, which becomes a move if the old list is not used again. */
static reg emit_list_op(generator *g, const ir_node *node)
{
    reg result = register_for(g, node->outputs[0]);
    if (node->op == IR_LIST_EMPTY) {
        EMIT(&g->code, OPCODE_LIST_EMPTY, result);
        return result;
    }
    reg list = tensor_register(g, node->inputs[0]);
    reg position = dim_register(g, ((const position_attributes *)node->attributes)->position);
    if (node->op == IR_LIST_GET) {
        EMIT(&g->code, OPCODE_LIST_GET, result, list, position);
        return result;
    }
    EMIT(&g->code, OPCODE_LIST_COPY, result, list);
    if (node->op == IR_LIST_ERASE)
        EMIT(&g->code, OPCODE_LIST_ERASE, result, position);
    else
        EMIT(&g->code, OPCODE_LIST_INSERT, result, position, tensor_register(g, node->inputs[1]));
    return result;
}

static void emit_node(generator *g, const ir_node *node)
{
    switch (node->op) {
    case IR_CONSTANT:
    case IR_RESHAPE:
    case IR_BROADCAST:
    case IR_TRANSPOSE:
    case IR_SLICE:
    case IR_DIMS:
        define_value(g, node->outputs[0], 0); /* made if and when it is used */
        break;
    case IR_READ:
    case IR_LIST_LENGTH:
        emit_read(g, node);
        break;
    case IR_CHECK:
        emit_check(g, node);
        break;
    case IR_CALLBACK:
        emit_callback(g, node);
        break;
    case IR_IF:
        emit_if(g, node);
        break;
    case IR_WHILE:
        emit_while(g, node);
        break;
    case IR_LIST_EMPTY:
    case IR_LIST_GET:
    case IR_LIST_INSERT:
    case IR_LIST_ERASE:
        define_value(g, node->outputs[0], emit_list_op(g, node));
        break;
    default:
        emit_call(g, node);
    }
}

void emit_region(generator *g, const ir_region *region)
{
    IR_FOR_EACH_NODE (node, region)
        emit_node(g, node);
}
