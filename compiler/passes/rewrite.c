/* The walk that applies a rule, and the tests that rules share. */
#include "compiler/passes/rewrite.h"

#include "compiler/ir/fold.h"
#include "compiler/passes/passes.h"

/* No pattern reaches further up, so neither does the uncounting of a replaced node's operands. A
 * count that stays too high only holds a rewrite back. */
enum {
    PATTERN_DEPTH = 32
};

static void release_operands(const ir_node *node, int depth)
{
    if (!node || node->output_count != 1 || node->regions[0] || node->outputs[0]->binds || !depth)
        return;
    for (int i = 0; i < node->input_count; i++) {
        if (--node->inputs[i]->uses == 0)
            release_operands(node->inputs[i]->node, depth - 1);
    }
}

void replace_value(ir_value *old, ir_value *replacement)
{
    old->replacement = replacement;
    replacement->uses += old->uses;
    old->uses = 0;
    release_operands(old->node, PATTERN_DEPTH);
}

void follow_replacements(ir_value **values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        while (values[i]->replacement)
            values[i] = values[i]->replacement;
    }
}

void follow_all_replacements(ir_region *region)
{
    IR_FOR_EACH_NODE (node, region) {
        follow_replacements(node->inputs, (size_t)node->input_count);
        for (int i = 0; i < 2 && node->regions[i]; i++)
            follow_all_replacements(node->regions[i]);
    }
    follow_replacements(region->results.at, region->results.count);
}

typedef struct walk {
    ir_module *module;
    rewrite_rule *rule;
    void *state;
    bool replaced;
} walk;

static void offer(walk *w, ir_node *node)
{
    while (node && (node->output_count != 1 || !node->outputs[0]->replacement)) {
        uint32_t first_new = w->module->value_count;
        ir_builder b = ir_builder_before(w->module, node);
        ir_value *replacement = w->rule(&b, node, w->state);
        if (!replacement || replacement == node->outputs[0])
            return;
        replace_value(node->outputs[0], replacement);
        w->replaced = true;
        node = replacement->id >= first_new ? replacement->node : NULL;
    }
}

static void rewrite_region(walk *w, ir_region *region)
{
    IR_FOR_EACH_NODE (node, region) {
        follow_replacements(node->inputs, (size_t)node->input_count);
        for (int i = 0; i < 2 && node->regions[i]; i++)
            rewrite_region(w, node->regions[i]);
        offer(w, node);
    }
    follow_replacements(region->results.at, region->results.count);
}

void rewrite(ir_module *module, rewrite_rule *rule, void *state)
{
    walk w = {module, rule, state};
    uint32_t value_count = module->value_count;
    for (size_t i = 0; i < module->functions.count; i++)
        rewrite_region(&w, module->functions.at[i]->body);
    if (w.replaced || module->value_count != value_count)
        remove_dead_code(module);
}

ir_node *made_by_function(const ir_value *value, function_id function)
{
    return ir_function_of(value->node) == function ? value->node : NULL;
}

ir_value *operand_of(const ir_value *value, function_id function)
{
    const ir_node *node = value ? made_by_function(value, function) : NULL;
    return node ? node->inputs[0] : NULL;
}

bool rearranges(const ir_node *node)
{
    return node && (node->op == IR_RESHAPE || node->op == IR_TRANSPOSE);
}

static dim size_after(ir_builder *b, const ir_value *x, int axis)
{
    return dim_product(b->dims, x->shape + axis + 1, x->rank - axis - 1);
}

int same_axis_in(ir_builder *b, const ir_value *reshaped, const ir_value *x, int axis)
{
    int found = reshaped->rank - 1;
    while (found >= 0 && (reshaped->shape[found] != x->shape[axis] ||
                          size_after(b, reshaped, found) != size_after(b, x, axis)))
        found--;
    return found;
}

bool is_private_to(const ir_value *value, const ir_node *node)
{
    int uses = 0;
    for (int i = 0; i < node->input_count; i++)
        uses += node->inputs[i] == value;
    return value->uses == uses && value->node && value->node->parent == node->parent;
}

ir_value *rebuild(ir_builder *b, const ir_node *node, ir_value *const *inputs)
{
    return ir_emit(b, node->op, node->attributes, inputs, node->input_count);
}

program *epilogue_in(int op, void *attributes)
{
    if (op == OP_MATMUL)
        return &((matmul_attributes *)attributes)->epilogue;
    return op == OP_CONV ? &((conv_attributes *)attributes)->epilogue : NULL;
}

bool has_epilogue(const ir_node *node)
{
    const program *epilogue = epilogue_in(node->op, node->attributes);
    return epilogue && epilogue->count;
}

bool is_immediate(const ir_value *value)
{
    return value->data && ir_static_count(value) == 1;
}

bool is_number(const ir_value *value, double *number)
{
    scalar element;
    if (!dtype_is_float(value->dtype) || !ir_is_splat(value, &element))
        return false;
    *number = element.f;
    return true;
}

bool is_exactly(const ir_value *value, double number)
{
    double actual;
    return is_number(value, &actual) && actual == number;
}

ir_value *reduced_row(const ir_value *value, reduce_kind kind)
{
    const ir_node *node = ir_made_by(value, OP_REDUCE);
    const reduce_attributes *reduce = node ? node->attributes : NULL;
    bool matches = reduce && reduce->kind == kind && !reduce->prologue.count &&
                   reduce->axes.count == 1 && reduce->axes.at[0] == value->rank - 1;
    return matches ? node->inputs[0] : NULL;
}

const ir_value *beside_number(const ir_value *value, function_id function, double *number)
{
    const ir_node *node = value ? made_by_function(value, function) : NULL;
    for (int side = 0; node && side < 2; side++) {
        if (is_number(node->inputs[1 - side], number) && ir_same_shape(node->inputs[side], value))
            return node->inputs[side];
    }
    return NULL;
}

bool fits_within(const ir_value *operand, const ir_value *other)
{
    int added = other->rank - operand->rank;
    for (int axis = 0; added >= 0 && axis < operand->rank; axis++) {
        if (operand->shape[axis] != 1 && operand->shape[axis] != other->shape[added + axis])
            return false;
    }
    return added >= 0;
}

ir_value *scaled_operand(const ir_value *value, double *scale)
{
    function_id function = ir_function_of(value->node);
    int sides = function == FN_MULTIPLY ? 2 : function == FN_DIVIDE ? 1 : 0;
    for (int side = 0; side < sides; side++) {
        ir_value *operand = value->node->inputs[side];
        double number;
        if (is_number(value->node->inputs[1 - side], &number) && ir_same_shape(operand, value)) {
            *scale = function == FN_DIVIDE ? *scale / number : *scale * number;
            return operand;
        }
    }
    return NULL;
}

ir_value *unscaled(ir_value *value, double *scale)
{
    for (int depth = 0; depth < PATTERN_DEPTH; depth++) {
        ir_value *operand = scaled_operand(value, scale);
        if (!operand)
            break;
        value = operand;
    }
    return value;
}

ir_value *folded(ir_builder *b, ir_value *value)
{
    const ir_node *node = value->node;
    if (!node || node->output_count != 1 || value->is_list)
        return value;
    tensor_type type = ir_type_of(value);
    ir_application applied = application_of(node, &type);
    (void)fold_constants(b, &applied, &value);
    return value;
}
