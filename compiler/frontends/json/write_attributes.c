/* Writes dims, and the attributes of any op by its schema. */
#include "compiler/frontends/json/writer.h"

#include <inttypes.h>

enum {
    MAX_FORMULA_SIZE = 1 << 16 /* in operands: text cannot share them, so it may be exponential */
};

/* ---- Dims ---- */

void json_write_dim(writer *w, dim value)
{
    int64_t number;
    if (dim_to_number(&w->module->dims, value, &number)) {
        text_append(&w->out, "%" PRId64, number);
        return;
    }
    if (value != DIM_VARIES &&
        dim_expression_of(&w->module->dims, value)->written_size > MAX_FORMULA_SIZE)
        arena_throw(&w->memory,
                    status_error(TVMB_UNSUPPORTED,
                                 "a size's formula is too long to save: it has over %d operands",
                                 MAX_FORMULA_SIZE));
    text formula = {0};
    dim_print(&formula, &w->module->dims, value);
    text_append_quoted(&w->out, arena_take_text(&w->memory, &formula));
}

void json_write_dims(writer *w, const dim *dims, int count, unsigned mask)
{
    text_append(&w->out, "[");
    for (int axis = 0; axis < count; axis++) {
        separate(w, axis);
        if (mask >> axis & 1)
            json_write_dim(w, dims[axis]);
        else
            text_append(&w->out, "null");
    }
    text_append(&w->out, "]");
}

/* ---- Attributes ---- */

static void write_step(writer *w, const program_step *step)
{
    const function_info *info = &function_table[step->function];
    text_append(&w->out, "{\"op\": \"%s\"", info->name);
    if (info->arity) {
        int64_t operands[] = {step->operands[0], step->operands[1], step->operands[2]};
        write_key(w, "inputs");
        text_append_integers(&w->out, operands, info->arity);
    }
    if (function_names_its_dtype(step->function))
        write_string(w, "dtype", tvmb_dtype_name(step->dtype));
    if (step->function == FN_CONSTANT) {
        uint64_t element = 0;
        scalar_store(step->dtype, &element, 0, step->value);
        write_key(w, "value");
        element_write(&w->out, step->dtype, &element, 0);
    }
    text_append(&w->out, "}");
}

static void write_program(writer *w, const program *code)
{
    open_block(w, "[");
    for (int64_t i = 0; i < code->count; i++) {
        item_line(w, (size_t)i);
        write_step(w, &code->steps[i]);
    }
    close_block(w, "]");
}

static void write_attribute(writer *w, const attribute_info *info, const void *place)
{
    const int64_t *integer = place;
    const int_list *list = place;
    switch (info->kind) {
    case ATTRIBUTE_INT:
        text_append(&w->out, "%" PRId64, *integer);
        break;
    case ATTRIBUTE_BOOL:
        text_append(&w->out, "%s", *integer ? "true" : "false");
        break;
    case ATTRIBUTE_CHOICE:
        text_append_quoted(&w->out, info->choices[*integer]);
        break;
    case ATTRIBUTE_DTYPE:
        text_append_quoted(&w->out, tvmb_dtype_name((tvmb_dtype)*integer));
        break;
    case ATTRIBUTE_FLOAT:
        element_write(&w->out, TVMB_F64, place, 0);
        break;
    case ATTRIBUTE_INTS:
        text_append_integers(&w->out, list->at, (int)list->count);
        break;
    case ATTRIBUTE_DIM:
        json_write_dim(w, *integer);
        break;
    case ATTRIBUTE_DIMS:
        json_write_dims(w, list->at, (int)list->count, ~0U);
        break;
    case ATTRIBUTE_PROGRAM:
        write_program(w, place);
        break;
    }
}

/* Every attribute could be left out when zero, but a node is clearer with its axis and its kind. */
static bool goes_without_saying(attribute_kind kind, const void *place)
{
    if (kind == ATTRIBUTE_PROGRAM)
        return ((const program *)place)->count == 0;
    return kind == ATTRIBUTE_BOOL && *(const int64_t *)place == 0;
}

void json_write_attributes(writer *w, const ir_node *node)
{
    for (const attribute_info *info = node->info->schema; info && info->name; info++) {
        const void *place = (const char *)node->attributes + info->offset;
        if (goes_without_saying(info->kind, place))
            continue;
        write_key(w, info->name);
        write_attribute(w, info, place);
    }
}
