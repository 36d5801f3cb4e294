/* The regions that say what a reduction, scatter or sort does with single elements: looking into
 * one, to see whether a kernel does the same, and applying it to whole tensors if none does. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_LAMBDA_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_LAMBDA_H

#include "compiler/frontends/stablehlo/lowering.h"

/* A region of scalars. The values are the region as lowered apart from the graph, so they are only
 * to be looked at. */
typedef struct hlo_lambda {
    const hlo_call *call;
    int region;
    ir_values arguments;
    ir_values results;
} hlo_lambda;

/* These throw unless the region has the right numbers of scalars. */
hlo_lambda hlo_read_lambda(const hlo_call *call, int region, int argument_count, int result_count);
/* One that gives a bool. */
hlo_lambda hlo_read_predicate(const hlo_call *call, int region, int argument_count);
/* One that makes `count` elements of two such sets. */
hlo_lambda hlo_read_reducer(const hlo_call *call, int region, int count);

/* A run of operands, which must be of one shape. */
ir_values hlo_operands_alike(const hlo_call *call, int first, int count);
/* The values in the reducer's dtypes, which may be wider than their own. */
ir_values hlo_promote(ir_builder *b, const hlo_lambda *reducer, ir_values values);

/* Applies any lambda to every element of arguments of one shape. */
ir_values hlo_apply(ir_builder *b, const hlo_lambda *lambda, ir_values arguments);
ir_values hlo_combine(ir_builder *b, const hlo_lambda *reducer, ir_values left, ir_values right);

/* What makes a lambda's value of these inputs. Values that are computed alike have programs of the
 * same bytes. It has no steps if the value needs anything else, or more than a program can hold. */
program hlo_program_of(ir_builder *b, const ir_value *value, ir_value *const *inputs, int count);

#endif
