/* ONNX's sequences and optionals, both of which are lists. */
#include "compiler/frontends/onnx/scope.h"
#include "compiler/ir/counted_loop.h"

static ir_value *list_input(ir_builder *b, const onnx_call *call, int index)
{
    ir_value *list = onnx_any_input(call, index);
    if (!list->is_list)
        ir_fail(b, TVMB_INVALID_MODEL, "input %d must be a sequence", index);
    return list;
}

/* An input that counts from the end if it is negative. Left out, it is the last that is valid: the
 * length plus `offset`. */
static dim position_input(ir_builder *b, const onnx_call *call, int index, dim offset)
{
    dim length = ir_list_length(b, list_input(b, call, 0));
    dim last = dim_add(b->dims, length, offset);
    ir_value *given = onnx_optional_input(call, index);
    dim position = given ? onnx_dim(b, given, DIM_ANY_INTEGER) : last;
    ir_require(b, RELATION_AT_MOST, dim_subtract(b->dims, 0, length), position,
               "the position is before the start of the sequence");
    ir_require(b, RELATION_AT_MOST, position, last, "the position is past the end of the sequence");
    return dim_select(b->dims, dim_less(b->dims, position, 0), dim_add(b->dims, position, length),
                      position);
}

static void lower_empty(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_list_empty(b, onnx_dtype(call, "dtype", TVMB_F32)));
}

static void lower_construct(ir_builder *b, onnx_call *call)
{
    ir_value *list = ir_list_empty(b, onnx_input(call, 0)->dtype);
    for (int i = 0; i < call->input_count; i++)
        list = ir_list_insert(b, list, i, onnx_input(call, i));
    onnx_set_output(call, 0, list);
}

static void lower_length(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_from_dim(b, TVMB_I64, ir_list_length(b, list_input(b, call, 0))));
}

static void lower_at(ir_builder *b, onnx_call *call)
{
    onnx_input(call, 1);
    onnx_set_output(call, 0,
                    ir_list_get(b, list_input(b, call, 0), position_input(b, call, 1, -1)));
}

static void lower_insert(ir_builder *b, onnx_call *call)
{
    dim position = position_input(b, call, 2, 0);
    onnx_set_output(call, 0,
                    ir_list_insert(b, list_input(b, call, 0), position, onnx_input(call, 1)));
}

static void lower_erase(ir_builder *b, onnx_call *call)
{
    dim position = position_input(b, call, 1, -1);
    onnx_set_output(call, 0, ir_list_erase(b, list_input(b, call, 0), position));
}

static void lower_concat(ir_builder *b, onnx_call *call)
{
    ir_value *list = list_input(b, call, 0);
    if (list->rank == RANK_UNKNOWN)
        ir_fail(b, TVMB_INVALID_MODEL, "the sequence is always empty");
    bool new_axis = onnx_int(call, "new_axis", 0) != 0;
    int axis = onnx_axis(b, onnx_required_int(call, "axis"), list->rank + new_axis);
    onnx_set_output(call, 0, ir_list_concat(b, list, axis, new_axis));
}

/* ---- SplitToSequence ---- */

typedef struct splitting {
    ir_value *x;
    int axis;
    ir_value *sizes; /* a vector, or NULL if every part but the last has size `part` */
    dim part;
    bool drops_axis;
} splitting;

/* Carries the list, and where the next part starts. */
static void split_off(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    const splitting *s = state;
    dim start = onnx_dim(b, trip->carried.at[1], DIM_ANY_SIZE);
    dim rest = dim_subtract(b->dims, s->x->shape[s->axis], start);
    dim size = s->part;
    scalar same;
    if (s->sizes && ir_is_splat(s->sizes, &same)) /* as in PyTorch's repeat_interleave */
        size = onnx_dim(b, ir_integer(b, s->sizes->dtype, same.i), DIM_ANY_SIZE);
    else if (s->sizes)
        size = onnx_dim(b, ir_index(b, s->sizes, 0, index), DIM_ANY_SIZE);
    else if (size != 1)
        size = dim_min(b->dims, size, rest);
    ir_require(b, RELATION_AT_MOST, size, rest, "the parts add up to more than the axis");

    ir_value *item = ir_slice(b, s->x, s->axis, start, size, 1);
    if (s->drops_axis)
        item = ir_squeeze(b, item, LIST(s->axis));
    ARRAY_PUSH(b->memory, trip->next, ir_list_insert(b, trip->carried.at[0], index, item));
    ARRAY_PUSH(b->memory, trip->next, ir_from_dim(b, TVMB_I64, dim_add(b->dims, start, size)));
}

/* A few parts are cut without a loop, so that their number and sizes stay known: they may be the
 * elements of a shape. */
static ir_values split_all(ir_builder *b, splitting *s, dim count)
{
    ir_trip trip = {0};
    ARRAY_PUSH(b->memory, trip.next, ir_list_empty(b, s->x->dtype));
    ARRAY_PUSH(b->memory, trip.next, ir_integer(b, TVMB_I64, 0));
    if (!dim_is_constant(count) || count > TVMB_MAX_RANK)
        return ir_for(b, count, trip.next, split_off, s);
    for (dim index = 0; index < count; index++) {
        trip = (ir_trip){.carried = trip.next};
        split_off(b, index, &trip, s);
    }
    return trip.next;
}

static void lower_split(ir_builder *b, onnx_call *call)
{
    splitting s = {.x = onnx_input(call, 0), .part = 1};
    s.axis = onnx_axis(b, onnx_int(call, "axis", 0), s.x->rank);
    ir_value *given = onnx_optional_input(call, 1);
    if (!given)
        s.drops_axis = !onnx_int(call, "keepdims", 1);
    else if (given->rank == 0)
        s.part = onnx_dim(b, given, (dim_range){1, DIM_ANY_SIZE.high});
    else
        s.sizes = onnx_input_of_rank(call, 1, 1);

    dim size = s.x->shape[s.axis];
    dim count = s.sizes ? s.sizes->shape[0] : dim_ceil_divide(b->dims, size, s.part);
    ir_values last = split_all(b, &s, count);
    ir_require(b, RELATION_EQUAL, onnx_dim(b, last.at[1], DIM_ANY_SIZE), size,
               "the parts do not add up to axis %d", s.axis);
    onnx_set_output(call, 0, last.at[0]);
}

/* ---- SequenceMap ---- */

static void map_item(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    const onnx_call *call = state;
    ir_values inputs = {0};
    for (int i = 0; i < call->input_count; i++) {
        ir_value *input = call->inputs[i];
        ARRAY_PUSH(b->memory, inputs, input->is_list ? ir_list_get(b, input, index) : input);
    }
    ir_values results =
        onnx_lower_body(b, call, onnx_graph_attribute(call, "body"), inputs, (ir_values){0});
    for (size_t i = 0; i < results.count; i++)
        ARRAY_PUSH(b->memory, trip->next,
                   ir_list_insert(b, trip->carried.at[i], index, results.at[i]));
}

static void lower_map(ir_builder *b, onnx_call *call)
{
    dim length = ir_list_length(b, list_input(b, call, 0));
    for (int i = 1; i < call->input_count; i++) {
        if (onnx_any_input(call, i)->is_list)
            ir_require(b, RELATION_EQUAL, ir_list_length(b, call->inputs[i]), length,
                       "the sequences differ in length");
    }
    const onnx_graph *body = onnx_graph_attribute(call, "body").graph;
    ir_values lists = {0};
    for (size_t i = 0; i < body->outputs.count; i++) {
        int64_t element_type = body->outputs.at[i].type.element_type;
        tvmb_dtype dtype = onnx_element_dtype(b->memory, element_type, b->source);
        ARRAY_PUSH(b->memory, lists, ir_list_empty(b, dtype));
    }
    lists = ir_for(b, length, lists, map_item, call);
    for (size_t i = 0; i < lists.count; i++)
        onnx_set_output(call, (int)i, lists.at[i]);
}

/* ---- Optionals. Where one is expected, a plain value counts as present. ---- */

static void lower_optional(ir_builder *b, onnx_call *call)
{
    ir_value *element = call->input_count > 0 ? call->inputs[0] : NULL;
    const onnx_attribute *type = onnx_find_attribute(call, "type", ONNX_ATTRIBUTE_TYPE);
    if (!element && !type)
        ir_fail(b, TVMB_INVALID_MODEL, "it has neither an input nor a type");
    if (element ? element->is_list : type->value_type->kind != ONNX_TENSOR)
        ir_fail(b, TVMB_UNSUPPORTED, "only a tensor can be optional");
    tvmb_dtype dtype =
        element ? element->dtype
                : onnx_element_dtype(b->memory, type->value_type->element_type, b->source);
    onnx_set_output(call, 0, onnx_make_optional(b, call->scope->importer, dtype, element));
}

static void lower_has_element(ir_builder *b, onnx_call *call)
{
    ir_value *x = call->input_count > 0 ? call->inputs[0] : NULL;
    dim is_present = x != NULL;
    if (x && onnx_is_optional(call->scope->importer, x))
        is_present = dim_less(b->dims, 0, ir_list_length(b, x));
    onnx_set_output(call, 0, ir_from_dim(b, TVMB_BOOL, is_present));
}

static void lower_get_element(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_any_input(call, 0);
    if (onnx_is_optional(call->scope->importer, x)) {
        ir_require(b, RELATION_EQUAL, ir_list_length(b, x), 1, "the optional is empty");
        x = ir_list_get(b, x, 0);
    }
    onnx_set_output(call, 0, x);
}

const onnx_operator onnx_sequence_operators[] = {
    {"ConcatFromSequence", 11, lower_concat},
    {"Optional", 15, lower_optional, .limits = "an optional sequence"},
    {"OptionalGetElement", 15, lower_get_element},
    {"OptionalHasElement", 15, lower_has_element},
    {"SequenceAt", 11, lower_at},
    {"SequenceConstruct", 11, lower_construct, .limits = "items that differ in rank"},
    {"SequenceEmpty", 11, lower_empty},
    {"SequenceErase", 11, lower_erase},
    {"SequenceInsert", 11, lower_insert, .limits = "items that differ in rank"},
    {"SequenceLength", 11, lower_length},
    {"SequenceMap", 17, lower_map},
    {"SplitToSequence", 11, lower_split},
    {0},
};
