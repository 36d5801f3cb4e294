/* How a lowering reads its node. */
#include "compiler/frontends/onnx/scope.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* ---- Inputs and outputs ---- */

static bool has_input(const onnx_call *call, int index)
{
    return index < call->input_count && call->inputs[index];
}

ir_value *onnx_any_input(const onnx_call *call, int index)
{
    if (!has_input(call, index))
        ir_fail(call->b, TVMB_INVALID_MODEL, "input %d is missing", index);
    return call->inputs[index];
}

ir_value *onnx_input(const onnx_call *call, int index)
{
    ir_value *x = onnx_any_input(call, index);
    if (x->is_list)
        ir_fail(call->b, TVMB_INVALID_MODEL, "input %d must be a tensor", index);
    return x;
}

ir_value *onnx_input_of_rank(const onnx_call *call, int index, int rank)
{
    ir_value *x = onnx_input(call, index);
    if (x->rank != rank)
        ir_fail(call->b, TVMB_INVALID_MODEL, "input %d must have rank %d, but is %s", index, rank,
                ir_type_string(call->b->module, x));
    return x;
}

ir_value *onnx_optional_input(const onnx_call *call, int index)
{
    return has_input(call, index) ? onnx_input(call, index) : NULL;
}

ir_value *onnx_as_scalar(ir_builder *b, ir_value *x)
{
    if (x->is_list)
        ir_fail(b, TVMB_INVALID_MODEL, "a sequence stands where one number should");
    ir_require(b, RELATION_EQUAL, ir_element_count(b, x), 1, "%s must have one element",
               ir_type_string(b->module, x));
    return ir_reshape(b, x, (dim_list){0});
}

ir_value *onnx_optional_scalar(const onnx_call *call, int index)
{
    return has_input(call, index) ? onnx_as_scalar(call->b, call->inputs[index]) : NULL;
}

bool onnx_wants_output(const onnx_call *call, int index)
{
    if (index >= call->output_count)
        return false;
    const char *name = call->step->node->outputs.at[index];
    return name[0] && onnx_definition_of(call->scope->graph, name)->is_read;
}

void onnx_set_output(onnx_call *call, int index, ir_value *value)
{
    if (index < call->output_count)
        call->outputs[index] = value;
}

static bool is_narrow(tvmb_dtype dtype)
{
    return dtype == TVMB_F16 || dtype == TVMB_BF16;
}

ir_value *onnx_wide_input(const onnx_call *call, int index)
{
    ir_value *x = onnx_input(call, index);
    if (!is_narrow(x->dtype))
        return x;
    ir_value *unrounded = table_get(&call->scope->importer->unrounded, &x, sizeof x).pointer;
    return unrounded ? unrounded : ir_cast(call->b, x, TVMB_F32);
}

void onnx_set_rounded_output(onnx_call *call, ir_value *wide, tvmb_dtype dtype)
{
    ir_value *y = ir_cast(call->b, wide, dtype);
    if (is_narrow(dtype) && wide->dtype == TVMB_F32)
        table_put(call->b->memory, &call->scope->importer->unrounded, &y, sizeof y)->pointer = wide;
    onnx_set_output(call, 0, y);
}

/* ---- Attributes ---- */

static const onnx_attribute *find_among(arena *memory, const onnx_attributes *attributes,
                                        const char *name)
{
    arena_spend(memory, attributes->count); /* every node of a function may search its caller's */
    for (size_t i = 0; i < attributes->count; i++) {
        if (strcmp(attributes->at[i].name, name) == 0)
            return &attributes->at[i];
    }
    return NULL;
}

static const onnx_attribute *resolve(const onnx_call *call, const char *name,
                                     const onnx_scope **home)
{
    const onnx_attribute *attribute =
        find_among(call->b->memory, &call->step->node->attributes, name);
    *home = call->scope;
    if (attribute && attribute->reference[0]) {
        const onnx_call *caller = call->scope->function_call;
        if (!caller)
            ir_fail(call->b, TVMB_INVALID_MODEL, "attribute \"%s\" refers to no function", name);
        attribute = resolve(caller, attribute->reference, home);
    }
    if (!attribute && call->step->function)
        return find_among(call->b->memory, &call->step->function->defaults, name);
    return attribute;
}

const onnx_attribute *onnx_find_attribute(const onnx_call *call, const char *name,
                                          onnx_attribute_type type)
{
    const onnx_scope *home = NULL;
    const onnx_attribute *attribute = resolve(call, name, &home);
    if (attribute && attribute->type != type)
        ir_fail(call->b, TVMB_INVALID_MODEL, "attribute \"%s\" has the wrong type", name);
    return attribute;
}

static const onnx_attribute *require_attribute(const onnx_call *call, const char *name,
                                               onnx_attribute_type type)
{
    const onnx_attribute *attribute = onnx_find_attribute(call, name, type);
    if (!attribute)
        ir_fail(call->b, TVMB_INVALID_MODEL, "attribute \"%s\" is missing", name);
    return attribute;
}

onnx_subgraph onnx_graph_attribute(const onnx_call *call, const char *name)
{
    onnx_subgraph subgraph = {require_attribute(call, name, ONNX_ATTRIBUTE_GRAPH)->graph};
    resolve(call, name, &subgraph.home);
    return subgraph;
}

bool onnx_has(const onnx_call *call, const char *name)
{
    const onnx_scope *home = NULL;
    return resolve(call, name, &home) != NULL;
}

int64_t onnx_int(const onnx_call *call, const char *name, int64_t fallback)
{
    const onnx_attribute *attribute = onnx_find_attribute(call, name, ONNX_ATTRIBUTE_INT);
    return attribute ? attribute->integer : fallback;
}

int64_t onnx_required_int(const onnx_call *call, const char *name)
{
    return require_attribute(call, name, ONNX_ATTRIBUTE_INT)->integer;
}

double onnx_float(const onnx_call *call, const char *name, double fallback)
{
    const onnx_attribute *attribute = onnx_find_attribute(call, name, ONNX_ATTRIBUTE_FLOAT);
    return attribute ? attribute->real : fallback;
}

const char *onnx_string(const onnx_call *call, const char *name, const char *fallback)
{
    const onnx_attribute *attribute = onnx_find_attribute(call, name, ONNX_ATTRIBUTE_STRING);
    return attribute ? attribute->string : fallback;
}

int onnx_choice(const onnx_call *call, const char *name, const char *const *choices)
{
    const char *chosen = onnx_string(call, name, choices[0]);
    for (int i = 0; choices[i]; i++) {
        if (strcmp(choices[i], chosen) == 0)
            return i;
    }
    ir_fail(call->b, TVMB_INVALID_MODEL, "attribute \"%s\" cannot be %s", name,
            quoted(call->b->memory, chosen));
}

tvmb_dtype onnx_dtype(const onnx_call *call, const char *name, tvmb_dtype fallback)
{
    if (fallback && !onnx_has(call, name))
        return fallback;
    return onnx_element_dtype(call->b->memory, onnx_required_int(call, name), call->b->source);
}

ir_value *onnx_tensor(const onnx_call *call, const char *name)
{
    const onnx_attribute *attribute = onnx_find_attribute(call, name, ONNX_ATTRIBUTE_TENSOR);
    if (!attribute)
        return NULL;
    const onnx_constant *constant = attribute->tensor;
    return ir_constant(call->b, constant->dtype, constant->shape, constant->data);
}

/* An absent list reads as an empty one. */
static const onnx_attribute *find_list(const onnx_call *call, const char *name,
                                       onnx_attribute_type type, int *count)
{
    static const onnx_attribute empty;
    const onnx_attribute *attribute = onnx_find_attribute(call, name, type);
    if (!attribute)
        attribute = &empty;
    size_t length = type == ONNX_ATTRIBUTE_INTS     ? attribute->integers.count
                    : type == ONNX_ATTRIBUTE_FLOATS ? attribute->reals.count
                                                    : attribute->strings.count;
    if (length > INT_MAX)
        ir_fail(call->b, TVMB_UNSUPPORTED, "attribute \"%s\" is too long", name);
    *count = (int)length;
    return attribute;
}

const int64_t *onnx_ints(const onnx_call *call, const char *name, int *count)
{
    return find_list(call, name, ONNX_ATTRIBUTE_INTS, count)->integers.at;
}

const float *onnx_floats(const onnx_call *call, const char *name, int *count)
{
    return find_list(call, name, ONNX_ATTRIBUTE_FLOATS, count)->reals.at;
}

const char *const *onnx_strings(const onnx_call *call, const char *name, int *count)
{
    return find_list(call, name, ONNX_ATTRIBUTE_STRINGS, count)->strings.at;
}

int_list onnx_int_list(const onnx_call *call, const char *name)
{
    int count = 0;
    const int64_t *items = onnx_ints(call, name, &count);
    int_list list = {0};
    for (int i = 0; i < count; i++) {
        if (items[i] < -DIM_ANY_SIZE.high || items[i] > DIM_ANY_SIZE.high)
            ir_fail(call->b, TVMB_INVALID_MODEL, "attribute \"%s\" cannot hold %" PRId64, name,
                    items[i]);
        ir_list_push(call->b, &list, items[i]);
    }
    return list;
}

static ir_value *list_as_tensor(const onnx_call *call, const char *name, tvmb_dtype dtype,
                                const void *items, int count)
{
    static const int64_t nothing;
    if (!onnx_has(call, name))
        return NULL;
    return ir_constant(call->b, dtype, LIST(count), count ? items : &nothing);
}

ir_value *onnx_ints_as_tensor(const onnx_call *call, const char *name)
{
    int count = 0;
    const int64_t *items = onnx_ints(call, name, &count);
    return list_as_tensor(call, name, TVMB_I64, items, count);
}

ir_value *onnx_floats_as_tensor(const onnx_call *call, const char *name)
{
    int count = 0;
    const float *items = onnx_floats(call, name, &count);
    return list_as_tensor(call, name, TVMB_F32, items, count);
}

ir_value *onnx_moved_ints(const onnx_call *call, const char *name, int index, int since)
{
    return call->opset >= since ? onnx_optional_input(call, index)
                                : onnx_ints_as_tensor(call, name);
}

/* ---- Axes and sizes ---- */

/* Each element costs an expression, and a broadcast can claim any number of them. */
enum {
    MAX_DIMS = 1 << 16
};

int onnx_axis(ir_builder *b, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        ir_fail(b, TVMB_INVALID_MODEL, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

static dim read_element(ir_builder *b, ir_value *x, int index, dim_range range)
{
    if (!dtype_is_integer(x->dtype) && x->dtype != TVMB_BOOL)
        ir_fail(b, TVMB_INVALID_MODEL, "%s stands where integers should",
                ir_type_string(b->module, x));
    return ir_to_dim(b, x, index, range);
}

int onnx_length(ir_builder *b, const ir_value *x)
{
    int64_t length = ir_static_count(x);
    if (length < 0 || length > MAX_DIMS)
        ir_fail(b, TVMB_UNSUPPORTED, "a list of sizes or axes must have a fixed length, unlike %s",
                ir_type_string(b->module, x));
    return (int)length;
}

const dim *onnx_dims(ir_builder *b, ir_value *x, dim_range range, int *count)
{
    int length = onnx_length(b, x);
    dim *elements = ARENA_NEW(b->memory, dim, (size_t)length);
    for (int i = 0; i < length; i++)
        elements[i] = read_element(b, x, i, range);
    *count = length;
    return elements;
}

dim_list onnx_dim_list(ir_builder *b, ir_value *x, dim_range range)
{
    int count = 0;
    const dim *elements = onnx_dims(b, x, range, &count);
    dim_list list = {0};
    for (int i = 0; i < count; i++)
        ir_list_push(b, &list, elements[i]);
    return list;
}

dim onnx_dim(ir_builder *b, ir_value *x, dim_range range)
{
    return read_element(b, onnx_as_scalar(b, x), 0, range);
}
