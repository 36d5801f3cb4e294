/* The readable form of a module. Values are numbered as they appear, so equal graphs read alike. */
#include "compiler/ir/node.h"
#include "kernels/base/narrow.h"
#include "kernels/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    SHOWN_ELEMENTS = 8
};

typedef struct printer {
    text *out;
    const ir_module *module;
    uint32_t *numbers; /* by id; 0 for a function's input, which goes by its name */
    uint32_t count;
} printer;

/* A formula holds its symbols' names as they are, so that it can be read back. */
static void print_dim(text *out, dim value, const void *dims)
{
    text formula = {0};
    dim_print_briefly(&formula, dims, value);
    out->failed |= formula.failed;
    if (formula.characters)
        text_append_escaped(out, formula.characters);
    free(formula.characters);
}

void ir_print_type(text *out, const dim_table *dims, const ir_value *value)
{
    text_append(out, "%s%s", value->is_list ? "list of " : "", tvmb_dtype_name(value->dtype));
    if (value->rank == RANK_UNKNOWN)
        return;
    text_append(out, "[");
    for (int axis = 0; axis < value->rank; axis++) {
        text_append(out, "%s", axis ? ", " : "");
        print_dim(out, value->shape[axis], dims);
    }
    text_append(out, "]");
}

const char *ir_type_string(ir_module *module, const ir_value *value)
{
    text out = {0};
    ir_print_type(&out, &module->dims, value);
    return arena_take_text(&module->memory, &out);
}

static void print_element(text *out, const ir_value *constant, int64_t index)
{
    scalar element = scalar_load(constant->dtype, constant->data, index);
    if (dtype_is_float(constant->dtype))
        text_append(out, "%g", element.f);
    else
        text_append(out, constant->dtype == TVMB_U64 ? "%" PRIu64 : "%" PRId64, element.i);
}

/* Constants are shown where they are used: a number, a few numbers, or just the type. */
static void print_constant(printer *p, const ir_value *constant)
{
    if (constant->rank == 0) {
        print_element(p->out, constant, 0);
        return;
    }
    text_append(p->out, "%s", constant->layout == TVMB_LAYOUT_PANELS ? "packed " : "");
    if (layout_is_narrow(constant->layout))
        text_append(p->out, "%s ", narrow_name(constant->layout, (char[16]){0}));
    ir_print_type(p->out, &p->module->dims, constant);
    int64_t count = ir_static_count(constant);
    if (count > SHOWN_ELEMENTS || constant->layout != TVMB_LAYOUT_STRIDED)
        return;
    text_append(p->out, "{");
    for (int64_t i = 0; i < count; i++) {
        text_append(p->out, "%s", i ? ", " : "");
        print_element(p->out, constant, i);
    }
    text_append(p->out, "}");
}

static void print_uses(printer *p, ir_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        text_append(p->out, "%s", i ? ", " : "");
        if (values[i]->data)
            print_constant(p, values[i]);
        else if (p->numbers[values[i]->id])
            text_append(p->out, "%%%" PRIu32, p->numbers[values[i]->id]);
        else
            text_append_quoted(p->out, values[i]->name);
    }
}

static void print_definitions(printer *p, ir_value *const *values, size_t count, bool numbered)
{
    for (size_t i = 0; i < count; i++) {
        p->numbers[values[i]->id] = numbered ? ++p->count : 0;
        text_append(p->out, "%s", i ? ", " : "");
        print_uses(p, &values[i], 1);
        text_append(p->out, ": ");
        ir_print_type(p->out, &p->module->dims, values[i]);
    }
}

static void print_region(printer *p, const ir_region *region, int depth, const char *ending);

static void print_regions(printer *p, const ir_node *node, int depth)
{
    if (node->op == IR_IF) {
        print_region(p, node->regions[0], depth, "yield");
        text_append(p->out, " else");
        print_region(p, node->regions[1], depth, "yield");
    } else if (node->op == IR_WHILE) {
        const ir_region *body = node->regions[0];
        text_append(p->out, " with (");
        print_definitions(p, body->parameters.at, body->parameters.count, true);
        text_append(p->out, ")");
        print_region(p, body, depth, "next");
    }
}

static void print_check(printer *p, const check_attributes *check)
{
    static const char *const signs[] = {[RELATION_EQUAL] = " == ",
                                        [RELATION_AT_MOST] = " <= ",
                                        [RELATION_BROADCASTS] = " broadcasts with "};
    text_append(p->out, "check ");
    print_dim(p->out, check->left, &p->module->dims);
    text_append(p->out, "%s", signs[check->relation]);
    print_dim(p->out, check->right, &p->module->dims);
}

static void print_operation(printer *p, const ir_node *node)
{
    const op_info *info = node->info;
    function_id function = ir_function_of(node);
    print_definitions(p, node->outputs, (size_t)node->output_count, true);
    text_append(p->out, "%s%s(", node->output_count ? " = " : "",
                function == FN_COUNT ? info->name : function_table[function].name);
    print_uses(p, node->inputs, (size_t)node->input_count);
    text_append(p->out, ")");
    bool shown_by_type = function != FN_COUNT || node->op == IR_RESHAPE || node->op == IR_BROADCAST;
    if (!shown_by_type)
        attributes_print(p->out, info->schema, node->attributes, print_dim, &p->module->dims);
}

static void print_region(printer *p, const ir_region *region, int depth, const char *ending)
{
    text_append(p->out, " {\n");
    IR_FOR_EACH_NODE (node, region) {
        if (node->op == IR_CONSTANT)
            continue;
        text_append(p->out, "%*s", 2 * depth + 2, "");
        if (node->op == IR_CHECK)
            print_check(p, node->attributes);
        else
            print_operation(p, node);
        print_regions(p, node, depth + 1);
        text_append(p->out, "\n");
    }
    text_append(p->out, "%*s%s ", 2 * depth + 2, "", ending);
    print_uses(p, region->results.at, region->results.count);
    text_append(p->out, "\n%*s}", 2 * depth, "");
}

void ir_print(text *out, const ir_module *module)
{
    printer p = {out, module, calloc((size_t)module->value_count + 1, sizeof(uint32_t))};
    out->failed |= !p.numbers;
    for (size_t i = 0; p.numbers && i < module->functions.count; i++) {
        const ir_function *function = module->functions.at[i];
        p.count = 0;
        text_append(out, "function ");
        text_append_quoted(out, function->name);
        text_append(out, "(");
        print_definitions(&p, function->body->parameters.at, function->body->parameters.count,
                          false);
        text_append(out, ")");
        print_region(&p, function->body, 0, "return");
        text_append(out, "\n");
    }
    free(p.numbers);
}
