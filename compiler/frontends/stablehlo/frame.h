/* The state of the importer while it lowers functions, each call of which is inlined. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_FRAME_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_FRAME_H

#include "compiler/frontends/frontend.h"
#include "compiler/frontends/stablehlo/lowering.h"

typedef struct hlo_importer {
    import_job *job;
    const hlo_program *program;
    bool has_one_entry;
    bool is_for_xla;
    table elementwise;    /* what hlo_region_is_elementwise has found, by region */
    table operator_cache; /* rows, by name */
} hlo_importer;

/* One region of one call of a function. */
typedef struct hlo_frame {
    hlo_importer *importer;
    const hlo_function *function;
    ir_value **values; /* by slot */
    int depth;         /* of calls and regions */
    bool is_mapping;   /* under hlo_map_region, so that no shape is as declared */
} hlo_frame;

/* The row that lowers an operation, or NULL. */
const hlo_operator *hlo_operator_of(hlo_importer *importer, const hlo_operation *operation);
/* As rows have it: "stablehlo.add" or "@Sharding". */
const char *hlo_operator_name(arena *memory, const hlo_operation *operation);
/* The function that a call or a composite stands for, as named; NULL for any other operation. */
const char *hlo_callee_name(hlo_importer *importer, const hlo_operation *operation);
/* The functions that a custom call has in place of regions; NULL for none. */
const hlo_attributes *hlo_called_computations(const hlo_operation *operation);
/* NULL unless it is there, with a body. */
const hlo_function *hlo_find_function(const hlo_importer *importer, const char *name);

/* Inlines a function. Only the importer and the depth and mode of `caller` are used. */
ir_values hlo_lower_function(ir_builder *b, const hlo_frame *caller, const hlo_function *function,
                             ir_values arguments);
ir_value *hlo_token(ir_builder *b);

/* Throws one error that lists whatever the entries need and tvmb lacks. */
void hlo_require_support(hlo_importer *importer, const hlo_function *const *entries, size_t count);
/* Adds a function to the module, with the inputs and outputs that callers see. */
void hlo_add_entry(hlo_importer *importer, const hlo_function *function, const char *name);

#endif
