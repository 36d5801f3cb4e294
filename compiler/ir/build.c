/* The heart of the builder: typing an op by its shape rule, the checks that this needs, and errors.
 */
#include "compiler/ir/control.h"
#include "compiler/ir/fold.h"
#include "compiler/ir/node.h"
#include "kernels/base/checked.h"

#include <stdio.h>

/* Results up to this size are folded as they are built, which covers axes, shapes and scalars. The
 * larger and slower ones wait for a pass, so that -O0 leaves them alone. */
enum {
    FOLD_AT_ONCE_BYTES = 4096,
    FOLD_AT_ONCE_WORK = 1 << 24,
};

static _Noreturn void throw_from_source(ir_builder *b, tvmb_status status)
{
    arena_throw(b->memory, b->source ? status_within(status, "%s", b->source) : status);
}

void ir_fail(ir_builder *b, tvmb_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tvmb_status status = status_error_list(code, format, arguments);
    va_end(arguments);
    throw_from_source(b, status);
}

tvmb_status ir_try(ir_builder *b, void (*work)(void *), void *argument)
{
    ir_builder saved = *b;
    ir_node **newest = b->before ? &b->before->previous : &b->region->last;
    const ir_node *kept = *newest;
    tvmb_status status = arena_protect(b->memory, work, argument);
    if (!status)
        return NULL;

    *b = saved;
    while (*newest != kept)
        ir_unlink(*newest);
    arena_throw_if_final(b->memory, status);
    return status;
}

void ir_list_push(ir_builder *b, int_list *list, int64_t item)
{
    if (list->count == TVMB_MAX_RANK)
        ir_fail(b, TVMB_UNSUPPORTED, "a tensor would have more than %d axes", TVMB_MAX_RANK);
    list->at[list->count++] = item;
}

/* ---- Checks ---- */

void ir_check(ir_builder *b, const check_attributes *check, const char *message)
{
    const char *kept = arena_format(b->memory, "%s", message);
    ir_add_node(b, IR_CHECK, check, NULL, 0, 0)->message = kept;
}

static tvmb_status require(ir_builder *b, const check_attributes *check, const char *complaint)
{
    verdict outcome = dim_decide(b->dims, check->relation, check->left, check->right);
    if (outcome == VERDICT_UNKNOWN)
        ir_check(b, check, complaint);
    if (outcome != VERDICT_FALSE)
        return NULL;
    const char *left = dim_to_string(b->dims, check->left);
    const char *right = dim_to_string(b->dims, check->right);
    const char *sign = check->relation == RELATION_AT_MOST ? ">" : "and";
    return status_error(TVMB_INVALID_MODEL, "%s (%s %s %s)", complaint, left, sign, right);
}

void ir_require(ir_builder *b, dim_relation relation, dim left, dim right, const char *format, ...)
{
    if (dim_decide(b->dims, relation, left, right) == VERDICT_TRUE)
        return;

    char complaint[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    tvmb_status status = require(b, &(check_attributes){relation, left, right}, complaint);
    if (status)
        throw_from_source(b, status);
}

void ir_check_type(ir_builder *b, const tensor_type *type)
{
    if (!dtype_is_valid(type->dtype) || type->rank < 0 || type->rank > TVMB_MAX_RANK)
        ir_fail(b, TVMB_INVALID_MODEL, "a tensor needs a dtype and at most %d axes", TVMB_MAX_RANK);

    int64_t size = (int64_t)tvmb_dtype_size(type->dtype);
    for (int axis = 0; axis < type->rank; axis++) {
        dim length = type->shape[axis];
        if (!dim_is_constant(length) || length == 0)
            continue;
        if (length < 0)
            ir_fail(b, TVMB_INVALID_MODEL, "axis %d has the negative size %lld", axis,
                    (long long)length);
        if (!checked_multiply(size, length, &size) || size > DIM_ANY_SIZE.high)
            ir_fail(b, TVMB_UNSUPPORTED, "a tensor is larger than any memory");
    }
}

/* ---- Typing ---- */

typedef struct symbolic_query {
    shape_query query;
    ir_builder *b;
} symbolic_query;

static dim apply_symbolically(shape_query *query, dim_operation operation, dim left, dim right)
{
    return dim_apply(((symbolic_query *)query)->b->dims, operation, left, right);
}

static tvmb_status require_symbolically(shape_query *query, dim_relation relation, dim left,
                                        dim right, const char *complaint)
{
    ir_builder *b = ((symbolic_query *)query)->b;
    return require(b, &(check_attributes){relation, left, right}, complaint);
}

/* Says what the op was given, as in "matmul(f32[2, 3], f32[4, 5]): ...". */
static _Noreturn void throw_with_operands(ir_builder *b, const ir_application *applied,
                                          tvmb_status status)
{
    tvmb_code code = tvmb_status_code(status);
    const char *complaint = arena_take_message(b->memory, status);

    text operands = {0};
    for (int i = 0; i < applied->input_count; i++) {
        text_append(&operands, "%s", i ? ", " : "");
        ir_print_type(&operands, b->dims, applied->inputs[i]);
    }
    ir_fail(b, code == TVMB_UNSUPPORTED ? code : TVMB_INVALID_MODEL, "%s(%s): %s",
            applied->info->name, arena_take_text(b->memory, &operands), complaint);
}

static tvmb_status infer_types(ir_builder *b, const ir_application *applied, tensor_type *outputs)
{
    const op_info *info = applied->info;
    TRY(attributes_verify(info->schema, applied->attributes));

    tensor_type inputs[OP_MAX_INPUTS];
    for (int i = 0; i < applied->input_count; i++) {
        const ir_value *x = applied->inputs[i];
        if (x->is_list || (x->layout != TVMB_LAYOUT_STRIDED && !(info->packed_inputs >> i & 1)))
            return status_error(TVMB_INVALID_MODEL, "operand %d must be a plain tensor", i);
        inputs[i] = ir_type_of(x);
    }
    symbolic_query symbolic = {.query = {.apply = apply_symbolically,
                                         .require = require_symbolically,
                                         .attributes = applied->attributes,
                                         .inputs = inputs,
                                         .input_count = applied->input_count,
                                         .outputs = outputs,
                                         .op = info},
                               .b = b};
    return info->rule(&symbolic.query);
}

/* ---- Views of views ---- */

static bool is_identity(const ir_application *applied)
{
    const ir_value *x = applied->inputs[0];
    const transpose_attributes *transpose = applied->attributes;
    const slice_attributes *slice = applied->attributes;
    if (applied->types->rank != x->rank)
        return false;
    for (int axis = 0; axis < x->rank; axis++) {
        if (applied->types->shape[axis] != x->shape[axis] ||
            (applied->op == IR_TRANSPOSE && transpose->order.at[axis] != axis) ||
            (applied->op == IR_SLICE &&
             (slice->starts.at[axis] != 0 || slice->steps.at[axis] != 1)))
            return false;
    }
    return true;
}

/* A shorter way to the same view, or NULL. */
static ir_value *shorten_view(ir_builder *b, const ir_application *applied)
{
    if (is_identity(applied))
        return applied->inputs[0];
    const ir_node *inner = ir_made_by(applied->inputs[0], applied->op);
    if (!inner || applied->op == IR_SLICE)
        return NULL;
    if (applied->op != IR_TRANSPOSE)
        return ir_emit(b, applied->op, applied->attributes, inner->inputs, 1);

    int_list order = ((const transpose_attributes *)applied->attributes)->order;
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] =
            ((const transpose_attributes *)inner->attributes)->order.at[order.at[axis]];
    return ir_transpose(b, inner->inputs[0], order);
}

/* ---- Emitting ---- */

/* Quantised weights stay codes, however few, until the passes have seen what multiplies them. */
static bool widens_weights(const ir_application *applied)
{
    if (applied->op != OP_MAP || applied->input_count != 1)
        return false;
    const ir_value *x = applied->inputs[0];
    tvmb_dtype wide = applied->types->dtype;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every op gives a value. */
    return x->data && dtype_is_code(x->dtype) && x->rank >= 2 && ir_static_count(x) > 1 &&
           (wide == TVMB_F32 || wide == TVMB_I32);
}

static bool fold_at_once(ir_builder *b, const ir_application *applied, ir_value **outputs)
{
    if (applied->op != IR_RESHAPE && fold_result_size(applied) > FOLD_AT_ONCE_BYTES)
        return false;
    op_cost cost = fold_cost(applied);
    double work = cost.flops + cost.bytes;
    if (work > FOLD_AT_ONCE_WORK)
        return false;
    arena_spend(b->memory, (size_t)work / 4);
    return fold_constants(b, applied, outputs);
}

static bool evaluate(ir_builder *b, const ir_application *applied, ir_value **outputs)
{
    if (applied->op == IR_DIMS) {
        const dims_attributes *dims = applied->attributes;
        outputs[0] = ir_from_dims(b, dims->dtype, dims->elements.at, (int)dims->elements.count);
        return true;
    }
    if (ir_is_view(applied->op) && (outputs[0] = shorten_view(b, applied)) != NULL)
        return true;
    if (widens_weights(applied))
        return false;
    return fold_at_once(b, applied, outputs) || fold_dims(b, applied, outputs);
}

static ir_value *emit_list_op(ir_builder *b, int op, const void *attributes,
                              ir_value *const *inputs)
{
    const position_attributes *at = attributes;
    switch (op) {
    case IR_LIST_EMPTY:
        return ir_list_empty(b, ((const list_empty_attributes *)attributes)->dtype);
    case IR_LIST_GET:
        return ir_list_get(b, inputs[0], at->position);
    case IR_LIST_INSERT:
        return ir_list_insert(b, inputs[0], at->position, inputs[1]);
    case IR_LIST_ERASE:
        return ir_list_erase(b, inputs[0], at->position);
    default:
        ir_fail(b, TVMB_INTERNAL, "%s has a builder call of its own",
                ir_op_info(b->module, op)->name);
    }
}

void ir_emit_all(ir_builder *b, int op, const void *attributes, ir_value *const *inputs, int count,
                 ir_value **outputs)
{
    const op_info *info = ir_op_info(b->module, op);
    if (count < info->min_inputs || count > info->max_inputs)
        ir_fail(b, TVMB_INVALID_MODEL, "%s cannot take %d operands", info->name, count);
    if (!info->rule) {
        outputs[0] = emit_list_op(b, op, attributes, inputs);
        return;
    }

    tensor_type types[OP_MAX_OUTPUTS] = {0};
    ir_application applied = {op, info, attributes, inputs, count, types};
    tvmb_status status = infer_types(b, &applied, types);
    if (status)
        throw_with_operands(b, &applied, status);
    for (int i = 0; i < info->output_count; i++)
        ir_check_type(b, &types[i]);
    if (evaluate(b, &applied, outputs))
        return;

    ir_node *node = ir_add_node(b, op, attributes, inputs, count, info->output_count);
    for (int i = 0; i < info->output_count; i++)
        outputs[i] = ir_set_output(b, node, i, &types[i], false);
}

ir_value *ir_emit(ir_builder *b, int op, const void *attributes, ir_value *const *inputs, int count)
{
    ir_value *outputs[OP_MAX_OUTPUTS] = {0};
    ir_emit_all(b, op, attributes, inputs, count, outputs);
    return outputs[0];
}
