/* What a StableHLO op is to the importer: one function that lowers it to primitives, and one row
 * that names it. Each file of ops has its own rows, which operators.c gathers.
 *
 * Whatever is wrong with an op throws, with its place in the message. A lowering refuses with
 * ir_fail: TVMB_UNSUPPORTED for a valid op that it cannot express, else TVMB_INVALID_MODEL. The
 * parser has not verified the op, so a lowering trusts no count, axis or size. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_LOWERING_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_LOWERING_H

#include "compiler/frontends/stablehlo/syntax.h"
#include "compiler/ir/compose.h"
#include "compiler/ir/control.h"

/* One operation being lowered. */
typedef struct hlo_call {
    const hlo_operation *operation;
    int variant; /* from the op's row */
    int operand_count;
    int result_count;
    ir_value **operands;
    ir_value **results;
    ir_builder *b;
    struct hlo_frame *frame;
} hlo_call;

typedef void hlo_lowering(ir_builder *b, hlo_call *call);

typedef enum hlo_flag {
    /* Written for scalars, it also works on whole tensors that broadcast: see hlo_map_region. */
    HLO_ELEMENTWISE = 1,
} hlo_flag;

/* A file's rows end with {0}. */
typedef struct hlo_operator {
    const char *name; /* as in "stablehlo.add", or "@mhlo.topk" for the target of a custom call */
    hlo_lowering *lower;
    int variant; /* tells apart the ops that share a lowering */
    unsigned flags;
    const char *limits; /* what it refuses, as a phrase for the manual; NULL for nothing */
} hlo_operator;

/* Whether the module was written for XLA, as all of JAX's are. It then expects XLA's answer where
 * that is not the specification's. */
bool hlo_is_for_xla(const hlo_call *call);

/* ---- Operands and results ---- */

/* These throw if there is no such operand or result. */
ir_value *hlo_operand(const hlo_call *call, int index);
ir_value *hlo_operand_of_rank(const hlo_call *call, int index, int rank);
void hlo_require_operands(const hlo_call *call, int count);
ir_values hlo_operands(const hlo_call *call);
tvmb_dtype hlo_result_dtype(const hlo_call *call, int index);
/* As declared: its rank is known, but sizes may be HLO_DYNAMIC. */
const hlo_type *hlo_result_type(const hlo_call *call, int index);
/* Every result must be set. It is then checked against its declared dtype, rank and sizes. */
void hlo_set_result(hlo_call *call, int index, ir_value *value);
void hlo_set_results(hlo_call *call, ir_values values);

/* Whether an operand is a result of this op. If so, `maker` gives its operands and attributes. */
bool hlo_made_by(const hlo_call *call, int index, const char *op, hlo_call *maker);

/* The elements of an integer operand of fixed shape, row-major: expressions where they are known,
 * and symbols read at run time elsewhere. Each is checked to lie in `range`. */
const dim *hlo_dims(const hlo_call *call, int index, dim_range range, int *count);
/* The same, for exactly `count` elements, which is at most TVMB_MAX_RANK. */
dim_list hlo_dim_list(const hlo_call *call, int index, dim_range range, int count);
/* Checks, at run time if need be, that x has this shape, and returns x with those very dims. */
ir_value *hlo_with_shape(ir_builder *b, ir_value *x, dim_list shape);

/* ---- Attributes. One of the wrong kind throws. ---- */

/* NULL if there is none. A custom call's attributes include those in its dictionary
 * mhlo.backend_config, backend_config or mhlo.attributes, and a composite's its
 * composite_attributes. */
const hlo_attribute *hlo_find(const hlo_operation *operation, const char *name);
/* Also for bools. */
int64_t hlo_int(const hlo_call *call, const char *name, int64_t fallback);
int64_t hlo_required_int(const hlo_call *call, const char *name);
/* A required integer from 0 up to but excluding `rank`. */
int hlo_axis(const hlo_call *call, const char *name, int rank);
double hlo_float(const hlo_call *call, const char *name, double fallback);
/* With a fallback of NULL it is required. */
const char *hlo_word(const hlo_call *call, const char *name, const char *fallback);
/* The position of a word among `choices`, which end with NULL. The first is the default. */
int hlo_choice(const hlo_call *call, const char *name, const char *const *choices);
/* The integers or bools of a list or tensor, row-major, so `padding` is low, high, low, high...
 * There are none if it is absent. None is beyond OP_MAX_SIZE either way, so all serve as dims. */
const int64_t *hlo_ints(const hlo_call *call, const char *name, int *count);
/* The same, for at most TVMB_MAX_RANK of them. */
int_list hlo_int_list(const hlo_call *call, const char *name);
/* A required list of distinct axes below `rank`. */
int_list hlo_axes(const hlo_call *call, const char *name, int rank);
/* As hlo_int_list, for exactly `count` of them, which are all `fallback` if it is absent or empty.
 */
int_list hlo_int_list_of(const hlo_call *call, const char *name, int count, int64_t fallback);

/* ---- Regions, which may use values from around them ---- */

/* Throws if there is none. A custom call's regions are the bodies of its called_computations. */
const hlo_region *hlo_region_of(const hlo_call *call, int index);
/* Lowers a region where `b` stands, on arguments of its declared types, and returns its results.
 * It may be called any number of times, within the bodies of ir_if and ir_while too. */
ir_values hlo_lower_region(ir_builder *b, const hlo_call *call, int index, ir_values arguments);
/* Whether a region is made of HLO_ELEMENTWISE ops on scalars, and of calls to such functions. */
bool hlo_region_is_elementwise(const hlo_call *call, int index);
/* Applies such a region to every element of arguments that broadcast together. Each result is
 * broadcast to their common shape. */
ir_values hlo_map_region(ir_builder *b, const hlo_call *call, int index, ir_values arguments);

#endif
