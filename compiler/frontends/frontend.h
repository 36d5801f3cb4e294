/* What a front end is given, and the part of its job that all of them share. */
#ifndef TVMB_COMPILER_FRONTENDS_FRONTEND_H
#define TVMB_COMPILER_FRONTENDS_FRONTEND_H

#include "compiler/ir/build.h"

typedef struct import_job {
    ir_module *module;
    tvmb_format format;
    const char *path;      /* NULL for a model from memory */
    byte_span content;     /* lives as long as the module */
    const char *directory; /* of external weights; NULL for a model from memory without one */
    const tvmb_input_override *overrides;
    size_t override_count;
    bool *overrides_used;
    const char *const *outputs; /* the values that the user wants in place of the model's outputs */
    size_t output_count;
    table external_files;
} import_job;

/* Each fills in the job's module, or throws. */
void json_import(import_job *job);
void onnx_import(import_job *job);
void stablehlo_import(import_job *job);

/* Whether the content starts as MLIR text does. */
bool stablehlo_recognizes(byte_span content);
/* An error that says how to get text, if the content is MLIR bytecode or holds some. */
TVMB_MUST_USE tvmb_status stablehlo_refuse_binary(byte_span content);

/* Adds an input that the model declares, as the user's overrides would have it: the result may have
 * another shape, or be a constant. The declared rank may be RANK_UNKNOWN. */
ir_value *import_input(import_job *job, ir_builder *b, ir_function *function, const char *name,
                       const tensor_type *declared);
/* The user's override for an input, or NULL. */
const tvmb_input_override *import_find_override(const import_job *job, const char *name);

/* ---- Weights in other files: external.c ---- */

/* Maps, once, a file of weights that the model names. It must belong with the model. */
byte_span import_external_file(import_job *job, const char *name);

/* ---- The user's choice of outputs: outputs.c ---- */

void import_check_outputs(const import_job *job);
/* Applies the choice, if there is one, to a finished function, if it is "main". `values` has the
 * function's ir_values by name. */
void import_choose_outputs(const import_job *job, ir_function *function, const table *values);
_Noreturn void import_refuse_output(const import_job *job, const char *name);

#endif
