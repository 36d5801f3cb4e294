/* The public builder wraps the internal one. It trusts nothing: values and dims arrive as handles
 * that are checked, and each call is a transaction that no failure unwinds past. */
#ifndef TVMB_COMPILER_BUILDER_HANDLES_H
#define TVMB_COMPILER_BUILDER_HANDLES_H

#include "compiler/ir/control.h"

/* A branch or loop body that the caller is filling in. */
typedef struct open_region {
    ir_values results;
    bool has_results;
} open_region;

struct tvmb_builder {
    ir_module *module;
    ir_function *function; /* NULL until one is begun */
    ir_builder b;
    open_region *region; /* NULL at the top of a function */

    ARRAY(ir_value *) values; /* by handle - 1; NULL once its region has ended */
    ARRAY(bool) ended_dims;   /* by dim_index; a symbol in it belongs to a region that has ended */
};

/* Runs a step of building. If it fails, the nodes that it added are removed. */
typedef void builder_step(tvmb_builder *builder, void *argument);
TVMB_MUST_USE tvmb_status builder_run(tvmb_builder *builder, builder_step *step, void *argument);

/* These throw unless a function has been begun, and unless no branch or loop is open. */
ir_builder *builder_in_function(tvmb_builder *builder);
void builder_require_top(tvmb_builder *builder);

/* These throw on a handle that is unknown or out of scope. */
ir_value *builder_value(tvmb_builder *builder, tvmb_value handle);
ir_values builder_values(tvmb_builder *builder, tvmb_values handles);
dim builder_dim(tvmb_builder *builder, tvmb_dim handle);

tvmb_value builder_handle(tvmb_builder *builder, ir_value *value);
tvmb_values builder_handles(tvmb_builder *builder, ir_values values);

/* These put out of scope what was made since there were only this many. */
void builder_end_values(tvmb_builder *builder, size_t count);
void builder_end_dims(tvmb_builder *builder, size_t count);

#endif
