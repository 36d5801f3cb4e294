/* Integers are held as i64 and wrapped to their dtype after each step. An f32 is held as f64 and
 * rounded after each step, which for + - * / is exactly the f32 result. */
#include "compiler/codegen/scalars.h"

#include <string.h>

static bool is_scalar_step(const program_step *step, tvmb_dtype operand_dtype)
{
    if (step->dtype == TVMB_U64 || step->dtype == TVMB_F16 || step->dtype == TVMB_BF16)
        return false;
    switch (step->function) {
    case FN_INPUT:
    case FN_CONSTANT:
    case FN_CAST:
    case FN_SELECT:
    case FN_EQUAL:
    case FN_NOT_EQUAL:
    case FN_LESS:
    case FN_LESS_EQUAL:
    case FN_ADD:
    case FN_SUBTRACT:
    case FN_MULTIPLY:
    case FN_DIVIDE:
    case FN_NEGATE:
        return true;
    case FN_REMAINDER:
    case FN_FLOOR_DIVIDE:
    case FN_MODULO:
    case FN_MINIMUM:
    case FN_MAXIMUM:
    case FN_ABS:
        return !dtype_is_float(operand_dtype);
    case FN_NOT:
    case FN_AND:
    case FN_OR:
    case FN_XOR:
        return operand_dtype == TVMB_BOOL;
    default:
        return false;
    }
}

bool is_scalar_program(program body)
{
    for (int i = 0; i < body.count; i++) {
        if (!is_scalar_step(&body.steps[i], body.steps[body.steps[i].operands[0]].dtype))
            return false;
    }
    return true;
}

reg scalar_constant_register(assembly *code, tvmb_dtype dtype, scalar value)
{
    return dtype_is_float(dtype) ? assembly_float(code, value.f) : assembly_integer(code, value.i);
}

/* Emits an instruction of up to three operands into a new register. */
static reg compute(assembly *code, opcode operation, reg x, reg y, reg z)
{
    const char *letters = opcode_table[operation].operands;
    reg result = assembly_register(code, operand_role_of(letters[0]).kind, false);
    uint32_t words[] = {operation, result, x, y, z};
    assembly_add(code, assembly_depth(code), words, 1 + strlen(letters));
    return result;
}

static reg binary(assembly *code, opcode operation, reg x, reg y)
{
    return compute(code, operation, x, y, 0);
}

static reg logical_not(assembly *code, reg x)
{
    return binary(code, OPCODE_IEQUAL, x, assembly_integer(code, 0));
}

/* A quotient that was rounded down is one too low if it is negative and inexact. */
static reg divide_toward_zero(assembly *code, reg x, reg y)
{
    reg zero = assembly_integer(code, 0);
    reg quotient = binary(code, OPCODE_IDIVIDE, x, y);
    reg remainder = binary(code, OPCODE_IMODULO, x, y);
    reg negative = binary(code, OPCODE_ILESS, quotient, zero);
    return binary(code, OPCODE_IADD, quotient,
                  compute(code, OPCODE_ISELECT, remainder, negative, zero));
}

static reg remainder_of(assembly *code, reg x, reg y)
{
    reg whole = binary(code, OPCODE_IMULTIPLY, divide_toward_zero(code, x, y), y);
    return compute(code, OPCODE_ISELECT, y, binary(code, OPCODE_ISUBTRACT, x, whole), y);
}

/* clang-format off */
static reg integer_step(assembly *code, function_id function, reg x, reg y)
{
    switch (function) {
    case FN_EQUAL:        return binary(code, OPCODE_IEQUAL, x, y);
    case FN_XOR:
    case FN_NOT_EQUAL:    return logical_not(code, binary(code, OPCODE_IEQUAL, x, y));
    case FN_LESS:         return binary(code, OPCODE_ILESS, x, y);
    case FN_LESS_EQUAL:   return logical_not(code, binary(code, OPCODE_ILESS, y, x));
    case FN_ADD:          return binary(code, OPCODE_IADD, x, y);
    case FN_SUBTRACT:     return binary(code, OPCODE_ISUBTRACT, x, y);
    case FN_MULTIPLY:     return binary(code, OPCODE_IMULTIPLY, x, y);
    case FN_DIVIDE:       return divide_toward_zero(code, x, y);
    case FN_REMAINDER:    return remainder_of(code, x, y);
    case FN_FLOOR_DIVIDE: return binary(code, OPCODE_IDIVIDE, x, y);
    case FN_MODULO:       return binary(code, OPCODE_IMODULO, x, y);
    case FN_AND:
    case FN_MINIMUM:      return binary(code, OPCODE_IMIN, x, y);
    case FN_OR:
    case FN_MAXIMUM:      return binary(code, OPCODE_IMAX, x, y);
    case FN_NEGATE:       return binary(code, OPCODE_ISUBTRACT, assembly_integer(code, 0), x);
    case FN_ABS:          return binary(code, OPCODE_IMAX, x, integer_step(code, FN_NEGATE, x, x));
    default:              return logical_not(code, x);
    }
}

static reg float_step(assembly *code, function_id function, reg x, reg y)
{
    switch (function) {
    case FN_EQUAL:     return binary(code, OPCODE_FEQUAL, x, y);
    case FN_NOT_EQUAL: return logical_not(code, binary(code, OPCODE_FEQUAL, x, y));
    case FN_LESS:      return binary(code, OPCODE_FLESS, x, y);
    case FN_ADD:       return binary(code, OPCODE_FADD, x, y);
    case FN_SUBTRACT:  return binary(code, OPCODE_FSUBTRACT, x, y);
    case FN_MULTIPLY:  return binary(code, OPCODE_FMULTIPLY, x, y);
    case FN_DIVIDE:    return binary(code, OPCODE_FDIVIDE, x, y);
    case FN_NEGATE:    return binary(code, OPCODE_FMULTIPLY, x, assembly_float(code, -1));
    default:           break;
    }
    reg less = binary(code, OPCODE_FLESS, x, y);
    return binary(code, OPCODE_IMAX, less, binary(code, OPCODE_FEQUAL, x, y));
}
/* clang-format on */

static reg narrow(assembly *code, reg x, tvmb_dtype dtype)
{
    if (dtype == TVMB_I64 || dtype == TVMB_F64)
        return x;
    return compute(code, dtype == TVMB_F32 ? OPCODE_FROUND : OPCODE_IWRAP, x, dtype, 0);
}

static reg cast(assembly *code, reg x, tvmb_dtype from, tvmb_dtype to)
{
    if (dtype_is_float(from) == dtype_is_float(to))
        return narrow(code, x, to);
    return compute(code, dtype_is_float(to) ? OPCODE_FLOAT_OF : OPCODE_INTEGER_OF, x, to, 0);
}

static reg emit_step(assembly *code, program body, const program_step *step, const reg *registers)
{
    if (step->function == FN_CONSTANT)
        return scalar_constant_register(code, step->dtype, step->value);

    reg x = registers[step->operands[0]];
    reg y = registers[step->operands[1]];
    tvmb_dtype from = body.steps[step->operands[0]].dtype;
    if (step->function == FN_CAST)
        return cast(code, x, from, step->dtype);
    if (step->function == FN_SELECT)
        return compute(code, dtype_is_float(step->dtype) ? OPCODE_FSELECT : OPCODE_ISELECT, x, y,
                       registers[step->operands[2]]);

    reg result = (dtype_is_float(from) ? float_step : integer_step)(code, step->function, x, y);
    return step->dtype == TVMB_BOOL ? result : narrow(code, result, step->dtype);
}

reg emit_scalar_program(assembly *code, program body, reg *registers)
{
    for (int i = program_input_count(body); i < body.count; i++)
        registers[i] = emit_step(code, body, &body.steps[i], registers);
    return registers[body.count - 1];
}
