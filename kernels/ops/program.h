/* Elementwise programs: straight-line scalar code that a kernel runs over whole tensors. One is
 * the body of `map`, the epilogue of a product, the prologue of a reduction or a combiner. */
#ifndef TVMB_KERNELS_OPS_PROGRAM_H
#define TVMB_KERNELS_OPS_PROGRAM_H

#include "kernels/base/dtype.h"
#include "kernels/base/text.h"

/* The dtypes that a function takes. */
enum {
    TAKES_BOOL = 1,
    TAKES_INTEGER = 2,
    TAKES_FLOAT = 4,
    TAKES_BITS = TAKES_BOOL | TAKES_INTEGER,
    TAKES_NUMBER = TAKES_INTEGER | TAKES_FLOAT,
    TAKES_ANY = TAKES_BOOL | TAKES_NUMBER,
};

static inline unsigned dtype_kind(tvmb_dtype dtype)
{
    return dtype_is_float(dtype) ? TAKES_FLOAT : dtype == TVMB_BOOL ? TAKES_BOOL : TAKES_INTEGER;
}

/* Numbered by position, so append only. Operands and result share a dtype, except as noted.
 * Integers wrap and nothing traps: an integer divided by zero, and its remainder, are zero. */
/* clang-format off */
#define FUNCTIONS(X) \
    X(INPUT,         input,         0, ANY)     /* input number value.i */ \
    X(CONSTANT,      constant,      0, ANY) \
    X(CAST,          cast,          1, ANY)     /* float to integer truncates and saturates, NaN is 0; to bool is != 0 */ \
    X(BITCAST,       bitcast,       1, NUMBER)  /* between dtypes of one size */ \
    X(SELECT,        select,        3, ANY)     /* a bool, the value if true, the value if false */ \
    X(EQUAL,         equal,         2, ANY)     /* the four comparisons give bool */ \
    X(NOT_EQUAL,     not_equal,     2, ANY) \
    X(LESS,          less,          2, ANY) \
    X(LESS_EQUAL,    less_equal,    2, ANY) \
    X(ADD,           add,           2, NUMBER) \
    X(SUBTRACT,      subtract,      2, NUMBER) \
    X(MULTIPLY,      multiply,      2, NUMBER) \
    X(DIVIDE,        divide,        2, NUMBER)  /* integers round toward zero */ \
    X(REMAINDER,     remainder,     2, NUMBER)  /* has the sign of the dividend */ \
    X(FLOOR_DIVIDE,  floor_divide,  2, NUMBER) \
    X(MODULO,        modulo,        2, NUMBER)  /* has the sign of the divisor */ \
    X(POWER,         power,         2, NUMBER)  /* a negative integer power is 0 unless the base is 1 or -1 */ \
    X(MINIMUM,       minimum,       2, ANY)     /* NaN if either is */ \
    X(MAXIMUM,       maximum,       2, ANY)     /* NaN if either is */ \
    X(NEGATE,        negate,        1, NUMBER) \
    X(ABS,           abs,           1, NUMBER) \
    X(SIGN,          sign,          1, NUMBER)  /* keeps NaN and zeros */ \
    X(NOT,           not,           1, BITS) \
    X(AND,           and,           2, BITS) \
    X(OR,            or,            2, BITS) \
    X(XOR,           xor,           2, BITS) \
    X(SHIFT_LEFT,    shift_left,    2, INTEGER) /* a count out of range shifts every bit out */ \
    X(SHIFT_RIGHT,   shift_right,   2, INTEGER) /* arithmetic if signed */ \
    X(FLOOR,         floor,         1, FLOAT) \
    X(CEIL,          ceil,          1, FLOAT) \
    X(ROUND_EVEN,    round_even,    1, FLOAT) \
    X(ROUND_AWAY,    round_away,    1, FLOAT) \
    X(SQRT,          sqrt,          1, FLOAT) \
    X(RSQRT,         rsqrt,         1, FLOAT) \
    X(EXP,           exp,           1, FLOAT) \
    X(EXPM1,         expm1,         1, FLOAT) \
    X(LOG,           log,           1, FLOAT) \
    X(LOG1P,         log1p,         1, FLOAT) \
    X(SIN,           sin,           1, FLOAT) \
    X(COS,           cos,           1, FLOAT) \
    X(TAN,           tan,           1, FLOAT) \
    X(ASIN,          asin,          1, FLOAT) \
    X(ACOS,          acos,          1, FLOAT) \
    X(ATAN,          atan,          1, FLOAT) \
    X(ATAN2,         atan2,         2, FLOAT) \
    X(SINH,          sinh,          1, FLOAT) \
    X(COSH,          cosh,          1, FLOAT) \
    X(TANH,          tanh,          1, FLOAT) \
    X(ASINH,         asinh,         1, FLOAT) \
    X(ACOSH,         acosh,         1, FLOAT) \
    X(ATANH,         atanh,         1, FLOAT) \
    X(ERF,           erf,           1, FLOAT) \
    X(SIGMOID,       sigmoid,       1, FLOAT) \
    X(GELU,          gelu,          1, FLOAT)   /* x/2 (1 + erf(x / sqrt 2)) */ \
    X(GELU_TANH,     gelu_tanh,     1, FLOAT)   /* x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))) */ \
    X(ERFC,          erfc,          1, FLOAT)   /* 1 - erf(x), without the cancellation */
/* clang-format on */

typedef enum function_id {
#define X(ID, name, arity, takes) FN_##ID,
    FUNCTIONS(X)
#undef X
    FN_COUNT
} function_id;

static inline bool function_compares(function_id function)
{
    return function >= FN_EQUAL && function <= FN_LESS_EQUAL;
}

typedef struct function_info {
    const char *name;
    int arity;
    unsigned takes;
} function_info;

extern const function_info function_table[FN_COUNT];

/* FN_COUNT for an unknown name. */
function_id function_from_name(const char *name);

enum {
    PROGRAM_MAX_STEPS = 64,
    PROGRAM_MAX_INPUTS = 16,
};

/* Sixteen bytes without padding, zero wherever unused, so that steps compare as bytes. */
typedef struct program_step {
    uint8_t function;
    uint8_t dtype;       /* of the result, which is rounded to it: fusion changes no value */
    uint8_t operands[3]; /* earlier steps */
    uint8_t reserved[3];
    scalar value;
} program_step;

/* The first steps are FN_INPUT 0, 1, ..., one per input, and the last step is the result. A program
 * of no steps is absent. */
typedef struct program {
    const program_step *steps;
    int64_t count;
} program;

int program_input_count(program code);
tvmb_dtype program_result_dtype(program code);
/* Checks the limits, the order of steps and every dtype. */
TVMB_MUST_USE tvmb_status program_verify(program code);
/* As a formula in $0, $1, ..., such as "maximum(add($0, $1), 0)". A step that is used twice is
 * named first, as in "t2 = add($0, $1); multiply(t2, t2)". */
void program_print(text *out, program code);

/* The meaning of one step that is neither input nor constant. `operand_dtype` is that of its last
 * operand. Every faster evaluator is tested against this one. */
scalar function_apply(function_id function, tvmb_dtype dtype, tvmb_dtype operand_dtype,
                      const scalar operands[3]);

#endif
