/* Finding an op by its name, and the table of compositions. */
#include "compiler/ir/named_ops.h"

#include "compiler/ir/compose.h"

#include <limits.h>
#include <string.h>

/* ---- Compositions ---- */

typedef struct along_attributes {
    int64_t axis;
    int64_t new_axis;
    int64_t bounds;
    int64_t combine;
} along_attributes;

typedef struct extend_attributes {
    pad_attributes amounts;
    int64_t mode;
} extend_attributes;

static const char *const pad_modes[] = {"constant", "edge", "reflect", "wrap", NULL};
static const char *const combiners[] = {"store", "add", "multiply", "minimum", "maximum", NULL};
static const function_id combining[] = {FN_COUNT, FN_ADD, FN_MULTIPLY, FN_MINIMUM, FN_MAXIMUM};

typedef enum along_op {
    CONCAT,
    LIST_CONCAT,
    TAKE,
    TAKE_ALONG,
    TAKE_ND,
    PUT_ALONG,
    PUT_ND,
} along_op;

static ir_value *compose_along(ir_builder *b, int id, const void *attributes, ir_values inputs)
{
    const along_attributes *along = attributes;
    ir_require_axes(b, LIST(along->axis), TVMB_MAX_RANK);
    int axis = (int)along->axis;
    ir_value **x = inputs.at;
    switch ((along_op)id) {
    case CONCAT:
        return ir_concat(b, x, (int)inputs.count, axis);
    case LIST_CONCAT:
        return ir_list_concat(b, x[0], axis, along->new_axis);
    case TAKE:
        return ir_take(b, x[0], x[1], axis, along->bounds);
    case TAKE_ALONG:
        return ir_take_along(b, x[0], x[1], axis, along->bounds);
    case TAKE_ND:
        return ir_take_nd(b, x[0], x[1], axis, along->bounds);
    default:
        break;
    }
    ir_update update = {x[1], x[2], combining[along->combine], along->bounds};
    return id == PUT_ALONG ? ir_put_along(b, x[0], &update, axis) : ir_put_nd(b, x[0], &update);
}

static ir_value *compose_extend(ir_builder *b, int id, const void *attributes, ir_values inputs)
{
    (void)id;
    const extend_attributes *extend = attributes;
    return ir_pad(b, inputs.at[0], &extend->amounts, extend->mode,
                  inputs.count > 1 ? inputs.at[1] : NULL);
}

static ir_value *compose_dot(ir_builder *b, int id, const void *attributes, ir_values inputs)
{
    (void)id;
    return ir_dot(b, inputs.at[0], inputs.at[1], attributes);
}

static ir_value *compose_product(ir_builder *b, int id, const void *attributes, ir_values inputs)
{
    (void)id, (void)attributes;
    return ir_matmul(b, inputs.at[0], inputs.at[1]);
}

static ir_value *compose_positions(ir_builder *b, int id, const void *attributes, ir_values inputs)
{
    (void)id, (void)attributes;
    if (inputs.at[0]->rank != 1)
        ir_fail(b, TVMB_INVALID_MODEL, "true_positions takes a vector");
    return ir_true_positions(b, inputs.at[0]);
}

/* clang-format off */
#define SCHEMA(type, ...) .attributes_size = sizeof(type), .schema = (const attribute_info[]){__VA_ARGS__, {0}}
#define NO_SCHEMA .schema = (const attribute_info[]){{0}}
#define ALONG(...) SCHEMA(along_attributes, __VA_ARGS__)}, compose_along
#define AXIS(name) {name, ATTRIBUTE_INT, offsetof(along_attributes, axis)}
#define NEW_AXIS {"new_axis", ATTRIBUTE_BOOL, offsetof(along_attributes, new_axis)}
#define BOUNDS {"bounds", ATTRIBUTE_CHOICE, offsetof(along_attributes, bounds), bounds_rule_names}
#define COMBINE {"combine", ATTRIBUTE_CHOICE, offsetof(along_attributes, combine), combiners}
#define AMOUNTS(name) {#name, ATTRIBUTE_DIMS, offsetof(extend_attributes, amounts.name)}
#define MODE {"mode", ATTRIBUTE_CHOICE, offsetof(extend_attributes, mode), pad_modes}
#define DOT(name) {#name, ATTRIBUTE_INTS, offsetof(dot_numbers, name)}

static const named_op compositions[] = {
    {{"concat",      1, INT_MAX, 1, ALONG(AXIS("axis")), CONCAT},
    {{"list_concat", 1, 1, 1, ALONG(AXIS("axis"), NEW_AXIS), LIST_CONCAT},
    {{"take",        2, 2, 1, ALONG(AXIS("axis"), BOUNDS), TAKE},
    {{"take_along",  2, 2, 1, ALONG(AXIS("axis"), BOUNDS), TAKE_ALONG},
    {{"take_nd",     2, 2, 1, ALONG(AXIS("batch_rank"), BOUNDS), TAKE_ND},
    {{"put_along",   3, 3, 1, ALONG(AXIS("axis"), COMBINE, BOUNDS), PUT_ALONG},
    {{"put_nd",      3, 3, 1, ALONG(COMBINE, BOUNDS), PUT_ND},
    {{"extend",      1, 2, 1, SCHEMA(extend_attributes, AMOUNTS(low), AMOUNTS(high), MODE)}, compose_extend},
    {{"dot",         2, 2, 1, SCHEMA(dot_numbers, DOT(left_batch), DOT(right_batch), DOT(left_contracted),
                                     DOT(right_contracted))}, compose_dot},
    {{"broadcast_matmul", 2, 2, 1, NO_SCHEMA}, compose_product},
    {{"true_positions",   1, 1, 1, NO_SCHEMA}, compose_positions},
};
/* clang-format on */

/* ---- Elementwise functions ---- */

static const attribute_info conversion_schema[] = {{"dtype", ATTRIBUTE_DTYPE}, {0}};

static ir_value *compose_function(ir_builder *b, int id, const void *attributes, ir_values inputs)
{
    ir_value **x = inputs.at;
    if (id == FN_CAST)
        return ir_cast(b, x[0], *(const int64_t *)attributes);
    if (id == FN_BITCAST)
        return ir_bitcast(b, x[0], *(const int64_t *)attributes);
    if (id == FN_SELECT)
        return ir_select(b, x[0], x[1], x[2]);
    return inputs.count == 1 ? ir_unary(b, id, x[0]) : ir_binary(b, id, x[0], x[1]);
}

static named_op elementwise(function_id function)
{
    const function_info *info = &function_table[function];
    bool converts = function == FN_CAST || function == FN_BITCAST;
    return (named_op){{info->name, info->arity, info->arity, 1, .attributes_size = sizeof(int64_t),
                       .schema = converts ? conversion_schema : conversion_schema + 1},
                      compose_function,
                      (int)function};
}

/* ---- Any of them ---- */

bool named_op_find(const ir_module *module, const char *name, named_op *op)
{
    for (size_t i = 0; i < COUNT_OF(compositions); i++) {
        *op = compositions[i];
        if (strcmp(name, op->info.name) == 0)
            return true;
    }
    int primitive = ir_op_from_name(module, name);
    if (primitive >= 0) {
        *op = (named_op){*ir_op_info(module, primitive), .id = primitive};
        return primitive != IR_CONSTANT && op->info.output_count > 0;
    }
    function_id function = function_from_name(name);
    if (function == FN_COUNT || function == FN_INPUT)
        return false;
    *op = elementwise(function);
    return true;
}

static void check_composed(ir_builder *b, const named_op *op, const void *attributes,
                           ir_values inputs)
{
    const op_info *info = &op->info;
    if (inputs.count < (size_t)info->min_inputs || inputs.count > (size_t)info->max_inputs)
        ir_fail(b, TVMB_INVALID_MODEL, "%s cannot take %zu operands", info->name, inputs.count);
    bool takes_list = op->compose == compose_along && op->id == LIST_CONCAT;
    for (size_t i = 0; i < inputs.count && !takes_list; i++) {
        if (inputs.at[i]->is_list)
            ir_fail(b, TVMB_INVALID_MODEL, "%s: operand %zu must be a plain tensor", info->name, i);
    }
    arena_check(b->memory, attributes_verify(info->schema, attributes));
}

ir_values named_op_emit(ir_builder *b, const named_op *op, const void *attributes, ir_values inputs)
{
    size_t count = (size_t)op->info.output_count;
    ir_values outputs = {ARENA_NEW(b->memory, ir_value *, count), count, count};
    if (op->compose) {
        check_composed(b, op, attributes, inputs);
        outputs.at[0] = op->compose(b, op->id, attributes, inputs);
    } else {
        int input_count = inputs.count < INT_MAX ? (int)inputs.count : INT_MAX;
        ir_emit_all(b, op->id, attributes, inputs.at, input_count, outputs.at);
    }
    return outputs;
}
