/* Small integer tensors whose elements are dims: making them, and reading them. */
#include "compiler/ir/fold.h"
#include "compiler/ir/node.h"
#include "compiler/ir/strides.h"

enum {
    READ_LOOKBACK = 256, /* nodes searched for an earlier read of the same element */
    TRACE_DEPTH = 32,    /* nodes that an element is followed back through */
};

bool holds_dims(tvmb_dtype dtype)
{
    return dtype == TVMB_I64 || dtype == TVMB_I32 || dtype == TVMB_BOOL;
}

/* ---- From dims to tensors ---- */

dim narrow_dim(ir_builder *b, tvmb_dtype dtype, dim value)
{
    int64_t number;
    if (dim_to_number(b->dims, value, &number))
        return dim_of(b->dims, scalar_cast((scalar){.i = number}, TVMB_I64, dtype).i);
    if (dtype == TVMB_I32) {
        ir_require(b, RELATION_AT_MOST, INT32_MIN, value, "a size does not fit in 32 bits");
        ir_require(b, RELATION_AT_MOST, value, INT32_MAX, "a size does not fit in 32 bits");
    }
    dim_range range = dim_range_of(b->dims, value);
    if (dtype == TVMB_BOOL && (range.low < 0 || range.high > 1))
        return dim_select(b->dims, value, 1, 0);
    return value;
}

static ir_value *short_vector(ir_builder *b, tvmb_dtype dtype, const dim *elements, int count)
{
    dims_attributes attributes = {dtype, {count}};
    void *data = arena_allocate(b->memory, (size_t)count, tvmb_dtype_size(dtype));
    bool constant = true;
    for (int i = 0; i < count; i++) {
        scalar element;
        attributes.elements.at[i] = narrow_dim(b, dtype, elements[i]);
        constant &= dim_to_number(b->dims, attributes.elements.at[i], &element.i);
        scalar_store(dtype, data, i, element);
    }
    if (constant)
        return ir_constant(b, dtype, LIST(count), data);
    ir_node *node = ir_add_node(b, IR_DIMS, &attributes, NULL, 0, 1);
    return ir_set_output(b, node, 0, &(tensor_type){dtype, 1, {count}}, false);
}

ir_value *ir_from_dims(ir_builder *b, tvmb_dtype dtype, const dim *elements, int count)
{
    if (!holds_dims(dtype))
        return ir_cast(b, ir_from_dims(b, TVMB_I64, elements, count), dtype);
    if (count <= TVMB_MAX_RANK)
        return short_vector(b, dtype, elements, count);

    int half = count / 2;
    ir_value *halves[2];
    halves[0] = ir_from_dims(b, dtype, elements, half);
    halves[1] = ir_from_dims(b, dtype, elements + half, count - half);
    if (halves[0]->data && halves[1]->data)
        return ir_concat(b, halves, 2, 0);
    ir_node *node = ir_add_node(b, OP_CONCAT, &(concat_attributes){0}, halves, 2, 1);
    return ir_set_output(b, node, 0, &(tensor_type){dtype, 1, {count}}, false);
}

ir_value *ir_from_dim(ir_builder *b, tvmb_dtype dtype, dim element)
{
    return ir_reshape(b, ir_from_dims(b, dtype, &element, 1), (dim_list){0});
}

/* ---- From tensors to dims ---- */

static bool has_fixed_inputs(const ir_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        if (ir_static_count(node->inputs[i]) < 0)
            return false;
    }
    return true;
}

/* Where element `*index` of a view lies in its operand. False if that is not fixed, or is outside
 * it, as in a slice that only a run-time check will refuse. */
static bool trace_view(dim_table *dims, const ir_node *view, int64_t *index)
{
    tensor_type operand = ir_type_of(view->inputs[0]);
    ir_strides strides = strides_dense(dims, &operand);
    (void)strides_of_view(dims, view->op, view->attributes, &operand, &strides);

    const ir_value *x = view->outputs[0];
    dim position = strides.offset;
    int64_t rest = *index;
    for (int axis = x->rank - 1; axis >= 0; rest /= x->shape[axis--])
        position =
            dim_add(dims, position, dim_multiply(dims, rest % x->shape[axis], strides.at[axis]));
    bool inside = position >= 0 && position < ir_static_count(view->inputs[0]);
    if (inside)
        *index = position;
    return inside;
}

/* The part that element `*index` of a concatenation comes from, and where it lies there. */
static const ir_value *trace_concat(const ir_node *concat, int64_t *index)
{
    const ir_value *x = concat->outputs[0];
    int64_t axis = ((const concat_attributes *)concat->attributes)->axis;
    int64_t inner = 1;
    for (int i = x->rank - 1; i > axis; i--)
        inner *= x->shape[i];

    int64_t row = *index / (inner * x->shape[axis]);
    int64_t column = *index % (inner * x->shape[axis]);
    ir_value *const *part = concat->inputs;
    for (; column >= inner * (*part)->shape[axis]; part++)
        column -= inner * (*part)->shape[axis];
    *index = row * inner * (*part)->shape[axis] + column;
    return *part;
}

/* Follows an element back through the ops that only move it, so that a size which is known stays
 * known among others that are not. */
static const ir_value *trace_element(dim_table *dims, const ir_value *x, int64_t *index)
{
    for (int depth = 0; depth < TRACE_DEPTH && x->node && has_fixed_inputs(x->node); depth++) {
        if (x->node->op == OP_CONCAT)
            x = trace_concat(x->node, index);
        else if (ir_is_view(x->node->op) && trace_view(dims, x->node, index))
            x = x->node->inputs[0];
        else
            break;
    }
    return x;
}

/* The element's expression, or DIM_VARIES. */
static dim known_element(ir_builder *b, const ir_value *x, int64_t index)
{
    x = trace_element(b->dims, x, &index);
    if (x->data) {
        int64_t number = scalar_load(x->dtype, x->data, index).i;
        return dim_of(b->dims, x->dtype == TVMB_U64 && number < 0 ? INT64_MAX : number);
    }
    if (ir_made_by(x, IR_DIMS))
        return ((const dims_attributes *)x->node->attributes)->elements.at[index];
    return DIM_VARIES;
}

const dim *ir_known_dims(ir_builder *b, const ir_value *x)
{
    int64_t count = ir_static_count(x);
    if (dtype_is_float(x->dtype) || count < 0 || (count > MAX_KNOWN_DIMS && !x->data))
        return NULL;
    if (count && known_element(b, x, 0) == DIM_VARIES)
        return NULL;

    dim *elements = ARENA_NEW(b->memory, dim, count);
    for (int64_t i = 0; i < count; i++) {
        elements[i] = known_element(b, x, i);
        if (elements[i] == DIM_VARIES)
            return NULL;
    }
    return elements;
}

/* Giving an element the same symbol each time lets the shapes made from it prove equal. */
static dim earlier_read(const ir_builder *b, const ir_value *x, int64_t index)
{
    const ir_node *node = b->before ? b->before->previous : b->region->last;
    for (int i = 0; i < READ_LOOKBACK && node && node != x->node; i++, node = node->previous) {
        const read_attributes *read = node->attributes;
        if (node->op == IR_READ && node->inputs[0] == x && read->index == index)
            return read->symbol;
    }
    return DIM_VARIES;
}

static void require_element(ir_builder *b, const ir_value *x, int64_t index)
{
    if (x->is_list || dtype_is_float(x->dtype) || index < 0 || index >= ir_static_count(x))
        ir_fail(b, TVMB_INVALID_MODEL,
                "cannot read integer %lld of %s, which must have a fixed size", (long long)index,
                ir_type_string(b->module, x));
}

dim ir_read(ir_builder *b, ir_value *x, int64_t index, dim_range range)
{
    require_element(b, x, index);
    if (x->dtype == TVMB_BOOL)
        range = (dim_range){0, 1};
    dim symbol = dim_fresh(b->dims, "value", range);
    ir_add_node(b, IR_READ, &(read_attributes){symbol, index}, &x, 1, 0);
    /* The symbol would prove these itself, so they cannot go through ir_require. */
    if (range.low != INT64_MIN && x->dtype != TVMB_BOOL)
        ir_check(b, &(check_attributes){RELATION_AT_MOST, dim_of(b->dims, range.low), symbol},
                 "a run-time size or index is too small");
    if (range.high != INT64_MAX && x->dtype != TVMB_BOOL)
        ir_check(b, &(check_attributes){RELATION_AT_MOST, symbol, dim_of(b->dims, range.high)},
                 "a run-time size or index is too large");
    return symbol;
}

dim ir_to_dim(ir_builder *b, ir_value *x, int64_t index, dim_range range)
{
    require_element(b, x, index);
    dim element = known_element(b, x, index);
    if (element == DIM_VARIES) {
        x = (ir_value *)trace_element(b->dims, x, &index);
        element = earlier_read(b, x, index);
    }
    if (element == DIM_VARIES)
        element = ir_read(b, x, index, range);

    ir_require(b, RELATION_AT_MOST, dim_of(b->dims, range.low), element,
               "a size or index is too small");
    ir_require(b, RELATION_AT_MOST, element, dim_of(b->dims, range.high),
               "a size or index is too large");
    return element;
}
