/* Einsum. Operands join a running result from the left, each by one product that also sums the
 * labels which nothing later needs. */
#include "compiler/ir/compose.h"

#include <string.h>

/* A letter's label is its character. The axes of an ellipsis are labelled from its end: 0, 1, ...
 */
enum {
    LABEL_COUNT = 128
};

typedef struct term {
    ir_value *value;
    int_list labels;
} term;

typedef struct equation {
    term *terms;
    int term_count;
    int_list output;
    dim sizes[LABEL_COUNT];
    int occurrences[LABEL_COUNT];
    int ellipsis_rank;
} equation;

static int position_of(const int_list *labels, int64_t label)
{
    int position = 0;
    while (position < labels->count && labels->at[position] != label)
        position++;
    return position < labels->count ? position : -1;
}

/* ---- Parsing ---- */

static bool is_letter(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

static const char *without_spaces(ir_builder *b, const char *formula)
{
    char *compact = ARENA_NEW(b->memory, char, strlen(formula) + 1);
    for (char *end = compact; *formula; formula++) {
        if (*formula != ' ')
            *end++ = *formula;
    }
    return compact;
}

static int count_letters(const char *cursor)
{
    int letters = 0;
    for (; is_letter(*cursor) || *cursor == '.'; cursor++)
        letters += *cursor != '.';
    return letters;
}

/* Reads letters and at most one ellipsis, and moves the cursor past them. */
static int_list read_labels(ir_builder *b, const char **cursor, int ellipsis_rank)
{
    int_list labels = {0};
    for (bool has_ellipsis = false;;) {
        if (is_letter(**cursor)) {
            ir_list_push(b, &labels, *(*cursor)++);
        } else if (!has_ellipsis && strncmp(*cursor, "...", 3) == 0) {
            has_ellipsis = true;
            *cursor += 3;
            for (int label = ellipsis_rank - 1; label >= 0; label--)
                ir_list_push(b, &labels, label);
        } else {
            return labels;
        }
    }
}

static term read_term(ir_builder *b, equation *whole, const char **cursor, ir_value *value)
{
    int ellipsis_rank = value->rank - count_letters(*cursor);
    term read = {value, read_labels(b, cursor, ellipsis_rank)};
    if (read.labels.count != value->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "a term of the equation does not fit an operand of rank %d",
                value->rank);
    if (ellipsis_rank > whole->ellipsis_rank)
        whole->ellipsis_rank = ellipsis_rank;
    for (int axis = 0; axis < value->rank; axis++) {
        int64_t label = read.labels.at[axis];
        dim size = whole->occurrences[label]++ ? whole->sizes[label] : 1;
        whole->sizes[label] = ir_broadcast_shapes(b, LIST(size), LIST(value->shape[axis])).at[0];
    }
    return read;
}

static int_list implicit_output(ir_builder *b, const equation *whole)
{
    int_list labels = read_labels(b, &(const char *){"..."}, whole->ellipsis_rank);
    for (int label = 'A'; label < LABEL_COUNT; label++) {
        if (whole->occurrences[label] == 1)
            ir_list_push(b, &labels, label);
    }
    return labels;
}

static void read_equation(ir_builder *b, const char *formula, ir_value *const *operands, int count,
                          equation *whole)
{
    const char *cursor = without_spaces(b, formula);
    whole->terms = ARENA_NEW(b->memory, term, count);
    do {
        ir_value *value = operands[whole->term_count];
        whole->terms[whole->term_count++] = read_term(b, whole, &cursor, value);
    } while (whole->term_count < count && *cursor == ',' && cursor++);

    if (strncmp(cursor, "->", 2) == 0) {
        cursor += 2;
        whole->output = read_labels(b, &cursor, whole->ellipsis_rank);
    } else {
        whole->output = implicit_output(b, whole);
    }
    bool fits = *cursor == '\0' && whole->term_count == count;
    for (int i = 0; i < whole->output.count; i++) {
        int64_t label = whole->output.at[i];
        fits = fits && whole->occurrences[label] && position_of(&whole->output, label) == i;
    }
    if (!fits)
        ir_fail(b, TVMB_INVALID_MODEL, "\"%s\" is no equation for %d operands", formula, count);
}

/* ---- Evaluating ---- */

static term drop_axis(ir_builder *b, term from, int axis)
{
    term dropped = {ir_squeeze(b, from.value, LIST(axis))};
    for (int i = 0; i < from.labels.count; i++) {
        if (i != axis)
            ir_list_push(b, &dropped.labels, from.labels.at[i]);
    }
    return dropped;
}

/* Leaves the diagonal of two axes in the first, and size 1 in the second. */
static ir_value *diagonal(ir_builder *b, ir_value *x, int first, int second)
{
    dim size = x->shape[first];
    ir_require(b, RELATION_EQUAL, size, x->shape[second], "a repeated label has two sizes");
    x = ir_flatten(b, ir_move_axis(b, x, second, first + 1), first, first + 2);
    return ir_unsqueeze(b, ir_slice(b, x, first, 0, size, dim_add(b->dims, size, 1)), LIST(second));
}

/* Makes the labels distinct, and each axis its label's size. One that only broadcasts is dropped.
 */
static term tidy(ir_builder *b, const equation *whole, term operand)
{
    for (int axis = operand.value->rank - 1; axis >= 0; axis--) {
        int64_t label = operand.labels.at[axis];
        int first = position_of(&operand.labels, label);
        if (first < axis) {
            operand.value = diagonal(b, operand.value, first, axis);
            operand = drop_axis(b, operand, axis);
        } else if (operand.value->shape[axis] == 1 && whole->sizes[label] != 1) {
            operand = drop_axis(b, operand, axis);
        }
    }
    dim_list shape = {operand.labels.count};
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = whole->sizes[operand.labels.at[axis]];
    operand.value = ir_broadcast(b, operand.value, shape);
    return operand;
}

/* Whether the output, or a term from `next` on, has the label. */
static bool is_needed(const equation *whole, int next, int64_t label)
{
    for (int i = next; i < whole->term_count; i++) {
        if (ir_list_contains(&whole->terms[i].labels, label))
            return true;
    }
    return ir_list_contains(&whole->output, label);
}

/* Sums the labels that neither the partner nor anything from `next` on has. */
static term sum_unneeded(ir_builder *b, const equation *whole, term operand, int_list partner,
                         int next)
{
    for (int axis = operand.value->rank - 1; axis >= 0; axis--) {
        int64_t label = operand.labels.at[axis];
        if (ir_list_contains(&partner, label) || is_needed(whole, next, label))
            continue;
        operand.value = ir_reduce(b, REDUCE_SUM, operand.value, LIST(axis));
        operand = drop_axis(b, operand, axis);
    }
    return operand;
}

/* The term's axes in the order of `labels`, with size 1 for those that it lacks. */
static ir_value *arrange(ir_builder *b, term operand, int_list labels)
{
    int_list order = {0};
    int_list lacking = {0};
    for (int i = 0; i < labels.count; i++) {
        int axis = position_of(&operand.labels, labels.at[i]);
        ir_list_push(b, axis < 0 ? &lacking : &order, axis < 0 ? i : axis);
    }
    return ir_unsqueeze(b, ir_transpose(b, operand.value, order), lacking);
}

static void push_unshared(ir_builder *b, int_list *list, int_list labels, int_list partner)
{
    for (int i = 0; i < labels.count; i++) {
        if (!ir_list_contains(&partner, labels.at[i]))
            ir_list_push(b, list, labels.at[i]);
    }
}

static term contract(ir_builder *b, const equation *whole, term left, term right, int next)
{
    dot_numbers numbers = {0};
    term result = {0};
    for (int axis = 0; axis < left.labels.count; axis++) {
        int64_t label = left.labels.at[axis];
        int partner = position_of(&right.labels, label);
        if (partner < 0)
            continue;
        bool kept = is_needed(whole, next, label);
        ir_list_push(b, kept ? &numbers.left_batch : &numbers.left_contracted, axis);
        ir_list_push(b, kept ? &numbers.right_batch : &numbers.right_contracted, partner);
        if (kept)
            ir_list_push(b, &result.labels, label);
    }
    push_unshared(b, &result.labels, left.labels, right.labels);
    push_unshared(b, &result.labels, right.labels, left.labels);
    if (numbers.left_contracted.count)
        result.value = ir_dot(b, left.value, right.value, &numbers);
    else
        result.value =
            ir_multiply(b, arrange(b, left, result.labels), arrange(b, right, result.labels));
    return result;
}

ir_value *ir_einsum(ir_builder *b, const char *formula, ir_value *const *operands, int count)
{
    equation whole = {0};
    read_equation(b, formula, operands, count, &whole);
    for (int i = 0; i < whole.term_count; i++)
        whole.terms[i] = tidy(b, &whole, whole.terms[i]);

    term result = sum_unneeded(b, &whole, whole.terms[0], (int_list){0}, 1);
    for (int i = 1; i < whole.term_count; i++) {
        term right = sum_unneeded(b, &whole, whole.terms[i], result.labels, i + 1);
        result = contract(b, &whole, result, right, i + 1);
    }
    return arrange(b, result, whole.output);
}
