/* Writes the arena's formula with its long and repeated parts named. Written out in full, it could
 * be exponentially longer than the code that computes it. */
#include "tools/cli/arena_size.h"

#include "compiler/ir/dim_forms.h"

#include <string.h>

enum {
    LONG_PART = 16,     /* operands, which fill about a line */
    REPEATED_PART = 5,  /* shorter ones read better than their names */
    MOST_COMPARED = 64, /* sizes in one maximum, which keeps the work linear */
};

typedef ARRAY(dim) dims_array;

typedef struct shortener {
    arena *memory;
    const image_function *function;
    dim_table *dims;
    size_t *uses;   /* by expression */
    dim *shortened; /* likewise; 0 until it is made */
    size_t named;
    arena_size result;
} shortener;

static void count_uses(shortener *s, dim value)
{
    if (dim_is_constant(value) || s->uses[dim_index(value)]++)
        return;
    const dim_expression *expression = dim_expression_of(s->dims, value);
    for (int i = 0; i < expression->count; i++)
        count_uses(s, expression->operands[i]);
}

static const char *written(shortener *s, dim value)
{
    text out = {0};
    dim_print(&out, s->dims, value);
    return arena_take_text(s->memory, &out);
}

static bool is_input_symbol(const image_function *function, const char *name)
{
    for (uint32_t i = 0; i < function->input_count; i++) {
        for (int axis = 0; axis < function->inputs[i].rank; axis++) {
            const char *given = function->inputs[i].dimensions[axis];
            if (given && strcmp(given, name) == 0)
                return true;
        }
    }
    return false;
}

static dim name_part(shortener *s, dim part, const char *formula)
{
    const char *hint = arena_format(s->memory, "%c", (char)('A' + s->named++ % 26));
    dim name = dim_fresh(s->dims, hint, dim_range_of(s->dims, part));
    ARRAY_PUSH(s->memory, s->result.terms, (arena_term){written(s, name), formula});
    return name;
}

static dim shorten(shortener *s, dim value, bool is_whole);

/* Leaves out each size that another covers. */
static void add_candidate(shortener *s, dims_array *sizes, dim size)
{
    for (size_t i = sizes->count; i-- > 0 && sizes->count < MOST_COMPARED;) {
        if (dim_is_at_most(s->dims, size, sizes->at[i]))
            return;
        if (dim_is_at_most(s->dims, sizes->at[i], size))
            sizes->at[i] = sizes->at[--sizes->count];
    }
    ARRAY_PUSH(s->memory, *sizes, size);
}

static void gather_candidates(shortener *s, dims_array *sizes, const dim_expression *maximum)
{
    for (int i = 0; i < maximum->count; i++) {
        dim operand = maximum->operands[i];
        const dim_expression *inner = dim_match(s->dims, operand, DIM_MAX);
        if (inner && s->uses[dim_index(operand)] == 1)
            gather_candidates(s, sizes, inner);
        else
            add_candidate(s, sizes, operand);
    }
}

/* A slot is as large as the largest of its tensors, which reads best as one list. */
static dim name_maximum(shortener *s, dim value, const dim_expression *maximum)
{
    dims_array sizes = {0};
    gather_candidates(s, &sizes, maximum);
    if (sizes.count == 1)
        return shorten(s, sizes.at[0], false);
    for (size_t i = 0; i < sizes.count; i++)
        sizes.at[i] = shorten(s, sizes.at[i], false);
    text list = {0};
    for (size_t i = 0; i < sizes.count; i++) {
        text_append(&list, "%s", i ? ", " : "max(");
        dim_print(&list, s->dims, sizes.at[i]);
    }
    text_append(&list, ")");
    return name_part(s, value, arena_take_text(s->memory, &list));
}

static dim shorten(shortener *s, dim value, bool is_whole)
{
    if (dim_is_constant(value))
        return value;
    size_t index = dim_index(value);
    if (s->shortened[index])
        return s->shortened[index];
    const dim_expression *expression = dim_expression_of(s->dims, value);
    if (expression->kind == DIM_KIND_SYMBOL) {
        if (!is_input_symbol(s->function, expression->name))
            ARRAY_PUSH(s->memory, s->result.terms, (arena_term){written(s, value)});
        return s->shortened[index] = value;
    }
    if (dim_match(s->dims, value, DIM_MAX))
        return s->shortened[index] = name_maximum(s, value, expression);

    dim *operands = ARENA_NEW(s->memory, dim, expression->count);
    for (int i = 0; i < expression->count; i++)
        operands[i] = shorten(s, expression->operands[i], false);
    dim part = dim_rebuild(s->dims, expression, operands);
    int64_t length = dim_is_constant(part) ? 0 : dim_expression_of(s->dims, part)->written_size;
    bool gets_name = !is_whole && length >= (s->uses[index] > 1 ? REPEATED_PART : LONG_PART);
    return s->shortened[index] = gets_name ? name_part(s, part, written(s, part)) : part;
}

arena_size measure_arena(invocation *call, const image *content, const image_function *function,
                         symbols known)
{
    arena *memory = &call->memory;
    flow *whole = recover_flow(memory, content, function, (symbols){0});
    size_t count = whole->dims.expressions.count;
    shortener s = {memory, function, &whole->dims, ARENA_NEW(memory, size_t, count),
                   ARENA_NEW(memory, dim, count)};
    count_uses(&s, whole->arena_size);
    s.result.formula = written(&s, shorten(&s, whole->arena_size, true));
    s.result.is_formula = !dim_is_constant(whole->arena_size);

    bool has_sizes = false;
    for (size_t i = 0; i < known.count; i++)
        has_sizes |= known.at[i].size >= 0;
    dim bytes = (has_sizes ? recover_flow(memory, content, function, known) : whole)->arena_size;
    s.result.bytes = bytes < 0 ? -1 : bytes;
    return s.result;
}
