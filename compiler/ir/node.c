/* Making, linking and walking nodes. */
#include "compiler/ir/node.h"

/* Some gigabytes of graph. It also keeps ids, counts of uses and registers within 32 bits. */
enum {
    MAX_NODES = 1 << 23
};

ir_builder ir_builder_at_end(ir_module *module, ir_region *region)
{
    return (ir_builder){module, &module->memory, &module->dims, region};
}

ir_builder ir_builder_before(ir_module *module, ir_node *node)
{
    return (ir_builder){module, &module->memory, &module->dims, node->parent, node, node->source};
}

void ir_link(ir_node *node, ir_region *region, ir_node *before)
{
    node->parent = region;
    node->next = before;
    node->previous = before ? before->previous : region->last;
    *(node->previous ? &node->previous->next : &region->first) = node;
    *(before ? &before->previous : &region->last) = node;
}

/* The node keeps its neighbours, so that a walk can go on from it. */
void ir_unlink(ir_node *node)
{
    *(node->previous ? &node->previous->next : &node->parent->first) = node->next;
    *(node->next ? &node->next->previous : &node->parent->last) = node->previous;
}

static void *copy_attributes(arena *memory, const op_info *info, const void *attributes)
{
    char *copy = arena_copy(memory, attributes, info->attributes_size);
    for (const attribute_info *field = info->schema; field->name; field++) {
        if (field->kind != ATTRIBUTE_PROGRAM)
            continue;
        program *code = (program *)(copy + field->offset);
        code->steps = arena_copy(memory, code->steps, (size_t)code->count * sizeof(program_step));
    }
    return copy;
}

ir_node *ir_add_node(ir_builder *b, int op, const void *attributes, ir_value *const *inputs,
                     int input_count, int output_count)
{
    if (b->module->node_count >= MAX_NODES)
        ir_fail(b, TVMB_UNSUPPORTED, "the graph has over %d nodes", MAX_NODES);
    ir_node *node = ARENA_NEW(b->memory, ir_node, 1);
    *node = (ir_node){
        .op = op,
        .info = ir_op_info(b->module, op),
        .attributes = copy_attributes(b->memory, ir_op_info(b->module, op), attributes),
        .inputs = ARENA_NEW(b->memory, ir_value *, input_count),
        .outputs = ARENA_NEW(b->memory, ir_value *, output_count),
        .input_count = input_count,
        .output_count = output_count,
        .source = b->source,
    };
    for (int i = 0; i < input_count; i++) {
        node->inputs[i] = inputs[i];
        inputs[i]->uses++;
    }
    b->module->node_count++;
    ir_link(node, b->region, b->before);
    return node;
}

ir_value *ir_new_value(ir_module *module, const tensor_type *type, bool is_list)
{
    size_t shape_size = type->rank > 0 ? (size_t)type->rank * sizeof(dim) : 0;
    ir_value *value = ARENA_NEW(&module->memory, ir_value, 1);
    *value = (ir_value){
        .dtype = type->dtype,
        .rank = type->rank,
        .shape = arena_copy(&module->memory, type->shape, shape_size),
        .is_list = is_list,
        .id = module->value_count++,
    };
    return value;
}

ir_value *ir_set_output(ir_builder *b, ir_node *node, int index, const tensor_type *type,
                        bool is_list)
{
    ir_value *value = ir_new_value(b->module, type, is_list);
    value->node = node;
    node->outputs[index] = value;
    return value;
}

void ir_bind_varying_axes(ir_builder *b, ir_value *value)
{
    dim *shape = (dim *)value->shape;
    for (int axis = 0; axis < value->rank; axis++) {
        if (shape[axis] == DIM_VARIES) {
            shape[axis] = dim_fresh(b->dims, "size", DIM_ANY_SIZE);
            value->binds |= 1U << axis;
        }
    }
}

void ir_visit_dims(const ir_node *node, dim_visitor *visit, void *state)
{
    dim *slots[ATTRIBUTES_MAX_DIMS];
    int count = attributes_find_dims(node->info->schema, node->attributes, slots);
    for (int i = 0; i < count; i++)
        visit(state, *slots[i]);
    for (int i = 0; i < node->output_count; i++) {
        for (int axis = 0; axis < node->outputs[i]->rank; axis++) {
            if (node->outputs[i]->shape[axis] != DIM_VARIES)
                visit(state, node->outputs[i]->shape[axis]);
        }
    }
}

void ir_visit_value_bindings(const ir_value *value, dim_visitor *visit, void *state)
{
    for (int axis = 0; axis < value->rank; axis++) {
        if (value->binds >> axis & 1)
            visit(state, value->shape[axis]);
    }
}

void ir_visit_bindings(const ir_node *node, dim_visitor *visit, void *state)
{
    if (node->op == IR_READ || node->op == IR_LIST_LENGTH)
        visit(state, ((const read_attributes *)node->attributes)->symbol);
    for (int i = 0; i < node->output_count; i++)
        ir_visit_value_bindings(node->outputs[i], visit, state);
}

bool ir_is_view(int op)
{
    return op == IR_RESHAPE || op == IR_BROADCAST || op == IR_TRANSPOSE || op == IR_SLICE;
}

bool ir_has_effects(const ir_node *node)
{
    for (int i = 0; i < 2 && node->regions[i]; i++) {
        IR_FOR_EACH_NODE (inner, node->regions[i]) {
            if (ir_has_effects(inner))
                return true;
        }
    }
    return node->info->flags & OP_HAS_EFFECTS;
}
