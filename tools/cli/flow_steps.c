/* What each instruction does to registers that hold formulas and nodes in place of values. */
#include "kernels/base/dtype.h"
#include "kernels/base/view.h"
#include "tools/cli/flow_walker.h"

#include <inttypes.h>

enum {
    MAX_FORMULA_DEPTH = 500, /* well within the algebra's limit */
    USUAL_READS = 8,
};

flow_node *flow_add_node(flow_walker *w, flow_kind kind, const char *title)
{
    flow_node *node = ARENA_NEW(w->memory, flow_node, 1);
    *node = (flow_node){kind, w->nodes.count, title};
    ARRAY_PUSH(w->memory, w->nodes, node);
    ARRAY_PUSH(w->memory, w->region->nodes, node);
    return node;
}

static dim unknown_size(flow_walker *w, const flow_value *place, size_t offset, dim_range range)
{
    ptrdiff_t index = place - w->registers[REGISTER_INTEGER];
    return dim_fresh(w->dims, arena_format(w->memory, "i%td_at_%zu", index, offset), range);
}

void flow_forget(flow_walker *w, flow_value *place, size_t offset)
{
    place->shape = NULL;
    place->base = NULL;
    if (place->kind == REGISTER_INTEGER)
        place->size = unknown_size(w, place, offset, DIM_ANY_INTEGER);
}

/* ---- Constants and inputs ---- */

static const char *describe_constant(flow_walker *w, uint32_t index)
{
    const tvmb_view *constant = &w->content->constants[index];
    if (view_element_count(constant) == 1 && constant->layout == TVMB_LAYOUT_STRIDED) {
        scalar element = scalar_load(constant->dtype, constant->data, 0);
        return arena_format(w->memory, "%g", scalar_cast(element, constant->dtype, TVMB_F64).f);
    }
    return arena_format(w->memory, "c%u", index);
}

static void start_input(flow_walker *w, const tvmb_parameter *input, symbols known,
                        flow_value *place)
{
    dim *shape = ARENA_NEW(w->memory, dim, TVMB_MAX_RANK);
    for (int axis = 0; axis < input->rank; axis++) {
        const char *name = input->dimensions[axis];
        int64_t size = name ? evaluate_size(known, name) : input->shape[axis];
        int position = axis == input->outer_axis ? 0 : axis + (axis < input->outer_axis);
        shape[position] = name && size < 0 ? dim_symbol(w->dims, name) : size;
    }
    *place = (flow_value){flow_add_node(w, FLOW_PARAMETER, input->name), REGISTER_TENSOR,
                          .dtype = input->dtype, .rank = input->rank, .shape = shape};
}

void flow_start(flow_walker *w, symbols known)
{
    const image_function *function = w->function;
    const uint32_t *counts = function->constant_counts;
    for (register_kind kind = 0; kind < REGISTER_KINDS; kind++) {
        w->registers[kind] = ARENA_NEW(w->memory, flow_value, function->register_counts[kind]);
        for (uint32_t i = 0; i < function->register_counts[kind]; i++)
            w->registers[kind][i].kind = kind;
    }
    for (uint32_t i = 0; i < counts[REGISTER_INTEGER]; i++)
        w->registers[REGISTER_INTEGER][i].size = dim_of(w->dims, function->integers[i]);
    for (uint32_t i = 0; i < counts[REGISTER_FLOAT]; i++)
        w->registers[REGISTER_FLOAT][i].source =
            flow_add_node(w, FLOW_CONSTANT, arena_format(w->memory, "%g", function->floats[i]));

    flow_value *tensors = w->registers[REGISTER_TENSOR];
    for (uint32_t i = 0; i < counts[REGISTER_TENSOR]; i++) {
        const tvmb_view *view = &w->content->constants[function->tensors[i]];
        flow_node *node =
            flow_add_node(w, FLOW_CONSTANT, describe_constant(w, function->tensors[i]));
        tensors[i] = (flow_value){node, REGISTER_TENSOR, .dtype = view->dtype, .rank = view->rank,
                                  .shape = view->shape};
    }
    for (uint32_t i = 0; i < function->input_count; i++)
        start_input(w, &function->inputs[i], known, &tensors[counts[REGISTER_TENSOR] + i]);
}

/* ---- Instructions ---- */

/* An instruction, with its registers looked up. */
typedef struct step {
    const uint32_t *words;
    size_t offset;
    flow_value *result;       /* the register that it writes, if any */
    ARRAY(flow_value *) read; /* in the order of its operands */
    tvmb_dtype dtype;
    const char *string;
} step;

static step decode(flow_walker *w, size_t offset)
{
    step s = {w->function->code + offset, offset, &w->discarded};
    s.read.at = ARENA_NEW(w->memory, flow_value *, USUAL_READS);
    s.read.capacity = USUAL_READS;
    operand_cursor cursor = operands_of(s.words, w->function->code_size - offset);
    while (operand_next(&cursor)) {
        uint32_t word = s.words[cursor.at];
        operand_role role = operand_role_of(cursor.letter);
        if (role.reads)
            ARRAY_PUSH(w->memory, s.read, &w->registers[role.kind][word]);
        if (role.writes)
            s.result = &w->registers[role.kind][word];
        if (cursor.letter == 'd')
            s.dtype = word;
        if (cursor.letter == 's')
            s.string = w->content->strings[word];
    }
    return s;
}

/* A node of the first `count` registers that are read. */
static flow_node *add_step(flow_walker *w, const step *s, size_t count)
{
    flow_node *node = flow_add_node(w, FLOW_STEP, opcode_table[s->words[0]].name);
    node->origin = s->string;
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(w->memory, node->operands, *s->read.at[i]);
    return node;
}

/* A tensor with no source yet, whose sizes are the registers read from `first` on. */
static flow_value new_tensor(flow_walker *w, const step *s, tvmb_dtype dtype, size_t first,
                             size_t rank)
{
    dim *shape = ARENA_NEW(w->memory, dim, rank + 1);
    for (size_t axis = 0; axis < rank; axis++)
        shape[axis] = s->read.at[first + axis]->size;
    return (flow_value){NULL, REGISTER_TENSOR, .dtype = dtype, .rank = (int)rank, .shape = shape};
}

/* A view is an edge of the graph, unless where it starts is itself computed. */
static void follow_view(flow_walker *w, const step *s)
{
    flow_value *base = s->read.at[0];
    flow_value view = new_tensor(w, s, base->dtype, 2, s->words[4]);
    view.source = s->read.at[1]->source ? add_step(w, s, 2) : base->source;
    view.base = base;
    *s->result = view;
}

static void follow_grow(flow_walker *w, const step *s)
{
    flow_value *grown = s->result;
    if (!grown->shape || grown->rank == 0)
        return;
    dim *shape = arena_copy(w->memory, grown->shape, (size_t)grown->rank * sizeof(dim));
    shape[0] = s->read.at[1]->size;
    grown->shape = shape;
}

/* What the tensor held before is an operand too, as when rows are appended to it. */
static void write_into(flow_walker *w, flow_node *node, flow_value *tensor)
{
    bool is_operand = !tensor->source;
    for (size_t i = 0; i < node->operands.count; i++)
        is_operand |= node->operands.at[i].source == tensor->source;
    if (!is_operand)
        ARRAY_PUSH(w->memory, node->operands,
                   (flow_value){tensor->source, REGISTER_TENSOR, .dtype = tensor->dtype});
    tensor->source = node;
    if (tensor->base)
        tensor->base->source = node;
}

static flow_node *follow_call(flow_walker *w, const step *s)
{
    call_operands counts = call_operands_of(s->words);
    const image_kernel *kernel = &w->content->kernels[s->words[1]];
    flow_node *node = add_step(w, s, counts.input_count);
    text attributes = {0};
    attributes_print(&attributes, kernel->op->schema, kernel->attributes, NULL, NULL);
    node->kind = FLOW_KERNEL;
    node->title = kernel->op->name;
    node->detail = arena_take_text(w->memory, &attributes);
    for (size_t i = counts.input_count; i < s->read.count; i++) {
        flow_value *operand = s->read.at[i];
        if (operand->kind == REGISTER_TENSOR)
            write_into(w, node, operand);
        else if (operand->source)
            ARRAY_PUSH(w->memory, node->operands, *operand);
    }
    return node;
}

static void follow_write(flow_walker *w, const step *s)
{
    flow_node *node = add_step(w, s, s->read.count);
    write_into(w, node, s->read.at[0]);
}

static void follow_return(flow_walker *w, const step *s)
{
    const image_function *function = w->function;
    const tvmb_parameter *input = function->inputs;
    for (size_t i = 0; i < s->read.count; i++) {
        bool is_update = i >= function->output_count;
        while (is_update && !input->mutated)
            input++;
        const char *name = is_update ? (input++)->name : function->outputs[i].name;
        flow_node *node = flow_add_node(w, FLOW_PARAMETER, name);
        node->detail = is_update ? "(updated)" : NULL;
        ARRAY_PUSH(w->memory, node->operands, *s->read.at[i]);
    }
}

/* The formula for an instruction's integer result, or DIM_VARIES if it has none. */
static dim formula_of(flow_walker *w, const step *s)
{
    static const dim_operation operations[] = {
        [OPCODE_IADD] = DIM_ADD,           [OPCODE_ISUBTRACT] = DIM_SUBTRACT,
        [OPCODE_IMULTIPLY] = DIM_MULTIPLY, [OPCODE_IDIVIDE] = DIM_FLOOR_DIVIDE,
        [OPCODE_IMODULO] = DIM_MODULO,     [OPCODE_IMIN] = DIM_MIN,
        [OPCODE_IMAX] = DIM_MAX,           [OPCODE_IBROADCAST] = DIM_BROADCAST,
        [OPCODE_ILESS] = DIM_LESS,         [OPCODE_IEQUAL] = DIM_EQUAL,
    };
    flow_value *const *read = s->read.at;
    uint32_t number = s->words[0];
    if (number >= OPCODE_IADD && number <= OPCODE_IEQUAL)
        return dim_apply(w->dims, operations[number], read[0]->size, read[1]->size);
    if (number == OPCODE_ISELECT)
        return dim_select(w->dims, read[0]->size, read[1]->size, read[2]->size);
    if (number == OPCODE_DIMENSION && read[0]->shape && s->words[3] < (uint32_t)read[0]->rank)
        return read[0]->shape[s->words[3]];
    return DIM_VARIES;
}

static bool is_workable(const dim_table *dims, dim formula)
{
    return dim_is_constant(formula) ||
           (formula != DIM_VARIES && dim_expression_of(dims, formula)->depth < MAX_FORMULA_DEPTH);
}

/* Arithmetic on sizes gives a formula and no node, unless the data has a part in it. */
static flow_node *follow_other(flow_walker *w, const step *s)
{
    bool is_dimension = s->words[0] == OPCODE_DIMENSION;
    dim formula = formula_of(w, s);
    bool needs_node = !is_dimension && !is_workable(w->dims, formula);
    for (size_t i = 0; i < s->read.count && !is_dimension; i++)
        needs_node |= s->read.at[i]->source != NULL;
    flow_node *node = needs_node ? add_step(w, s, s->read.count) : NULL;
    *s->result = (flow_value){node, s->result->kind, formula};
    if (s->result->kind == REGISTER_INTEGER && !is_workable(w->dims, formula))
        s->result->size =
            unknown_size(w, s->result, s->offset, is_dimension ? DIM_ANY_SIZE : DIM_ANY_INTEGER);
    return node;
}

flow_node *flow_step(flow_walker *w, size_t offset)
{
    step s = decode(w, offset);
    switch (s.words[0]) {
    case OPCODE_CALL:
        return follow_call(w, &s);
    case OPCODE_CALLBACK: {
        flow_node *node = follow_other(w, &s);
        node->kind = FLOW_KERNEL;
        return node;
    }
    case OPCODE_IMOVE:
    case OPCODE_FMOVE:
    case OPCODE_SHARE:
    case OPCODE_TAKE:
    case OPCODE_LIST_COPY:
    case OPCODE_LIST_TAKE:
        *s.result = *s.read.at[0];
        s.result->base = NULL;
        return NULL;
    case OPCODE_RESERVE:
        w->segments[s.words[1]] = dim_max(w->dims, w->segments[s.words[1]], s.read.at[0]->size);
        return NULL;
    case OPCODE_PLACE:
        *s.result = new_tensor(w, &s, s.dtype, 1, s.read.count - 1);
        return NULL;
    case OPCODE_ALLOCATE:
    case OPCODE_ALLOCATE_OUTPUT:
        *s.result = new_tensor(w, &s, s.dtype, 0, s.read.count);
        return NULL;
    case OPCODE_VIEW:
        follow_view(w, &s);
        return NULL;
    case OPCODE_GROW:
        follow_grow(w, &s);
        return NULL;
    case OPCODE_IWRITE:
    case OPCODE_FWRITE:
        follow_write(w, &s);
        return NULL;
    case OPCODE_RETURN:
        follow_return(w, &s);
        return NULL;
    case OPCODE_UNSHARE:
        return NULL;
    default:
        return follow_other(w, &s);
    }
}
