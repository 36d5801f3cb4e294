/* Kernel calls, and the tensors that they write. */
#include "compiler/codegen/generator.h"
#include "compiler/codegen/scalars.h"

static void reserve(generator *g, arena_segment *segment)
{
    if (!segment->reserved)
        EMIT(&g->code, OPCODE_RESERVE, segment->index, dim_register(g, segment->size));
    segment->reserved = true;
}

static reg emit_destination(generator *g, const ir_value *value)
{
    const placement *place = placement_of(g->places, value);
    reg tensor = register_for(g, value);
    word_list words = {0};
    push_word(g, &words,
              place->slot     ? OPCODE_PLACE
              : place->output ? OPCODE_ALLOCATE_OUTPUT
                              : OPCODE_ALLOCATE);
    push_word(g, &words, tensor);
    if (place->slot) {
        reserve(g, place->slot->segment);
        push_word(g, &words, place->slot->segment->index);
        push_word(g, &words, dim_register(g, place->offset));
    } else if (place->output) {
        push_word(g, &words, place->output - 1);
    }
    push_word(g, &words, value->dtype);
    push_dims(g, &words, value->shape, value->rank);
    assembly_add(&g->code, assembly_depth(&g->code), words.at, words.count);
    return tensor;
}

static void push_registers(generator *g, word_list *words, const reg *registers, int count)
{
    push_word(g, words, (uint32_t)count);
    for (int i = 0; i < count; i++)
        push_word(g, words, registers[i]);
}

static void emit_kernel(generator *g, const ir_node *node, const reg *inputs, int input_count,
                        const reg *outputs)
{
    const op_info *info = node->info;
    void *attributes = arena_copy(&g->module->memory, node->attributes, info->attributes_size);
    dim *slots[ATTRIBUTES_MAX_DIMS];
    dim dims[ATTRIBUTES_MAX_DIMS];
    int dim_count = attributes_find_dims(info->schema, attributes, slots);
    for (int i = 0; i < dim_count; i++) {
        dims[i] = *slots[i];
        *slots[i] = 0;
    }

    word_list words = {0};
    push_word(g, &words, OPCODE_CALL);
    push_word(g, &words, pool_kernel(g->shared, info, attributes));
    push_registers(g, &words, inputs, input_count);
    push_registers(g, &words, outputs, node->output_count);
    push_dims(g, &words, dims, dim_count);
    push_word(g, &words, pool_string(g->shared, node->source ? node->source : info->name));
    assembly_add(&g->code, assembly_depth(&g->code), words.at, words.count);
}

/* Lengthens the first operand, and joins the others into its new rows. */
static void emit_append(generator *g, const ir_node *node, const reg *inputs)
{
    dim_table *dims = &g->module->dims;
    const ir_value *whole = node->outputs[0];
    reg grown = register_for(g, whole);
    EMIT(&g->code, OPCODE_SHARE, grown, inputs[0]);
    EMIT(&g->code, OPCODE_GROW, grown, dim_register(g, whole->shape[0]));

    dim old_rows = node->inputs[0]->shape[0];
    tensor_type type = ir_type_of(whole);
    ir_strides strides = strides_dense(dims, &type);
    strides.offset = dim_multiply(dims, old_rows, strides.at[0]);
    type.shape[0] = dim_subtract(dims, type.shape[0], old_rows);
    reg tail = emit_view(g, assembly_depth(&g->code), grown, &type, &strides);
    emit_kernel(g, node, inputs + 1, node->input_count - 1, &tail);
    define_value(g, whole, grown);
}

static void emit_in_registers(generator *g, const ir_node *node)
{
    reg registers[PROGRAM_MAX_STEPS] = {0};
    for (int i = 0; i < node->input_count; i++)
        registers[i] = scalar_register(g, node->inputs[i]);
    program body = ((const map_attributes *)node->attributes)->body;
    define_value(g, node->outputs[0], emit_scalar_program(&g->code, body, registers));
}

void emit_call(generator *g, const ir_node *node)
{
    home where = placement_of(g->places, node->outputs[0])->home;
    if (where == HOME_SCALAR) {
        emit_in_registers(g, node);
        return;
    }
    reg inputs[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = tensor_register(g, node->inputs[i]);
    if (where == HOME_GROWN) {
        emit_append(g, node, inputs);
        return;
    }

    reg outputs[OP_MAX_OUTPUTS] = {0};
    if (where == HOME_IN_PLACE) {
        outputs[0] = register_for(g, node->outputs[0]);
        EMIT(&g->code, OPCODE_SHARE, outputs[0], inputs[0]);
        EMIT(&g->code, OPCODE_UNSHARE, outputs[0]);
        inputs[0] = outputs[0];
    }
    for (int i = where == HOME_IN_PLACE; i < node->output_count; i++)
        outputs[i] = emit_destination(g, node->outputs[i]);
    emit_kernel(g, node, inputs, node->input_count, outputs);
    for (int i = 0; i < node->output_count; i++)
        define_value(g, node->outputs[i], outputs[i]);
}
