/* JAX's shape_assertion, which fails the run whose sizes break it. */
#include "compiler/frontends/stablehlo/frame.h"

#include <stdlib.h>
#include <string.h>

/* {1} stands for operand 2, whose formula is all that is known before the run. JAX ends by listing
 * the values of its variables, which as formulas would say nothing. */
static const char *assertion_message(ir_builder *b, const hlo_call *call)
{
    const char *at = hlo_word(call, "error_message", "a shape assertion failed");
    const char *end = strstr(at, " Obtained dimension variables");
    const dim **values = ARENA_NEW(b->memory, const dim *, call->operand_count);
    for (int i = 1; i < call->operand_count; i++) /* first, since a throw would leak the text */
        values[i - 1] = ir_known_dims(b, call->operands[i]);
    text out = {0};
    while (*at && at != end) {
        char *closing = NULL;
        long index = *at == '{' ? strtol(at + 1, &closing, 10) : -1;
        bool is_slot = index >= 0 && index < call->operand_count - 1 && closing > at + 1 &&
                       *closing == '}' && ir_static_count(call->operands[index + 1]) == 1;
        if (!is_slot) {
            text_append(&out, "%c", *at++);
            continue;
        }
        if (values[index])
            dim_print_briefly(&out, b->dims, *values[index]);
        else
            text_append(&out, "?");
        at = closing + 1;
    }
    return arena_take_text(b->memory, &out);
}

/* A comparison is checked as itself, so that a failure shows both sides and a bound can be used. */
static check_attributes assertion_check(ir_builder *b, const hlo_call *call)
{
    hlo_call test;
    if (hlo_made_by(call, 0, "stablehlo.compare", &test)) {
        const char *direction = hlo_word(&test, "comparison_direction", NULL);
        const dim *left = ir_known_dims(b, hlo_operand(&test, 0));
        const dim *right = ir_known_dims(b, hlo_operand(&test, 1));
        if (left && right && strcmp(direction, "EQ") == 0)
            return (check_attributes){RELATION_EQUAL, *left, *right};
        if (left && right && strcmp(direction, "GE") == 0)
            return (check_attributes){RELATION_AT_MOST, *right, *left};
    }
    return (check_attributes){RELATION_EQUAL, ir_to_dim(b, call->operands[0], 0, DIM_ANY_INTEGER),
                              1};
}

static void lower_shape_assertion(ir_builder *b, hlo_call *call)
{
    hlo_operand_of_rank(call, 0, 0);
    check_attributes check = assertion_check(b, call);
    verdict outcome = dim_decide(b->dims, check.relation, check.left, check.right);
    if (outcome == VERDICT_TRUE)
        return;
    const char *message = assertion_message(b, call);
    if (outcome == VERDICT_FALSE && b->depth == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "%s", message);
    ir_check(b, &check, message);

    /* That a size is at least 1 lets JAX's floor divisions simplify. */
    bool always_runs = b->depth == 0 && call->frame->importer->has_one_entry;
    if (always_runs && check.relation == RELATION_AT_MOST && dim_is_constant(check.left))
        dim_assume_at_least(b->dims, check.right, check.left);
}

const hlo_operator hlo_assertion_operators[] = {
    {"@shape_assertion", lower_shape_assertion},
    {0},
};
