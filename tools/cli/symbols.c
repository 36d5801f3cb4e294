/* Reads --dim, and works out the sizes in a signature. */
#include "tools/cli/symbols.h"

#include "compiler/ir/dim.h"

#include <inttypes.h>
#include <string.h>

const flag dim_flag = {"--dim", 0, "SYMBOL=SIZE", "a size in the inputs' shapes; may be repeated"};

static symbol *find_symbol(symbols known, const char *name)
{
    for (size_t i = 0; i < known.count; i++) {
        if (strcmp(known.at[i].name, name) == 0)
            return &known.at[i];
    }
    return NULL;
}

void add_symbols(invocation *call, symbols *known, const tvmb_parameter *input,
                 const tvmb_tensor *tensor)
{
    bool fits = tensor && tvmb_tensor_rank(tensor) == input->rank;
    for (int axis = 0; axis < input->rank; axis++) {
        const char *name = input->dimensions[axis];
        if (name && !find_symbol(*known, name))
            ARRAY_PUSH(&call->memory, *known, (symbol){name, -1});
        /* The VM explains a wrong rank, whatever the sizes. */
        if (name && tensor)
            find_symbol(*known, name)->size = fits ? tvmb_tensor_shape(tensor)[axis] : 1;
    }
}

static _Noreturn void refuse_symbol(invocation *call, symbols known, const char *name)
{
    misspelling word = {name};
    const char *list = known.count ? "" : "fixed sizes";
    for (size_t i = 0; i < known.count; i++) {
        misspelling_compare(&word, known.at[i].name);
        list = arena_format(&call->memory, "%s%s%s", list, i ? ", " : "",
                            display_name(call, known.at[i].name));
    }
    fail(call, "the inputs have no dimension %s; they have %s", misspelt(call, &word), list);
}

void apply_dim_flags(invocation *call, symbols known)
{
    strings values = flag_values(call, &dim_flag);
    for (size_t i = 0; i < values.count; i++) {
        const char *name;
        const char *digits = split_assignment(call, &dim_flag, values.at[i], &name);
        int64_t size = parse_integer(call, &dim_flag, digits, 0, DIM_ANY_SIZE.high);
        symbol *found = find_symbol(known, name);
        if (!found)
            refuse_symbol(call, known, name);
        if (found->size >= 0 && found->size != size)
            fail(call, "--dim sets %s to %" PRId64 ", but it is already %" PRId64,
                 display_name(call, name), size, found->size);
        found->size = size;
    }
}

typedef struct evaluation {
    symbols known;
    const char *formula;
    dim_table dims;
    dim value;
} evaluation;

static dim resolve(void *state, const char *name)
{
    evaluation *self = state;
    const symbol *found = find_symbol(self->known, name);
    return found && found->size >= 0 ? found->size : dim_symbol(&self->dims, name);
}

static void parse(void *state)
{
    evaluation *self = state;
    self->value = dim_parse(&self->dims, self->formula, resolve, self);
}

/* Exporters name axes "past + 1" too, so a name that is no formula is merely unknown. */
int64_t evaluate_size(symbols known, const char *formula)
{
    const symbol *found = find_symbol(known, formula);
    if (found && found->size >= 0)
        return found->size;
    arena scratch = {0};
    evaluation self = {known, formula, {&scratch}, -1};
    tvmb_status_free(arena_protect(&scratch, parse, &self));
    arena_free(&scratch);
    return self.value < 0 ? -1 : self.value;
}

void require_sizes(invocation *call, symbols known)
{
    const char *missing = "";
    for (size_t i = 0; i < known.count; i++) {
        if (evaluate_size(known, known.at[i].name) < 0)
            missing = arena_format(&call->memory, "%s --dim %s=SIZE", missing,
                                   display_name(call, known.at[i].name));
    }
    if (missing[0])
        fail(call, "made-up inputs need sizes: add%s", missing);
}
