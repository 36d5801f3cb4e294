/* The inputs and outputs of a function that users call: their names, and a symbol for each `?`.
 *
 * jax.export writes a `main` that reads the sizes of its arguments, asserts which are equal, and
 * passes them to the real function under their names. Passes only fuse what has provably equal
 * sizes, so those that are asserted equal share one symbol. */
#include "compiler/frontends/stablehlo/frame.h"

#include <string.h>

/* One axis of one argument. Those that must be equal form a tree. */
typedef struct axis_size {
    struct axis_size *parent;
    const char *name;
    dim symbol; /* 0 until it is made */
} axis_size;

typedef struct argument {
    const char *name;
    axis_size sizes[TVMB_MAX_RANK];
} argument;

typedef struct signature {
    hlo_importer *importer;
    const hlo_function *function;
    ir_builder b;
    argument *arguments; /* their slots are their positions */
} signature;

static bool is_op(const hlo_operation *operation, const char *name, size_t operand_count)
{
    return operation && strcmp(operation->name, name) == 0 &&
           operation->operands.count == operand_count;
}

static argument *argument_of(const signature *s, hlo_value value)
{
    return (size_t)value.slot < s->function->arguments.count ? &s->arguments[value.slot] : NULL;
}

static axis_size *root_of(axis_size *size)
{
    while (size->parent)
        size = size->parent;
    return size;
}

/* The `?` of an argument whose size the value is, or NULL. */
static axis_size *size_in(const signature *s, hlo_value value)
{
    const hlo_operation *maker = s->function->makers.at[value.slot];
    while (is_op(maker, "stablehlo.convert", 1) &&
           (value.type->dtype == TVMB_I32 || value.type->dtype == TVMB_I64)) {
        value = maker->operands.at[0];
        maker = s->function->makers.at[value.slot];
    }
    if (!is_op(maker, "stablehlo.get_dimension_size", 1))
        return NULL;
    hlo_value x = maker->operands.at[0];
    const hlo_attribute *axis = hlo_find(maker, "dimension");
    if (!argument_of(s, x) || !axis || axis->integer < 0 || axis->integer >= x.type->rank ||
        x.type->shape[axis->integer] != HLO_DYNAMIC)
        return NULL;
    return root_of(&argument_of(s, x)->sizes[axis->integer]);
}

static void learn_from_assertion(signature *s, const hlo_operation *assertion)
{
    const hlo_operation *test = s->function->makers.at[assertion->operands.at[0].slot];
    if (!is_op(test, "stablehlo.compare", 2))
        return;
    const char *direction = hlo_word_in(&test->attributes, "comparison_direction");
    if (!direction || strcmp(direction, "EQ") != 0)
        return;
    axis_size *left = size_in(s, test->operands.at[0]);
    axis_size *right = size_in(s, test->operands.at[1]);
    if (left && right && left != right) {
        left->parent = right;
        right->name = right->name ? right->name : left->name;
    }
}

static void learn_from_call(signature *s, const hlo_operation *call, const hlo_function *callee)
{
    for (size_t i = 0; i < call->operands.count && i < callee->arguments.count; i++) {
        const hlo_port *port = &callee->arguments.at[i];
        const char *variable = hlo_word_in(&port->attributes, "jax.global_constant");
        axis_size *size = size_in(s, call->operands.at[i]);
        argument *passed = argument_of(s, call->operands.at[i]);
        if (size && variable && variable[0])
            size->name = variable;
        if (passed && !passed->name)
            passed->name = hlo_location_name(port->location);
    }
}

static void learn(signature *s)
{
    for (size_t i = 0; i < s->function->arguments.count; i++)
        s->arguments[i].name = hlo_location_name(s->function->arguments.at[i].location);

    const hlo_region *body = s->function->body;
    for (size_t i = 0; i < body->operations.count; i++) {
        const hlo_operation *operation = body->operations.at[i];
        const char *callee = hlo_callee_name(s->importer, operation);
        if (callee && strcmp(callee, "_wrapped_jax_export_main") == 0)
            learn_from_call(s, operation, hlo_find_function(s->importer, callee));
        else if (operation->operands.count &&
                 strcmp(hlo_operator_name(s->b.memory, operation), "@shape_assertion") == 0)
            learn_from_assertion(s, operation);
    }
}

/* ---- Inputs and outputs ---- */

static const char *unique_name(signature *s, table *taken, const char *wanted)
{
    const char *name = wanted;
    int64_t uses = table_put(s->b.memory, taken, wanted, strlen(wanted))->number++;
    while (uses) {
        name = arena_format(s->b.memory, "%s_%lld", name, (long long)uses);
        uses = table_put(s->b.memory, taken, name, strlen(name))->number++;
    }
    return name;
}

static tensor_type declared_type(signature *s, argument *input, const hlo_type *written)
{
    tensor_type type = {written->dtype, written->rank};
    for (int axis = 0; axis < written->rank; axis++) {
        axis_size *size = root_of(&input->sizes[axis]);
        bool is_dynamic = written->shape[axis] == HLO_DYNAMIC;
        if (is_dynamic && !size->symbol) {
            const char *name =
                size->name ? size->name : arena_format(s->b.memory, "%s_%d", input->name, axis);
            size->symbol = dim_fresh(s->b.dims, name, DIM_ANY_SIZE);
        }
        type.shape[axis] = is_dynamic ? size->symbol : written->shape[axis];
    }
    return type;
}

static ir_value *add_input(signature *s, ir_function *entry, argument *input, const hlo_type *type)
{
    tensor_type declared = declared_type(s, input, type);
    ir_builder b = s->b;
    b.source = arena_format(b.memory, "input \"%s\"", input->name);
    ir_value *x = import_input(s->importer->job, &b, entry, input->name, &declared);
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] != HLO_DYNAMIC && x->shape[axis] != type->shape[axis])
            ir_fail(&b, TVMB_INVALID_ARGUMENT,
                    "the program fixes axis %d at %lld; only a size written as ? can be replaced",
                    axis, (long long)type->shape[axis]);
    }
    return x;
}

/* Tokens only order effects, which run in the order they are written, so callers do not see them.
 */
static ir_values add_inputs(signature *s, ir_function *entry)
{
    ir_values inputs = {0};
    table taken = {0};
    for (size_t i = 0; i < s->function->arguments.count; i++) {
        argument *input = &s->arguments[i];
        const hlo_type *type = s->function->body->arguments.at[i].type;
        input->name =
            unique_name(s, &taken, input->name ? input->name : s->function->arguments.at[i].name);
        ARRAY_PUSH(s->b.memory, inputs,
                   type->is_token ? hlo_token(&s->b) : add_input(s, entry, input, type));
    }
    return inputs;
}

static void add_outputs(signature *s, ir_function *entry, ir_values results)
{
    table taken = {0};
    for (size_t i = 0; i < results.count; i++) {
        if (s->function->body->results.at[i].type->is_token)
            continue;
        const char *name = hlo_word_in(&s->function->results.at[i].attributes, "jax.result_info");
        if (!name || !name[0])
            name = arena_format(s->b.memory, "output_%zu", entry->outputs.count);
        ir_add_output(s->b.module, entry, (ir_output){unique_name(s, &taken, name)}, results.at[i]);
    }
}

/* Lowers the function so that it also gives the results of its own operations, and enters those in
 * `values` as "%3" or "%3#1". Returns its ordinary results. */
static ir_values lower_with_values(signature *s, ir_values inputs, table *values)
{
    arena *memory = s->b.memory;
    const hlo_region *body = s->function->body;
    hlo_region opened = {body->arguments, {body->operations.at, body->operations.count}};
    for (size_t i = 0; i < body->results.count; i++)
        ARRAY_PUSH(memory, opened.results, body->results.at[i]);
    ARRAY(const char *) names = {0};
    for (size_t i = 0; i < body->operations.count; i++) {
        const hlo_operation *operation = body->operations.at[i];
        for (size_t j = 0; operation->result_name && j < operation->results.count; j++) {
            const char *suffix =
                operation->results.count > 1 ? arena_format(memory, "#%zu", j) : "";
            ARRAY_PUSH(memory, names,
                       arena_format(memory, "%%%s%s", operation->result_name, suffix));
            ARRAY_PUSH(memory, opened.results, operation->results.at[j]);
        }
    }
    hlo_function function = *s->function;
    function.body = &opened;
    ir_values results = hlo_lower_function(&s->b, &(hlo_frame){s->importer}, &function, inputs);
    results.count = body->results.count;
    for (size_t i = 0; i < names.count; i++)
        table_put(memory, values, names.at[i], strlen(names.at[i]))->pointer =
            results.at[results.count + i];
    return results;
}

void hlo_add_entry(hlo_importer *importer, const hlo_function *function, const char *name)
{
    ir_module *module = importer->job->module;
    ir_function *entry = ir_add_function(module, name);
    signature s = {importer, function, ir_builder_at_end(module, entry->body),
                   ARENA_NEW(&module->memory, argument, function->arguments.count)};
    s.b.source = arena_format(s.b.memory, "@%s at line %zu, column %zu", function->name,
                              function->position.line, function->position.column);
    learn(&s);
    ir_values inputs = add_inputs(&s, entry);
    table values = {0};
    add_outputs(&s, entry,
                importer->job->output_count > 0
                    ? lower_with_values(&s, inputs, &values)
                    : hlo_lower_function(&s.b, &(hlo_frame){importer}, function, inputs));
    import_choose_outputs(importer->job, entry, &values);
}
