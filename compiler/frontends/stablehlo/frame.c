/* Lowering regions an operation at a time, and inlining the functions that they call. */
#include "compiler/frontends/stablehlo/frame.h"

#include "compiler/frontends/stablehlo/operators.h"

#include <string.h>

enum {
    MAX_DEPTH = 128
};

/* ---- What an operation refers to ---- */

static const char *word_of(const hlo_operation *operation, const char *op, const char *name)
{
    return strcmp(operation->name, op) == 0 ? hlo_word_in(&operation->attributes, name) : NULL;
}

const char *hlo_operator_name(arena *memory, const hlo_operation *operation)
{
    const char *target = word_of(operation, "stablehlo.custom_call", "call_target_name");
    return target ? arena_format(memory, "@%s", target) : operation->name;
}

static const hlo_operator *find_row(hlo_importer *importer, const char *name)
{
    table_value *entry =
        table_put(&importer->job->module->memory, &importer->operator_cache, name, strlen(name));
    if (!entry->pointer)
        entry->pointer = (void *)hlo_find_operator(name);
    return entry->pointer;
}

/* Serialising turns some CHLO ops into composites, whose own lowerings beat their decompositions.
 */
static const hlo_operator *row_of_composite(hlo_importer *importer, const hlo_operation *operation)
{
    const char *name = word_of(operation, "stablehlo.composite", "name");
    return name && strncmp(name, "chlo.", strlen("chlo.")) == 0 ? find_row(importer, name) : NULL;
}

const hlo_operator *hlo_operator_of(hlo_importer *importer, const hlo_operation *operation)
{
    const hlo_operator *row = row_of_composite(importer, operation);
    return row ? row
               : find_row(importer, hlo_operator_name(&importer->job->module->memory, operation));
}

const char *hlo_callee_name(hlo_importer *importer, const hlo_operation *operation)
{
    if (row_of_composite(importer, operation))
        return NULL;
    const char *callee = word_of(operation, "func.call", "callee");
    return callee ? callee : word_of(operation, "stablehlo.composite", "decomposition");
}

const hlo_attributes *hlo_called_computations(const hlo_operation *operation)
{
    const hlo_attribute *list = hlo_find_in(&operation->attributes, "called_computations");
    return list && list->kind == HLO_LIST ? &list->items : NULL;
}

const hlo_function *hlo_find_function(const hlo_importer *importer, const char *name)
{
    const hlo_function *function =
        name ? table_get(&importer->program->functions_by_name, name, strlen(name)).pointer : NULL;
    return function && function->body ? function : NULL;
}

bool hlo_is_for_xla(const hlo_call *call)
{
    return call->frame->importer->is_for_xla;
}

/* ---- Lowering ---- */

ir_value *hlo_token(ir_builder *b)
{
    return ir_full(b, TVMB_BOOL, LIST(0), 0);
}

/* Checks a value against a declared type, and gives it the sizes which that fixes. */
static ir_value *as_declared(ir_builder *b, ir_value *x, const hlo_type *type)
{
    bool agrees = x->dtype == type->dtype && (type->rank == RANK_UNKNOWN || x->rank == type->rank);
    dim_list shape = ir_shape_of(x);
    for (int axis = 0; agrees && axis < type->rank; axis++) {
        if (type->shape[axis] == HLO_DYNAMIC)
            continue;
        agrees = !dim_is_constant(shape.at[axis]) || shape.at[axis] == type->shape[axis];
        shape.at[axis] = type->shape[axis];
    }
    if (!agrees)
        ir_fail(b, TVMB_INVALID_MODEL, "a value is %s, but is declared as %s",
                ir_type_string(b->module, x), hlo_type_string(b->memory, type));
    return hlo_with_shape(b, x, shape);
}

static void define(ir_builder *b, const hlo_frame *frame, hlo_value value, ir_value *x)
{
    hlo_type any_shape = {value.type->dtype, RANK_UNKNOWN};
    frame->values[value.slot] = as_declared(b, x, frame->is_mapping ? &any_shape : value.type);
}

/* As in `stablehlo.add "jit(f)/add" (model.py:3) at line 12, column 5`. */
static const char *describe(arena *memory, const hlo_operation *operation)
{
    const char *name = hlo_location_name(operation->location);
    const char *place = hlo_location_place(operation->location);
    text out = {0};
    text_append(&out, "%s ", hlo_operator_name(memory, operation));
    if (name) {
        text_append_quoted(&out, name);
        text_append(&out, " ");
    }
    if (place)
        text_append(&out, "(%s) ", place);
    text_append(&out, "at line %zu, column %zu", operation->position.line,
                operation->position.column);
    return arena_take_text(memory, &out);
}

static hlo_call call_of(ir_builder *b, hlo_frame *frame, const hlo_operation *operation)
{
    hlo_call call = {.operation = operation,
                     .operand_count = (int)operation->operands.count,
                     .result_count = (int)operation->results.count,
                     .operands = ARENA_NEW(b->memory, ir_value *, operation->operands.count),
                     .results = ARENA_NEW(b->memory, ir_value *, operation->results.count),
                     .b = b,
                     .frame = frame};
    for (int i = 0; i < call.operand_count; i++)
        call.operands[i] = frame->values[operation->operands.at[i].slot];
    return call;
}

bool hlo_made_by(const hlo_call *call, int index, const char *op, hlo_call *maker)
{
    hlo_operand(call, index);
    int slot = call->operation->operands.at[index].slot;
    const hlo_operation *operation = call->frame->function->makers.at[slot];
    if (!operation || strcmp(operation->name, op) != 0)
        return false;
    *maker = call_of(call->b, call->frame, operation);
    return true;
}

/* Looking up an attribute allocates nothing, and each call of the function repeats it. */
static void spend_on_attributes(arena *memory, const hlo_attributes *attributes)
{
    enum {
        BYTES_PER_ENTRY = 16
    };
    size_t count = attributes->count;
    for (size_t i = 0; i < attributes->count; i++)
        count += attributes->at[i].items.count;
    arena_spend(memory, count * BYTES_PER_ENTRY);
}

static void lower_operation(ir_builder *outside, hlo_frame *frame, const hlo_operation *operation)
{
    ir_builder b = *outside;
    spend_on_attributes(b.memory, &operation->attributes);
    b.source = describe(b.memory, operation);
    const hlo_operator *row = hlo_operator_of(frame->importer, operation);
    hlo_call call = call_of(&b, frame, operation);
    call.variant = row->variant;
    row->lower(&b, &call);
    for (int i = 0; i < call.result_count; i++) {
        if (!call.results[i])
            ir_fail(&b, TVMB_INVALID_MODEL, "it cannot have %d results", call.result_count);
        define(&b, frame, operation->results.at[i], call.results[i]);
    }
}

static ir_values lower_block(ir_builder *b, hlo_frame frame, const hlo_region *region,
                             ir_values arguments)
{
    if (++frame.depth > MAX_DEPTH)
        ir_fail(b, TVMB_UNSUPPORTED,
                "calls and regions nest over %d deep; a function cannot call itself", MAX_DEPTH);
    if (arguments.count != region->arguments.count)
        ir_fail(b, TVMB_INVALID_MODEL, "a region or function has %zu arguments, but is given %zu",
                region->arguments.count, arguments.count);
    for (size_t i = 0; i < arguments.count; i++)
        define(b, &frame, region->arguments.at[i], arguments.at[i]);
    for (size_t i = 0; i < region->operations.count; i++)
        lower_operation(b, &frame, region->operations.at[i]);

    ir_values results = {0};
    for (size_t i = 0; i < region->results.count; i++)
        ARRAY_PUSH(b->memory, results, frame.values[region->results.at[i].slot]);
    return results;
}

ir_values hlo_lower_function(ir_builder *b, const hlo_frame *caller, const hlo_function *function,
                             ir_values arguments)
{
    hlo_frame frame = *caller;
    frame.function = function;
    frame.values = ARENA_NEW(b->memory, ir_value *, function->makers.count);
    return lower_block(b, frame, function->body, arguments);
}

/* ---- Regions ---- */

/* NULL if the region is the operation's own. */
static const hlo_function *function_as_region(const hlo_call *call, int index)
{
    if ((size_t)index < call->operation->regions.count)
        return NULL;
    const hlo_attributes *names = hlo_called_computations(call->operation);
    const hlo_function *function =
        names && (size_t)index < names->count
            ? hlo_find_function(call->frame->importer, names->at[index].word)
            : NULL;
    if (!function)
        ir_fail(call->b, TVMB_INVALID_MODEL, "it has no region %d", index);
    return function;
}

const hlo_region *hlo_region_of(const hlo_call *call, int index)
{
    const hlo_function *function = function_as_region(call, index);
    return function ? function->body : call->operation->regions.at[index];
}

ir_values hlo_lower_region(ir_builder *b, const hlo_call *call, int index, ir_values arguments)
{
    const hlo_function *function = function_as_region(call, index);
    if (function)
        return hlo_lower_function(b, call->frame, function, arguments);
    return lower_block(b, *call->frame, call->operation->regions.at[index], arguments);
}

static bool are_scalars(const hlo_values *values)
{
    for (size_t i = 0; i < values->count; i++) {
        if (values->at[i].type->rank != 0)
            return false;
    }
    return true;
}

static bool is_elementwise(hlo_importer *importer, const hlo_region *region, int depth)
{
    uintptr_t key = (uintptr_t)region;
    int64_t known = table_get(&importer->elementwise, &key, sizeof key).number;
    if (known)
        return known > 0;
    bool holds =
        depth < MAX_DEPTH && are_scalars(&region->arguments) && are_scalars(&region->results);
    for (size_t i = 0; holds && i < region->operations.count; i++) {
        const hlo_operation *operation = region->operations.at[i];
        const hlo_function *callee =
            hlo_find_function(importer, hlo_callee_name(importer, operation));
        holds = are_scalars(&operation->operands) && are_scalars(&operation->results) &&
                (callee ? is_elementwise(importer, callee->body, depth + 1)
                        : (hlo_operator_of(importer, operation)->flags & HLO_ELEMENTWISE) != 0);
    }
    table_put(&importer->job->module->memory, &importer->elementwise, &key, sizeof key)->number =
        holds ? 1 : -1;
    return holds;
}

bool hlo_region_is_elementwise(const hlo_call *call, int index)
{
    return is_elementwise(call->frame->importer, hlo_region_of(call, index), 0);
}

ir_values hlo_map_region(ir_builder *b, const hlo_call *call, int index, ir_values arguments)
{
    hlo_frame frame = *call->frame;
    frame.is_mapping = true;
    hlo_call mapping = *call;
    mapping.frame = &frame;
    ir_values results = hlo_lower_region(b, &mapping, index, arguments);

    dim_list shape = {0};
    for (size_t i = 0; i < arguments.count; i++)
        shape = ir_broadcast_shapes(b, shape, ir_shape_of(arguments.at[i]));
    for (size_t i = 0; i < results.count; i++)
        results.at[i] = ir_broadcast_to(b, results.at[i], shape);
    return results;
}
