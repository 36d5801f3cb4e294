/* The registers that hold dims, tensors and scalars. Views and conversions cost nothing until an
 * instruction wants them, and are then made where their value is defined, outside inner loops. */
#include "compiler/codegen/generator.h"
#include "compiler/codegen/scalars.h"
#include "kernels/base/integer.h"

void push_word(generator *g, word_list *words, uint32_t word)
{
    ARRAY_PUSH(&g->module->memory, *words, word);
}

void push_dims(generator *g, word_list *words, const dim *dims, int count)
{
    push_word(g, words, (uint32_t)count);
    for (int i = 0; i < count; i++)
        push_word(g, words, dim_register(g, dims[i]));
}

void push_tensors(generator *g, word_list *words, ir_value *const *values, int count)
{
    push_word(g, words, (uint32_t)count);
    for (int i = 0; i < count; i++)
        push_word(g, words, tensor_register(g, values[i]));
}

/* ---- Dims ---- */

/* A register, and the depth of the region from which on it is valid. */
typedef struct held {
    reg holder;
    int depth;
} held;

static void remember(generator *g, dim value, held place)
{
    int64_t packed = (int64_t)place.depth << 32 | place.holder;
    table_put(&g->module->memory, &g->dim_registers, &value, sizeof value)->number = packed;
}

void bind_symbol_register(generator *g, dim symbol, reg holder)
{
    remember(g, symbol, (held){holder, assembly_depth(&g->code)});
}

/* Integer instructions cannot fail, so each goes as far out as its operands allow. */
static held combine(generator *g, opcode operation, held left, held right)
{
    held result = {assembly_register(&g->code, REGISTER_INTEGER, false),
                   (int)int_max(left.depth, right.depth)};
    assembly_add(&g->code, result.depth,
                 WORDS(operation, result.holder, left.holder, right.holder));
    return result;
}

static held number(generator *g, int64_t value)
{
    return (held){assembly_integer(&g->code, value), 0};
}

static held evaluate_sum(generator *g, const dim_expression *sum, const held *terms)
{
    held total = sum->constant || !sum->count ? number(g, sum->constant) : (held){0};
    for (int i = 0; i < sum->count; i++) {
        int64_t coefficient = sum->coefficients[i];
        bool subtracts = coefficient == -1 && total.holder;
        held term = terms[i];
        if (coefficient != 1 && !subtracts)
            term = combine(g, OPCODE_IMULTIPLY, term, number(g, coefficient));
        total = total.holder ? combine(g, subtracts ? OPCODE_ISUBTRACT : OPCODE_IADD, total, term)
                             : term;
    }
    return total;
}

static held evaluate(generator *g, const dim_expression *expression, const held *operands)
{
    static const opcode opcodes[] = {
        [DIM_ADD] = OPCODE_IADD,           [DIM_SUBTRACT] = OPCODE_ISUBTRACT,
        [DIM_MULTIPLY] = OPCODE_IMULTIPLY, [DIM_FLOOR_DIVIDE] = OPCODE_IDIVIDE,
        [DIM_MODULO] = OPCODE_IMODULO,     [DIM_MIN] = OPCODE_IMIN,
        [DIM_MAX] = OPCODE_IMAX,           [DIM_BROADCAST] = OPCODE_IBROADCAST,
        [DIM_LESS] = OPCODE_ILESS,         [DIM_EQUAL] = OPCODE_IEQUAL,
    };
    if (expression->kind == DIM_KIND_SUM)
        return evaluate_sum(g, expression, operands);
    if (expression->kind == DIM_KIND_OPERATION)
        return combine(g, opcodes[expression->operation], operands[0], operands[1]);

    held result = operands[0];
    if (expression->kind == DIM_KIND_PRODUCT) {
        for (int i = 1; i < expression->count; i++)
            result = combine(g, OPCODE_IMULTIPLY, result, operands[i]);
        return result;
    }
    result.holder = assembly_register(&g->code, REGISTER_INTEGER, false);
    result.depth = (int)int_max(operands[0].depth, int_max(operands[1].depth, operands[2].depth));
    assembly_add(&g->code, result.depth,
                 WORDS(OPCODE_ISELECT, result.holder, operands[0].holder, operands[1].holder,
                       operands[2].holder));
    return result;
}

static held hold_dim(generator *g, dim value)
{
    if (dim_is_constant(value))
        return number(g, value);
    int64_t packed = table_get(&g->dim_registers, &value, sizeof value).number;
    if (packed)
        return (held){(reg)packed, (int)(packed >> 32)};

    const dim_expression *expression = dim_expression_of(&g->module->dims, value);
    if (expression->kind == DIM_KIND_SYMBOL)
        arena_throw(
            &g->module->memory,
            status_error(TVMB_INTERNAL, "\"%s\" is used before it has a value", expression->name));
    held *operands = ARENA_NEW(&g->module->memory, held, expression->count);
    for (int i = 0; i < expression->count; i++)
        operands[i] = hold_dim(g, expression->operands[i]);
    held result = evaluate(g, expression, operands);
    remember(g, value, result);
    return result;
}

reg dim_register(generator *g, dim value)
{
    return hold_dim(g, value).holder;
}

/* ---- Values ---- */

static register_kind scalar_kind(const ir_value *value)
{
    return dtype_is_float(value->dtype) ? REGISTER_FLOAT : REGISTER_INTEGER;
}

reg register_for(generator *g, const ir_value *value)
{
    home where = placement_of(g->places, value)->home;
    if (where == HOME_SCALAR)
        return assembly_register(&g->code, scalar_kind(value), false);
    bool counted = where != HOME_ARENA && where != HOME_GIVEN;
    return assembly_register(&g->code, value->is_list ? REGISTER_LIST : REGISTER_TENSOR, counted);
}

void define_value(generator *g, const ir_value *value, reg holder)
{
    placement *place = placement_of(g->places, value);
    place->depth = assembly_depth(&g->code);
    *(place->home == HOME_SCALAR ? &place->scalar : &place->tensor) = holder;
    for (int axis = 0; axis < value->rank; axis++) {
        if (!(value->binds >> axis & 1))
            continue;
        reg size = assembly_register(&g->code, REGISTER_INTEGER, false);
        EMIT(&g->code, OPCODE_DIMENSION, size, holder, (uint32_t)axis);
        bind_symbol_register(g, value->shape[axis], size);
    }
}

reg emit_view(generator *g, int depth, reg base, const tensor_type *type, const ir_strides *strides)
{
    bool counted = !(base & REG_CONSTANT) && g->code.registers.at[base].counted;
    reg view = assembly_register(&g->code, REGISTER_TENSOR, counted);
    word_list words = {0};
    push_word(g, &words, OPCODE_VIEW);
    push_word(g, &words, view);
    push_word(g, &words, base);
    push_word(g, &words, dim_register(g, strides->offset));
    push_dims(g, &words, type->shape, type->rank);
    push_dims(g, &words, strides->at, type->rank);
    assembly_add(&g->code, depth, words.at, words.count);
    return view;
}

static const dim_list *elements_of(const ir_value *value)
{
    return &((const dims_attributes *)value->node->attributes)->elements;
}

/* Makes a tensor of a value that lives in registers. */
static reg write_tensor(generator *g, const ir_value *value, const placement *place)
{
    reg tensor = assembly_register(&g->code, REGISTER_TENSOR, true);
    word_list words = {0};
    push_word(g, &words, OPCODE_ALLOCATE);
    push_word(g, &words, tensor);
    push_word(g, &words, value->dtype);
    push_dims(g, &words, value->shape, value->rank);
    assembly_add(&g->code, place->depth, words.at, words.count);

    words.count = 0;
    push_word(g, &words, dtype_is_float(value->dtype) ? OPCODE_FWRITE : OPCODE_IWRITE);
    push_word(g, &words, tensor);
    if (place->home == HOME_DIMS) {
        push_dims(g, &words, elements_of(value)->at, (int)elements_of(value)->count);
    } else {
        push_word(g, &words, 1);
        push_word(g, &words, place->scalar);
    }
    assembly_add(&g->code, place->depth, words.at, words.count);
    return tensor;
}

reg tensor_register(generator *g, const ir_value *value)
{
    placement *place = placement_of(g->places, value);
    if (place->tensor)
        return place->tensor;
    tensor_type type = ir_type_of(value);
    if (value->data)
        place->tensor = assembly_tensor(&g->code, pool_constant(g->shared, value));
    else if (place->home == HOME_VIEW)
        place->tensor =
            emit_view(g, place->depth, tensor_register(g, place->root), &type, place->strides);
    else
        place->tensor = write_tensor(g, value, place);
    return place->tensor;
}

reg element_register(generator *g, const ir_value *value, int64_t index)
{
    const placement *place = placement_of(g->places, value);
    const placement *root = placement_of(g->places, place->root);
    if (value->data)
        return scalar_constant_register(&g->code, value->dtype,
                                        scalar_load(value->dtype, value->data, index));
    if (root->home == HOME_SCALAR)
        return root->scalar;
    if (root->home == HOME_DIMS && elements_of(place->root)->count == 1)
        return dim_register(g, elements_of(place->root)->at[0]);

    reg tensor = tensor_register(g, value);
    reg element = assembly_register(&g->code, scalar_kind(value), false);
    opcode read = dtype_is_float(value->dtype) ? OPCODE_FREAD : OPCODE_IREAD;
    assembly_add(&g->code, place->depth, WORDS(read, element, tensor, (uint32_t)index));
    return element;
}

reg scalar_register(generator *g, const ir_value *value)
{
    placement *place = placement_of(g->places, value);
    if (!place->scalar)
        place->scalar = element_register(g, value, 0);
    return place->scalar;
}
