/* Turning an op's public definition into a schema and a shape rule. */
#include "kernels/registry/custom_op.h"

#include "kernels/base/dtype.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(CUSTOM_MAX_ATTRIBUTES * sizeof(int_list) <= ATTRIBUTES_MAX_SIZE, "room for any");

/* ---- Shape rules ---- */

typedef struct custom_query {
    tvmb_query asked;
    shape_query *inner;
} custom_query;

tvmb_dim tvmb_query_apply(tvmb_query *query, tvmb_arithmetic operation, tvmb_dim left,
                          tvmb_dim right)
{
    shape_query *inner = ((custom_query *)query)->inner;
    return operation <= TVMB_DIM_BROADCAST
               ? inner->apply(inner, (dim_operation)operation, left, right)
               : -1;
}

tvmb_status tvmb_query_require(tvmb_query *query, tvmb_relation relation, tvmb_dim left,
                               tvmb_dim right, const char *complaint)
{
    if (relation > TVMB_RELATION_BROADCASTS)
        return status_error(TVMB_INVALID_ARGUMENT, "there is no relation %d", relation);
    shape_query *inner = ((custom_query *)query)->inner;
    return inner->require(inner, (dim_relation)relation, left, right, complaint);
}

static tvmb_status run_rule(shape_query *query)
{
    const custom_op *op = (const custom_op *)query->op;
    custom_query custom = {
        {query->op, query->attributes, query->inputs, query->input_count, query->outputs}, query};
    TRY(op->definition.shape_rule(&custom.asked));
    for (int i = 0; i < op->info.output_count; i++) {
        const tensor_type *type = &query->outputs[i];
        if (!dtype_is_valid(type->dtype) || type->rank < 0 || type->rank > TVMB_MAX_RANK)
            return status_error(TVMB_INVALID_MODEL, "its shape rule gave output %d no valid type",
                                i);
        for (int axis = 0; axis < type->rank; axis++)
            TRY(query->require(query, RELATION_AT_MOST, 0, type->shape[axis],
                               "a size is negative"));
    }
    return NULL;
}

/* ---- Definitions ---- */

static tvmb_status refuse(const tvmb_op_definition *definition, const char *need)
{
    return status_error(TVMB_INVALID_ARGUMENT, "op \"%s\" needs %s",
                        definition->name ? definition->name : "", need);
}

static bool is_name(const char *string)
{
    return string && string[0] && !strpbrk(string, ":@");
}

static tvmb_status check_definition(const tvmb_op_definition *op)
{
    if (!is_name(op->domain) || !is_name(op->name))
        return refuse(op, "a domain and a name, without \":\" or \"@\"");
    if (op->version < 1 || !op->shape_rule)
        return refuse(op, "a version from 1 up, and a shape rule");
    if (op->min_inputs < 0 || op->min_inputs > op->max_inputs || op->max_inputs > OP_MAX_INPUTS)
        return refuse(op, "0 <= min_inputs <= max_inputs <= 32");
    if (op->output_count < 1 || op->output_count > OP_MAX_OUTPUTS)
        return refuse(op, "1 to 4 outputs");
    return NULL;
}

static bool is_key_of_every_node(const char *name)
{
    return !strcmp(name, "op") || !strcmp(name, "inputs") || !strcmp(name, "outputs") ||
           !strcmp(name, "source");
}

static tvmb_status lay_out_attributes(custom_op *op)
{
    static const attribute_kind kinds[] = {
        [TVMB_ATTRIBUTE_INTEGER] = ATTRIBUTE_INT,
        [TVMB_ATTRIBUTE_REAL] = ATTRIBUTE_FLOAT,
        [TVMB_ATTRIBUTE_INTEGERS] = ATTRIBUTE_INTS,
        [TVMB_ATTRIBUTE_WORD] = ATTRIBUTE_CHOICE,
    };
    const tvmb_attribute_declaration *declared = op->definition.attributes;
    for (int i = 0; declared && declared->name; i++, declared++) {
        if (i == CUSTOM_MAX_ATTRIBUTES || attributes_find(op->schema, declared->name))
            return refuse(&op->definition, "at most 8 attributes, with different names");
        if (is_key_of_every_node(declared->name))
            return refuse(&op->definition, "no attribute named op, inputs, outputs or source");
        if (declared->kind >= COUNT_OF(kinds) ||
            (declared->kind == TVMB_ATTRIBUTE_WORD && !(declared->choices && declared->choices[0])))
            return refuse(&op->definition, "a kind for each attribute, and choices for a word");
        op->schema[i] = (attribute_info){declared->name, kinds[declared->kind],
                                         op->info.attributes_size, declared->choices};
        op->info.attributes_size +=
            declared->kind == TVMB_ATTRIBUTE_INTEGERS ? sizeof(int_list) : sizeof(int64_t);
    }
    return NULL;
}

tvmb_status custom_op_create(const tvmb_op_definition *definition, custom_op **op)
{
    tvmb_op_definition copy;
    TRY(options_read(&copy, sizeof copy, definition));
    TRY(check_definition(&copy));
    size_t room = strlen(copy.domain) + strlen(copy.name) + sizeof "::@2147483647";
    custom_op *made = calloc(1, sizeof *made + room);
    if (!made)
        return status_out_of_memory();

    snprintf(made->name, room, "%s::%s@%d", copy.domain, copy.name, copy.version);
    made->definition = copy;
    made->info = (op_info){
        made->name,
        copy.min_inputs,
        copy.max_inputs,
        copy.output_count,
        .dense_inputs = UINT32_MAX,
        .flags = OP_CAN_FAIL | (copy.has_effects ? OP_HAS_EFFECTS : 0),
        .schema = made->schema,
        .rule = run_rule,
    };
    tvmb_status status = lay_out_attributes(made);
    if (status)
        free(made);
    else
        *op = made;
    return status;
}
